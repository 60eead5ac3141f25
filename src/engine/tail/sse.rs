//! A tail as server-sent events: the log's own, or `/ag-ui`'s. It reads storage at its client's pace.

use std::{fmt::Write, time::Duration};

use super::{EventId, Presenter};
use crate::{
    engine::{fault::Result, json, log::LogEntry, run::Run, store::Store, thread::Thread},
    protocol::{Record, RunId, Seq, StatusFrame, Timestamp},
};

/// The runtime may never report that a client has gone. One that is still there reconnects.
const LIFETIME: Duration = Duration::from_secs(15 * 60);
/// What any tail may send at once, whatever is left of the budget.
const FREE_STEP_BYTES: usize = 32 << 10;
/// What a tail with a share of the budget sends at once, unless one event is larger.
const STEP_BYTES: usize = 256 << 10;

pub(crate) struct SseTail {
    id: RunId,
    /// The last event that has been sent whole.
    after: Seq,
    /// How much of the next event's text has been sent, when it has to go in pieces.
    sent_of_next: usize,
    late: bool,
    format: Format,
}

/// What to do once the text has been sent.
#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    Read,
    /// Let other requests in, and then read. Nothing was sent, so the client sets no pace.
    Yield,
    AwaitChange,
    End,
}

#[derive(Clone)]
enum Format {
    Log {
        until: Timestamp,
    },
    /// Not every AG-UI client can resume, so this lasts as long as the run.
    AgUi {
        presenter: Box<Presenter>,
        /// The last event that the client has from an earlier stream.
        seen: Option<EventId>,
    },
}

impl SseTail {
    pub fn of_log(id: RunId, after: Seq, late: bool, now: Timestamp) -> Self {
        let format = Format::Log {
            until: now + LIFETIME,
        };
        Self {
            id,
            after,
            sent_of_next: 0,
            late,
            format,
        }
    }

    /// The tail, and the text that opens its stream.
    pub fn of_ag_ui(id: RunId, mut presenter: Presenter) -> (Self, String) {
        let mut opening = String::new();
        EventId::write_step(Seq::NONE, &presenter.start(), false, None, &mut opening);
        let format = Format::AgUi {
            presenter: Box::new(presenter),
            seen: None,
        };
        (
            Self {
                id,
                after: Seq::NONE,
                sent_of_next: 0,
                late: false,
                format,
            },
            opening,
        )
    }

    /// Leaves out the AG-UI events up to `last`. The log is still read from its start, since
    /// mending an event depends on all that came before it.
    pub fn resuming(mut self, last: Option<EventId>) -> Self {
        if let Format::AgUi { seen, .. } = &mut self.format {
            *seen = last;
        }
        self
    }

    /// Whether a client that reconnects after `after` has had all that there will ever be.
    pub fn is_over(run: &Run, after: Seq, late: bool) -> bool {
        run.ends_tails(late) && after >= run.last_seq(late)
    }

    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// The next text to send. `reserve` asks the budget for that many bytes. When it refuses, the
    /// tail goes on in small steps, so that viewers who hold the budget cannot silence it.
    pub fn read<S: Store>(
        &mut self,
        thread: &Thread<S>,
        now: Timestamp,
        reserve: &mut dyn FnMut(usize) -> bool,
    ) -> Result<(String, Next)> {
        if self.sent_of_next == 0 && matches!(self.format, Format::Log { until } if now >= until) {
            return Ok((String::new(), Next::End));
        }
        let run = thread.run(&self.id)?;
        let stretch = thread.stretch(&run, self.after, run.last_seq(self.late), STEP_BYTES)?;
        let mut text = String::new();
        let mut room = FREE_STEP_BYTES;
        for entry in stretch.entries() {
            if self.format.skip(&entry) {
                self.after = entry.seq;
                continue;
            }
            let needed = text.len() + entry.chunk.len();
            if needed > room && room == FREE_STEP_BYTES && reserve(needed.max(STEP_BYTES)) {
                room = needed.max(STEP_BYTES);
            }
            if needed > room && text.is_empty() {
                return Ok((self.next_piece(&entry), Next::Read));
            } else if needed > room {
                break;
            }
            self.format.write(&entry, &mut text);
            // The budget has room again for an event that was begun in pieces.
            text.drain(..std::mem::take(&mut self.sent_of_next));
            self.after = entry.seq;
        }
        let next = if self.after < stretch.end && text.is_empty() {
            Next::Yield
        } else if self.after < stretch.end {
            Next::Read
        } else if run.ends_tails(self.late) {
            self.format.finish(thread.record(&self.id, now)?, &mut text);
            Next::End
        } else {
            Next::AwaitChange
        };
        Ok((text, next))
    }

    /// The event is read again for each piece, so that no more than a piece waits for the client.
    fn next_piece(&mut self, entry: &LogEntry<'_>) -> String {
        let mut format = self.format.clone();
        let mut whole = String::new();
        format.write(entry, &mut whole);
        let start = self.sent_of_next;
        self.sent_of_next = whole.floor_char_boundary(start + FREE_STEP_BYTES);
        let piece = whole.get(start..self.sent_of_next).unwrap_or_default();
        if self.sent_of_next == whole.len() {
            self.format = format;
            self.after = entry.seq;
            self.sent_of_next = 0;
        }
        piece.to_owned()
    }
}

impl Format {
    /// Passes over an event of the log if the client has all that comes of it.
    fn skip(&mut self, entry: &LogEntry<'_>) -> bool {
        match self {
            Self::AgUi { presenter, seen } if Some(EventId::At(entry.seq, u32::MAX)) < *seen => {
                presenter.present(entry.chunk);
                true
            }
            _ => false,
        }
    }

    fn write(&mut self, entry: &LogEntry<'_>, text: &mut String) {
        match self {
            Self::Log { .. } => {
                // Writing to a string cannot fail.
                let _ = write!(text, "id: {}\ndata: ", entry.seq);
                entry.write_to(text);
                text.push_str("\n\n");
            }
            Self::AgUi { presenter, seen } => {
                let lines = presenter.present(entry.chunk);
                EventId::write_step(entry.seq, &lines, false, *seen, text);
            }
        }
    }

    fn finish(&mut self, record: Record, text: &mut String) {
        match self {
            Self::Log { .. } => {
                text.push_str(&sse_messages(&json::to_string(&StatusFrame { record })));
            }
            Self::AgUi { presenter, seen } => {
                let lines = presenter.finish(&record);
                EventId::write_step(record.last_seq.plus(1), &lines, true, *seen, text);
            }
        }
    }
}

/// One SSE message for each line of JSON.
pub(crate) fn sse_messages(lines: &str) -> String {
    lines
        .lines()
        .flat_map(|line| ["data: ", line, "\n\n"])
        .collect()
}
