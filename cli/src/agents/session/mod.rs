//! Runs a driver for one process.

mod lines;
pub(super) mod shrink;

use lines::{Line, SSE_DATA, Splitter};
use runwarden::protocol::Json;
use tokio::time::Instant;

use super::{
    conversation::Conversation,
    driver::{Driver, Outputs, Stdin},
    opening::Opening,
    plain::Plain,
};
use crate::{
    events::{Conclusion, Events},
    process::{Status, Stream},
};

/// How much of the end of the output an error quotes.
const TAIL_BYTES: usize = 2000;

/// Splits a process's output into lines and hands them to its driver. What the driver does not
/// understand goes into the log as text.
pub struct Session {
    /// In the order of [`Stream`].
    splitters: [Splitter; 2],
    sink: Sink,
}

/// Where the lines go.
struct Sink {
    driver: Box<dyn Driver>,
    outputs: Outputs,
    tail: String,
    /// Whether `tail` has stdout as well as stderr.
    quotes_stdout: bool,
    /// Whether the last text from stdout was only a piece of a line.
    is_in_line: bool,
}

impl Session {
    /// `resumed` is the conversation that the agent is asked to continue.
    pub fn for_agent(driver: Box<dyn Driver>, resumed: Option<Conversation>) -> Self {
        Self {
            splitters: [Splitter::new(driver.is_structured()), Splitter::new(false)],
            sink: Sink {
                driver,
                outputs: Outputs::new(resumed),
                tail: String::new(),
                quotes_stdout: false,
                is_in_line: false,
            },
        }
    }

    /// For a hook or a command that runs before the agent.
    pub fn for_stage() -> Self {
        let mut session = Self::for_agent(Box::new(Plain), None);
        session.sink.quotes_stdout = true;
        session
    }

    pub fn handle_start(&mut self, opening: &Opening<'_>, events: &mut Events) {
        self.sink
            .driver
            .handle_start(opening, events, &mut self.sink.outputs);
        // A plain command's start shows as a step instead.
        if self.is_structured() {
            events.custom("supervisor.starting", opening.agent);
        }
    }

    pub fn handle_output(
        &mut self,
        stream: Stream,
        bytes: &[u8],
        now: Instant,
        events: &mut Events,
    ) {
        let splitter = &mut self.splitters[stream as usize];
        splitter.push(bytes, now, |line| self.sink.take(stream, line, events));
    }

    /// When [`Self::handle_timeout`] next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.splitters.iter().filter_map(Splitter::deadline).min()
    }

    /// Passes on the text that has waited too long for its line feed.
    pub fn handle_timeout(&mut self, now: Instant, events: &mut Events) {
        for stream in Stream::BOTH {
            let splitter = &mut self.splitters[stream as usize];
            splitter.pass_overdue(now, |line| self.sink.take(stream, line, events));
        }
    }

    pub fn handle_stop(&mut self, events: &mut Events) {
        self.sink.driver.handle_stop(events, &mut self.sink.outputs);
    }

    /// No more output will come, so a last line without a line feed is passed on.
    pub fn handle_end(&mut self, events: &mut Events) {
        for stream in Stream::BOTH {
            self.splitters[stream as usize].finish(|line| self.sink.take(stream, line, events));
        }
    }

    pub fn poll_stdin(&mut self) -> Option<Stdin> {
        self.sink.outputs.poll_stdin()
    }

    pub fn is_structured(&self) -> bool {
        self.sink.driver.is_structured()
    }

    /// How the agent's latest turn ended. `None` before that, and once another has started.
    pub fn turn_end(&self) -> Option<&Conclusion> {
        self.sink.outputs.turn_end()
    }

    /// Whether a process that ended in this way can have succeeded.
    pub fn is_clean_exit(&self, status: Status) -> bool {
        matches!(status, Status::Code(code) if self.sink.driver.is_clean_exit(code))
    }

    pub fn usage(&self) -> Option<Json> {
        self.sink.driver.usage()
    }

    pub fn conversation(&self) -> Option<&Conversation> {
        self.sink.outputs.conversation.current()
    }

    /// Whether the agent has said that it cannot find the conversation that it was to resume.
    pub fn has_lost_conversation(&self) -> bool {
        self.sink.outputs.conversation.is_lost()
    }

    /// The end of an agent's stderr, or of all that a stage wrote.
    pub fn tail(&self) -> &str {
        last(&self.sink.tail).trim()
    }
}

impl Sink {
    fn take(&mut self, stream: Stream, line: Line<'_>, events: &mut Events) {
        match line {
            Line::Text { text, partial } => self.keep(stream, text, partial, events),
            Line::Object { text, cut_from } => {
                if let Some(bytes) = cut_from {
                    let message = format!("a line of {bytes} bytes was cut to {}", text.len());
                    events.warn("output.cut", &message);
                }
                let json = text.strip_prefix(SSE_DATA).unwrap_or(text).trim_start();
                if self
                    .driver
                    .handle_line(json, events, &mut self.outputs)
                    .is_none()
                {
                    self.keep(stream, text, false, events);
                }
            }
        }
    }

    /// Puts text into the log as it is.
    fn keep(&mut self, stream: Stream, text: &str, partial: bool, events: &mut Events) {
        if stream == Stream::Stdout {
            let ends_a_piece = std::mem::replace(&mut self.is_in_line, partial);
            // Between JSON objects an empty line is only a separator, as in server-sent events.
            if text.is_empty() && !ends_a_piece && self.driver.is_structured() {
                return;
            }
        }
        events.output(stream.name(), text, partial);
        if stream == Stream::Stderr {
            self.driver.handle_stderr(text, events, &mut self.outputs);
        }
        if stream == Stream::Stderr || self.quotes_stdout {
            self.tail.push_str(last(text));
            self.tail.push_str(if partial { "" } else { "\n" });
            // Trimming only now and then saves a copy for each line.
            if self.tail.len() > 4 * TAIL_BYTES {
                self.tail = last(&self.tail).to_owned();
            }
        }
    }
}

fn last(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..]
}
