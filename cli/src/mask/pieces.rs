//! The two kinds of text that come in pieces, and the events that carry them once they are masked.

use runwarden::protocol::Json;

use super::{patterns::Patterns, stream::Stream};
use crate::events::{Events, PIECE_BYTES, Written};

/// A message, or a tool call's arguments.
#[derive(Default)]
pub struct Deltas {
    stream: Stream,
    /// The latest event's members other than its delta, each followed by a comma.
    members: String,
}

impl Deltas {
    /// Returns false, and writes nothing, if the delta can pass as it is.
    pub fn push(
        &mut self,
        patterns: &Patterns,
        delta: &str,
        members: impl FnOnce() -> String,
        out: &mut Vec<u8>,
    ) -> bool {
        let ready = self.stream.push(patterns, delta);
        let is_changed = ready != delta || self.is_holding();
        if is_changed {
            self.members = members();
            self.write(&ready, out);
        }
        is_changed
    }

    pub fn is_holding(&self) -> bool {
        self.stream.is_holding()
    }

    pub fn finish(mut self, patterns: &Patterns, out: &mut Vec<u8>) {
        let rest = self.stream.finish(patterns);
        self.write(&rest, out);
    }

    /// AG-UI allows no empty delta, and a long one might no longer fit its event.
    fn write(&self, mut text: &str, out: &mut Vec<u8>) {
        while !text.is_empty() {
            let delta;
            (delta, text) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
            let line = format!(
                "{{{}\"delta\":{}}}\n",
                self.members,
                Json::of(delta).as_str()
            );
            out.extend_from_slice(line.as_bytes());
        }
    }
}

/// What processes write to stdout, or to stderr.
pub struct Output {
    name: String,
    stream: Stream,
    /// The masked start of a line whose end is held back. It waits too, so the line stays whole.
    line_start: String,
    is_at_line_end: bool,
}

impl Output {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            stream: Stream::default(),
            line_start: String::new(),
            is_at_line_end: true,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns false, and writes nothing, if the text can pass as it is.
    pub fn push(
        &mut self,
        patterns: &Patterns,
        text: &str,
        is_partial: bool,
        out: &mut Vec<u8>,
    ) -> bool {
        self.is_at_line_end = !is_partial;
        let piece = [text, if is_partial { "" } else { "\n" }].concat();
        let ready = self.stream.push(patterns, &piece);
        let is_changed = ready != piece || self.is_holding() || !self.line_start.is_empty();
        if is_changed {
            self.write(&ready, self.is_at_line_end && self.is_holding(), out);
        }
        is_changed
    }

    pub fn is_holding(&self) -> bool {
        self.stream.is_holding()
    }

    pub fn is_at_line_end(&self) -> bool {
        self.is_at_line_end
    }

    pub fn finish(mut self, patterns: &Patterns, out: &mut Vec<u8>) {
        let rest = self.stream.finish(patterns);
        self.write(&rest, false, out);
    }

    fn write(&mut self, ready: &str, may_wait: bool, out: &mut Vec<u8>) {
        let text = std::mem::take(&mut self.line_start) + ready;
        let mut events = Events::new("");
        for line in text.split_inclusive('\n') {
            match line.strip_suffix('\n') {
                Some(line) => events.output(&self.name, line, false),
                None if may_wait && line.len() <= PIECE_BYTES => self.line_start = line.to_owned(),
                None => events.output(&self.name, line, true),
            }
        }
        if let Some(Written::Lines(mut lines)) = events.poll() {
            out.append(&mut lines);
        }
    }
}
