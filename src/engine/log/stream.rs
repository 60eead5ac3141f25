//! Collects a runner's stream into batches, since each batch that is stored costs a row.

use std::{mem, time::Duration};

use super::lines::{Line, LineReader};
use crate::protocol::Timestamp;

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
    next_batch_at: Timestamp,
}

impl StreamBuffer {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len();
        self.reader.feed(bytes, &mut self.lines);
    }

    /// The stream has ended, perhaps in the middle of a line.
    pub fn finish(&mut self) {
        self.reader.finish(&mut self.lines);
    }

    /// How much longer the lines may wait for more to join them. `None` if there are none.
    pub fn patience(&self, now: Timestamp) -> Option<Duration> {
        let is_full = self.bytes >= FLUSH_BYTES || self.lines.len() >= FLUSH_LINES;
        let wait = if is_full {
            Duration::ZERO
        } else {
            self.next_batch_at.since(now)
        };
        (!self.lines.is_empty()).then_some(wait)
    }

    pub fn take(&mut self, now: Timestamp) -> Vec<Line> {
        self.bytes = 0;
        self.next_batch_at = now + FLUSH_INTERVAL;
        mem::take(&mut self.lines)
    }
}
