//! Places in the sequence of a run's events.

/// A place between two events.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    /// How many events come before it.
    pub offset: u64,
    /// How many bytes come before it, counted from the first event that this process knows of.
    pub byte: u64,
}

impl Position {
    /// The position after `lines`, which start here.
    pub fn after(self, lines: &[u8]) -> Self {
        Self {
            offset: self.offset + memchr::memchr_iter(b'\n', lines).count() as u64,
            byte: self.byte + lines.len() as u64,
        }
    }

    /// Moves through `lines`, which start here, until `offset` or their end.
    pub(super) fn skip_to(self, offset: u64, lines: &[u8]) -> Self {
        let ends = memchr::memchr_iter(b'\n', lines).take((offset - self.offset) as usize);
        self.after(&lines[..ends.last().map_or(0, |at| at + 1)])
    }
}
