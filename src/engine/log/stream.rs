//! Collects a runner's stream into batches, since each batch that is stored costs a row.

use std::{mem, time::Duration};

use super::lines::{Line, LineReader};
use crate::protocol::{
    Timestamp,
    ag_ui::{UNWATCHED_INTERVAL, may_wait},
};

/// The first line after a pause is stored at once, and later ones at most this often.
const FLUSH_INTERVAL: Duration = Duration::from_millis(50);
const FLUSH_BYTES: usize = 1 << 20;
/// Each line may become a much larger `runwarden.unparsed` event.
const FLUSH_LINES: usize = 5000;

#[derive(Default)]
pub(crate) struct StreamBuffer {
    reader: LineReader,
    lines: Vec<Line>,
    /// What has been fed since the last batch.
    bytes: usize,
    last_batch_at: Timestamp,
    /// Whether any of the lines must not be held back.
    is_urgent: bool,
}

impl StreamBuffer {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len();
        let known = self.lines.len();
        self.reader.feed(bytes, &mut self.lines);
        self.is_urgent = self.is_urgent
            || self
                .lines
                .iter()
                .skip(known)
                .any(|line| !may_wait(&line.bytes));
    }

    /// The stream has ended, perhaps in the middle of a line.
    pub fn finish(&mut self) {
        self.reader.finish(&mut self.lines);
    }

    /// How long to wait for more lines before asking again. At zero the batch is due, and with
    /// `None` there is none.
    pub fn patience(&self, now: Timestamp, is_unwatched: bool) -> Option<Duration> {
        let is_full = self.bytes >= FLUSH_BYTES || self.lines.len() >= FLUSH_LINES;
        let wait = if is_full {
            Duration::ZERO
        } else if is_unwatched && !self.is_urgent {
            // It is asked again this often, so that a tail which connects does not wait.
            (self.last_batch_at + UNWATCHED_INTERVAL)
                .since(now)
                .min(FLUSH_INTERVAL)
        } else {
            (self.last_batch_at + FLUSH_INTERVAL).since(now)
        };
        (!self.lines.is_empty()).then_some(wait)
    }

    pub fn take(&mut self, now: Timestamp) -> Vec<Line> {
        self.bytes = 0;
        self.last_batch_at = now;
        self.is_urgent = false;
        mem::take(&mut self.lines)
    }
}
