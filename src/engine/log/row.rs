//! Events as they are stored, many to a row.

use crate::protocol::{Seq, Timestamp};

/// The events in one row at most. Cloudflare allows a row 2 MB; the rest is room for its progress.
pub(crate) const ROW_BYTES: usize = 1_800_000;

/// About what `{seq, at, chunk}` adds to an event.
pub(crate) const FRAME_BYTES: u64 = 44;

/// Consecutive events that were stored together. A single event may be over [`ROW_BYTES`]:
/// storage then splits it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Row {
    pub first: Seq,
    pub count: usize,
    pub at: Timestamp,
    /// One event a line, each followed by a line feed.
    pub lines: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LogEntry<'a> {
    pub seq: Seq,
    pub at: Timestamp,
    pub chunk: &'a str,
}

impl Row {
    /// About how large its events are as viewers get them.
    pub fn framed_bytes(&self) -> usize {
        self.lines.len() + self.count * FRAME_BYTES as usize
    }

    pub fn entries(&self) -> impl Iterator<Item = LogEntry<'_>> {
        let mut start = 0;
        memchr::memchr_iter(b'\n', self.lines.as_bytes())
            .enumerate()
            .map(move |(index, end)| {
                let chunk = self.lines.get(start..end).unwrap_or_default();
                start = end + 1;
                LogEntry {
                    seq: self.first.plus(index),
                    at: self.at,
                    chunk,
                }
            })
    }
}

impl LogEntry<'_> {
    /// Appends the entry as it goes to viewers: `{seq, at, chunk}`.
    pub fn write_to(&self, out: &mut String) {
        // Not `write!`, which would take most of a replay's time.
        let mut number = itoa::Buffer::new();
        out.push_str(r#"{"seq":"#);
        out.push_str(number.format(self.seq.0));
        out.push_str(r#","at":"#);
        out.push_str(number.format(self.at.0));
        out.push_str(r#","chunk":"#);
        out.push_str(self.chunk);
        out.push('}');
    }
}
