//! Hands a process's lines to its driver. What that does not understand goes into the log as text.

use super::lines::{Line, SSE_DATA};
use crate::{
    agents::{
        driver::{Driver, Outputs},
        two_way::Dialogue,
    },
    events::Events,
    process::Stream,
};

/// How much of the end of the output an error quotes.
const TAIL_BYTES: usize = 2000;

pub struct Sink {
    pub mode: Mode,
    pub outputs: Outputs,
    /// Whether `tail` has stdout as well as stderr.
    pub quotes_stdout: bool,
    /// Whether the model has said anything, or called a tool.
    pub has_answered: bool,
    tail: String,
    /// Whether the last text from stdout was only a piece of a line.
    is_in_line: bool,
}

pub enum Mode {
    OneWay(Box<dyn Driver>),
    TwoWay(Box<Dialogue>),
}

impl Mode {
    pub fn driver(&self) -> &dyn Driver {
        match self {
            Self::OneWay(driver) => &**driver,
            Self::TwoWay(dialogue) => dialogue.driver(),
        }
    }

    pub fn driver_mut(&mut self) -> &mut dyn Driver {
        match self {
            Self::OneWay(driver) => &mut **driver,
            Self::TwoWay(dialogue) => dialogue.driver_mut(),
        }
    }
}

impl Sink {
    pub fn new(mode: Mode, outputs: Outputs) -> Self {
        Self {
            mode,
            outputs,
            quotes_stdout: false,
            has_answered: false,
            tail: String::new(),
            is_in_line: false,
        }
    }

    /// Gives the dialogue an input, if there is a dialogue, and lets it act on all that has happened.
    /// Usage is reported after that, when it is known whether another turn follows.
    pub fn talk(
        &mut self,
        events: &mut Events,
        input: impl FnOnce(&mut Dialogue, &mut Events, &mut Outputs),
    ) {
        match &mut self.mode {
            Mode::OneWay(_) => while self.outputs.poll_report().is_some() {},
            Mode::TwoWay(dialogue) => {
                input(dialogue, events, &mut self.outputs);
                dialogue.advance(events, &mut self.outputs);
            }
        }
        self.outputs.meter.report(events);
    }

    pub fn take(&mut self, stream: Stream, line: Line<'_>, events: &mut Events) {
        let mut is_understood = false;
        match line {
            Line::Text { text, partial } => self.keep(stream, text, partial, events),
            Line::Object { text, cut_from } => {
                if let Some(bytes) = cut_from {
                    let message = format!("a line of {bytes} bytes was cut to {}", text.len());
                    events.warn("output.cut", &message);
                }
                let json = text.strip_prefix(SSE_DATA).unwrap_or(text).trim_start();
                let driver = self.mode.driver_mut();
                is_understood = driver
                    .handle_line(json, events, &mut self.outputs)
                    .is_some();
                if !is_understood {
                    self.keep(stream, text, false, events);
                }
            }
        }
        self.has_answered |= events.has_spoken();
        self.talk(events, |dialogue, _, _| dialogue.note_line(is_understood));
    }

    /// Puts text into the log as it is.
    fn keep(&mut self, stream: Stream, text: &str, partial: bool, events: &mut Events) {
        if stream == Stream::Stdout {
            let ends_a_piece = std::mem::replace(&mut self.is_in_line, partial);
            // Between JSON objects an empty line is only a separator, as in server-sent events.
            if text.is_empty() && !ends_a_piece && self.mode.driver().is_structured() {
                return;
            }
        }
        events.output(stream.name(), text, partial);
        if stream == Stream::Stderr {
            let driver = self.mode.driver_mut();
            driver.handle_stderr(text, events, &mut self.outputs);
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

    pub fn tail(&self) -> &str {
        last(&self.tail).trim()
    }
}

fn last(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..]
}
