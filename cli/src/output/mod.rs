//! Turns the bytes that a process writes into valid AG-UI events. There is no I/O here.

mod cut;
mod events;
mod formats;
mod lines;
mod shrink;
#[cfg(test)]
mod tests;
mod usage;
mod verdict;

pub use cut::clip;
pub use events::{Events, warning};
pub use formats::{Conversation, Format};
use formats::{Findings, Translator};
use lines::{Line, SSE_DATA, Splitter};
use runwarden::protocol::Json;
use tokio::time::Instant;
pub use verdict::Verdict;

/// How much of the end of the output an error quotes.
const TAIL_BYTES: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

/// Reads the two streams of one process.
pub struct Reader {
    splitters: [Splitter; 2],
    sink: Sink,
}

struct Sink {
    translator: Option<Box<dyn Translator>>,
    findings: Findings,
    tail: String,
    /// Whether stdout belongs in `tail` too.
    quote_stdout: bool,
    /// Whether the last text from stdout was a piece of a line.
    is_in_line: bool,
}

impl Reader {
    pub fn for_agent(format: Format, resumed: Option<Conversation>) -> Self {
        let mut reader = Self::new(format.translator(), false);
        reader.sink.findings.resumed = resumed;
        reader
    }

    pub fn for_stage() -> Self {
        Self::new(None, true)
    }

    fn new(translator: Option<Box<dyn Translator>>, quote_stdout: bool) -> Self {
        Self {
            splitters: [Splitter::new(translator.is_some()), Splitter::new(false)],
            sink: Sink {
                translator,
                findings: Findings::default(),
                tail: String::new(),
                quote_stdout,
                is_in_line: false,
            },
        }
    }

    pub fn push(&mut self, stream: Stream, bytes: &[u8], now: Instant, events: &mut Events) {
        self.splitters[stream as usize]
            .push(bytes, now, |line| self.sink.take(stream, line, events));
    }

    /// When [`Self::pass_overdue`] next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.splitters.iter().filter_map(Splitter::deadline).min()
    }

    /// Reads the text that has waited too long for its line feed.
    pub fn pass_overdue(&mut self, now: Instant, events: &mut Events) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            self.splitters[stream as usize]
                .pass_overdue(now, |line| self.sink.take(stream, line, events));
        }
    }

    /// Reads what lacks a final newline.
    pub fn finish(&mut self, events: &mut Events) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            self.splitters[stream as usize].finish(|line| self.sink.take(stream, line, events));
        }
    }

    /// The agent's last word on how it did.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.sink.findings.verdict.as_ref()
    }

    pub fn usage(&self) -> Option<Json> {
        self.sink.translator.as_ref()?.usage()
    }

    pub fn has_lost_conversation(&self) -> bool {
        self.sink.findings.has_lost_conversation
    }

    pub fn conversation(&self) -> Option<&Conversation> {
        self.sink.findings.conversation.as_ref()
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
                let translated = self.translator.as_mut().is_some_and(|translator| {
                    translator
                        .translate(json, events, &mut self.findings)
                        .is_some()
                });
                if !translated {
                    self.keep(stream, text, false, events);
                }
            }
        }
    }

    fn keep(&mut self, stream: Stream, text: &str, partial: bool, events: &mut Events) {
        if stream == Stream::Stdout {
            let ends_a_piece = std::mem::replace(&mut self.is_in_line, partial);
            // Empty lines only separate events, as in server-sent events.
            if self.translator.is_some() && text.is_empty() && !ends_a_piece {
                return;
            }
        }
        events.output(stream.name(), text, partial);
        if let (Stream::Stderr, Some(translator)) = (stream, &mut self.translator) {
            translator.read_stderr(text, events, &mut self.findings);
        }
        if stream == Stream::Stderr || self.quote_stdout {
            self.tail.push_str(last(text));
            self.tail.push_str(if partial { "" } else { "\n" });
            if self.tail.len() > 4 * TAIL_BYTES {
                self.tail = last(&self.tail).to_owned();
            }
        }
    }
}

fn last(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..]
}
