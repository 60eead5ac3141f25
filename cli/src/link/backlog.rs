//! What the link needs from the spool. Tests put a list in its place.

use runwarden::protocol::Exit;

use crate::spool::{Position, Spool};

/// The events that are still to be delivered, and the exit that follows them.
pub trait Backlog {
    /// The position after the last event.
    fn end(&self) -> Position;

    /// The exit, once the agent has gone and no more events will come.
    fn exit(&self) -> Option<&Exit>;

    /// Whether any event from `from` on must go at the usual pace, even while nobody watches.
    fn is_urgent(&self, from: Position) -> bool;

    /// The position after `offset` events.
    fn seek(&mut self, offset: u64) -> anyhow::Result<Position>;

    /// The whole events from `from` that fit in `limit` bytes, but at least one, and their end.
    fn read(&self, from: Position, limit: u64) -> anyhow::Result<(Vec<u8>, Position)>;

    /// Lets go of the first `offset` events, which the coordinator has stored.
    fn release(&mut self, offset: u64);
}

impl Backlog for Spool {
    fn end(&self) -> Position {
        self.end()
    }

    fn exit(&self) -> Option<&Exit> {
        self.manifest.exit.as_ref()
    }

    fn is_urgent(&self, from: Position) -> bool {
        self.is_urgent(from)
    }

    fn seek(&mut self, offset: u64) -> anyhow::Result<Position> {
        self.seek(offset)
    }

    fn read(&self, from: Position, limit: u64) -> anyhow::Result<(Vec<u8>, Position)> {
        self.read(from, limit)
    }

    fn release(&mut self, offset: u64) {
        self.release(offset);
    }
}
