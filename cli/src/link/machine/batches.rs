//! Cuts the backlog into batches, and remembers what the coordinator has stored and refused.
//! All of this outlives any one connection.

use crate::{events, link::backlog::Backlog, spool::Position};

const LARGEST_BATCH: u64 = 512 * 1024;
const SMALLEST_BATCH: u64 = 1024;
/// How many full batches may await their replies at once.
const WINDOW_BATCHES: u64 = 4;

/// The events between two positions.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    pub start: Position,
    pub end: Position,
}

impl Batch {
    fn bytes(self) -> u64 {
        self.end.byte - self.start.byte
    }

    fn is_one_event(self) -> bool {
        self.end.offset == self.start.offset + 1
    }

    pub fn is_one_large_event(self) -> bool {
        self.is_one_event() && self.bytes() > SMALLEST_BATCH
    }
}

pub struct Batches {
    /// The end of the events that the coordinator has stored.
    stored: Position,
    /// The most bytes in a batch. A larger event goes alone.
    size: u64,
    /// A batch that ended here was refused. Its events go one at a time, to find the bad one.
    suspect_until: u64,
    /// The offset of an event that was refused, and the warning that is sent in its place.
    substitute: Option<(u64, Vec<u8>)>,
}

impl Default for Batches {
    fn default() -> Self {
        Self {
            stored: Position::default(),
            size: LARGEST_BATCH,
            suspect_until: 0,
            substitute: None,
        }
    }
}

impl Batches {
    pub fn stored(&self) -> Position {
        self.stored
    }

    /// The most bytes in a batch that starts at `start`, or `None` if it must wait for replies.
    pub fn room(&self, start: Position) -> Option<u64> {
        let unanswered = start.byte - self.stored.byte;
        if start.offset < self.suspect_until {
            // A limit of one byte gives exactly one event.
            return (unanswered == 0).then_some(1);
        }
        (unanswered < WINDOW_BATCHES * self.size).then_some(self.size)
    }

    pub fn read(
        &self,
        backlog: &impl Backlog,
        start: Position,
        limit: u64,
    ) -> anyhow::Result<(Batch, Vec<u8>)> {
        let (mut events, end) = backlog.read(start, limit)?;
        if let Some((offset, warning)) = &self.substitute
            && *offset == start.offset
        {
            events.clone_from(warning);
        }
        Ok((Batch { start, end }, events))
    }

    /// The coordinator has said how many events it holds.
    pub fn resume_at(&mut self, stored: Position) {
        self.stored = stored;
    }

    /// Batches grow to twice the size that has just got through.
    pub fn handle_stored(&mut self, batch: Batch) {
        self.size = (2 * batch.bytes()).clamp(self.size, LARGEST_BATCH);
        if batch.end.offset > self.stored.offset {
            self.stored = batch.end;
        }
    }

    /// The connection ended while `batch` was on its way. A slow connection that is cut often would
    /// never deliver a batch of that size, so the next ones are a quarter of it.
    pub fn handle_lost(&mut self, batch: Batch) {
        self.size = (batch.bytes() / 4).clamp(SMALLEST_BATCH, self.size);
    }

    /// Narrows a refused batch down to the event at fault, and replaces that with a warning.
    pub fn handle_refused(&mut self, batch: Batch, why: &str) {
        self.suspect_until = self.suspect_until.max(batch.end.offset);
        if batch.is_one_event() {
            let message = format!("the coordinator refused an event: {why}");
            let warning = events::warning("event.refused", &message);
            self.substitute = Some((batch.start.offset, warning));
        }
    }

    /// Whether `batch` is the warning that stands in for a refused event.
    pub fn is_substitute(&self, batch: Batch) -> bool {
        matches!(self.substitute, Some((offset, _)) if offset == batch.start.offset)
    }
}
