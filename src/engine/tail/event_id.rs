//! The `id:` of an event in an AG-UI stream.
//!
//! A stream is made in steps: `RUN_STARTED`, then one step for each event of the log, then the
//! events that end it. A step gives any number of events, so an id names a step and a place in it.

use std::fmt::{self, Write};

use crate::{
    engine::{
        fault::{Fault, Result},
        run::Run,
        text::quote,
    },
    protocol::Seq,
};

const END: &str = "end";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum EventId {
    /// The step that presents this event of the log, and the place in that step.
    At(Seq, u32),
    /// The terminal event.
    End,
}

impl EventId {
    pub fn read(text: &str) -> Result<Self> {
        let at = || {
            let (step, place) = text.split_once('.')?;
            let seq = Seq(i64::from(step.parse::<u32>().ok()?) - 1);
            Some(Self::At(seq, place.parse().ok()?))
        };
        (at().or((text == END).then_some(Self::End))).ok_or_else(|| unknown(text))
    }

    /// Refuses an id that lies ahead of the run. Resuming from it would lose events without a word.
    pub fn check(self, run: &Run) -> Result<()> {
        let has_ended = run.ending().is_some();
        let is_reached = match self {
            Self::At(seq, _) => seq <= run.last_seq(false).plus(has_ended.into()),
            Self::End => has_ended,
        };
        is_reached
            .then_some(())
            .ok_or_else(|| unknown(&self.to_string()))
    }

    /// Writes a step's lines of JSON as SSE messages, but for those up to `seen`.
    pub(super) fn write_step(
        seq: Seq,
        lines: &str,
        is_last: bool,
        seen: Option<Self>,
        text: &mut String,
    ) {
        let mut lines = (0..).zip(lines.lines()).peekable();
        while let Some((place, line)) = lines.next() {
            let id = if is_last && lines.peek().is_none() {
                Self::End
            } else {
                Self::At(seq, place)
            };
            if Some(id) > seen {
                // Writing to a string cannot fail.
                let _ = write!(text, "id: {id}\ndata: {line}\n\n");
            }
        }
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(seq, place) => write!(f, "{}.{place}", seq.plus(1)),
            Self::End => f.write_str(END),
        }
    }
}

fn unknown(id: &str) -> Fault {
    Fault::invalid(format!(
        "Last-Event-ID: {} is not the id of an event in this run's AG-UI stream",
        quote(id)
    ))
}
