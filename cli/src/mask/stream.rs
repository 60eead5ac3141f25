//! Masks a text that arrives in pieces. The result is the same wherever the text was split.

use super::{
    MARK,
    patterns::{Patterns, write_marks},
};

#[derive(Default)]
pub struct Stream {
    /// The end of the text, which could be the start of a value.
    held: String,
    /// How much of `held` belongs to an earlier value, whose mark has been given out already.
    marked: usize,
}

impl Stream {
    /// Takes the next piece, and returns the masked text that no later piece can change.
    pub fn push(&mut self, patterns: &Patterns, piece: &str) -> String {
        self.held.push_str(piece);
        let tail = patterns.open_tail(self.held.as_bytes());
        self.release(patterns, tail.unwrap_or(self.held.len()))
    }

    /// Returns the rest, at the end of the text.
    pub fn finish(&mut self, patterns: &Patterns) -> String {
        self.release(patterns, self.held.len())
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    fn release(&mut self, patterns: &Patterns, end: usize) -> String {
        let mut out = String::new();
        if end == 0 {
            return out;
        }
        let found = patterns.find(&self.held).into_iter();
        let settled = found.take_while(|range| range.start < end);
        let done = write_marks(&self.held, settled, self.marked, MARK, &mut out);
        out.push_str(&self.held[done.min(end)..end]);
        self.marked = done.saturating_sub(end);
        self.held.drain(..end);
        out
    }
}
