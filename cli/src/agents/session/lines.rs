//! Splits a stream into lines, in bounded memory.

use std::time::Duration;

use tokio::time::Instant;

use super::shrink::Shrinker;
use crate::events::{OBJECT_BYTES, PIECE_BYTES, is_continuation};

/// How long text without a line feed waits for one before it is passed on.
const UNFINISHED_WAIT: Duration = Duration::from_secs(1);

/// This may come before an object, because the encoders in AG-UI's SDKs write server-sent events.
pub const SSE_DATA: &str = "data:";

const BOM: &[u8] = "\u{feff}".as_bytes();

pub enum Line<'a> {
    /// A line, or with `partial` a piece that the next one continues.
    Text { text: &'a str, partial: bool },
    /// A line that starts as a JSON object does. If it had to be cut, `cut_from` is its old size.
    Object {
        text: &'a str,
        cut_from: Option<u64>,
    },
}

pub struct Splitter {
    finds_objects: bool,
    buffer: Vec<u8>,
    state: State,
    /// When the oldest byte in `buffer` arrived.
    waiting_since: Option<Instant>,
}

/// What has been done with the start of the present line.
enum State {
    /// All of it is in the buffer.
    Whole,
    /// It was passed on as a piece, which the rest continues.
    Split,
    /// It is being redrawn, and a drawing was passed on as a line of its own.
    Redrawn,
    /// It is an object that is too long to keep.
    Shrinking(Shrinker),
}

impl Splitter {
    pub fn new(finds_objects: bool) -> Self {
        Self {
            finds_objects,
            buffer: Vec::new(),
            state: State::Whole,
            waiting_since: None,
        }
    }

    pub fn push(&mut self, mut bytes: &[u8], now: Instant, mut each: impl FnMut(Line<'_>)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.extend(&bytes[..end], &mut each);
            self.end_line(&mut each);
            self.waiting_since = None;
            bytes = &bytes[end + 1..];
        }
        self.extend(bytes, &mut each);
        if !bytes.is_empty() {
            self.waiting_since.get_or_insert(now);
        }
    }

    /// When [`Self::pass_overdue`] next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.waiting_since.map(|since| since + UNFINISHED_WAIT)
    }

    /// Passes on text that has waited too long for its line feed: a prompt, a row of dots or a
    /// progress bar. Half of a JSON object is of no use, so that goes on waiting.
    pub fn pass_overdue(&mut self, now: Instant, mut each: impl FnMut(Line<'_>)) {
        let overdue = self
            .waiting_since
            .take_if(|since| *since + UNFINISHED_WAIT <= now);
        if overdue.is_none() || self.may_be_object() {
            return;
        }
        let ready = &self.buffer[..whole_characters(&self.buffer)];
        let is_redrawn = ready.contains(&b'\r');
        let text = last_drawing(ready);
        if !text.is_empty() {
            each(Line::Text {
                text: &decode(text),
                partial: !is_redrawn,
            });
            self.state = if is_redrawn {
                State::Redrawn
            } else {
                State::Split
            };
        }
        self.buffer.drain(..ready.len());
    }

    /// Passes on the rest, at the end of the stream.
    pub fn finish(&mut self, mut each: impl FnMut(Line<'_>)) {
        if !self.buffer.is_empty() || !matches!(self.state, State::Whole) {
            self.end_line(&mut each);
        }
        self.waiting_since = None;
    }

    fn may_be_object(&self) -> bool {
        let start = self.buffer.strip_prefix(BOM).unwrap_or(&self.buffer);
        let is_undecided = SSE_DATA.as_bytes().starts_with(start.trim_ascii());
        self.object().is_some() || (self.finds_objects && is_undecided)
    }

    /// The buffered line, if it starts as an object does.
    fn object(&self) -> Option<&[u8]> {
        let is_start = self.finds_objects && matches!(self.state, State::Whole);
        let line = self.buffer.strip_prefix(BOM).unwrap_or(&self.buffer);
        let line = line.trim_ascii_start();
        let json = line.strip_prefix(SSE_DATA.as_bytes()).unwrap_or(line);
        (is_start && json.trim_ascii_start().starts_with(b"{")).then_some(line)
    }

    fn extend(&mut self, bytes: &[u8], each: &mut impl FnMut(Line<'_>)) {
        if let State::Shrinking(shrinker) = &mut self.state {
            return shrinker.push(bytes);
        }
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() <= PIECE_BYTES {
            return;
        }
        match self.object() {
            Some(_) if self.buffer.len() <= OBJECT_BYTES => {}
            Some(object) => {
                self.state = State::Shrinking(Shrinker::starting_with(object));
                self.buffer = Vec::new();
            }
            None => self.split(each),
        }
    }

    /// Passes on the start of a line of text that is too long to keep whole.
    fn split(&mut self, each: &mut impl FnMut(Line<'_>)) {
        let mut rest = &self.buffer[..];
        if rest.contains(&b'\r') {
            // Only the last drawing is kept, with the carriage return that may have ended it.
            let drawing = last_drawing(rest);
            let start = drawing.as_ptr().addr() - rest.as_ptr().addr();
            rest = &rest[start..rest.len().min(start + drawing.len() + 1)];
        }
        while rest.len() > PIECE_BYTES {
            let end = (PIECE_BYTES - 3..=PIECE_BYTES)
                .rfind(|at| !is_continuation(rest[*at]))
                .unwrap_or(PIECE_BYTES);
            each(Line::Text {
                text: &String::from_utf8_lossy(&rest[..end]),
                partial: true,
            });
            rest = &rest[end..];
            self.state = State::Split;
        }
        self.buffer = rest.to_vec();
    }

    fn end_line(&mut self, each: &mut impl FnMut(Line<'_>)) {
        if let Some(object) = self.object() {
            let text = decode(object.trim_ascii_end());
            if text.len() <= OBJECT_BYTES {
                each(Line::Object {
                    text: &text,
                    cut_from: None,
                });
                return self.buffer.clear();
            }
            // It fitted as bytes, but replacing its bad UTF-8 has made it too long.
            self.state = State::Shrinking(Shrinker::starting_with(object));
        }
        match std::mem::replace(&mut self.state, State::Whole) {
            State::Shrinking(shrinker) => {
                let (text, bytes) = shrinker.finish();
                each(Line::Object {
                    text: &text,
                    cut_from: Some(bytes),
                });
            }
            State::Redrawn if last_drawing(&self.buffer).is_empty() => {}
            _ => each(Line::Text {
                text: &decode(last_drawing(&self.buffer)),
                partial: false,
            }),
        }
        self.buffer.clear();
    }
}

/// The same as `from_utf8_lossy`, but much faster for text that is valid.
fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}

/// What a terminal would be left showing of a line that is redrawn with carriage returns.
fn last_drawing(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = line.strip_suffix(b"\r") {
        line = rest;
    }
    &line[memchr::memrchr(b'\r', line).map_or(0, |at| at + 1)..]
}

/// The length of `bytes` without a character at the end that has only partly arrived.
fn whole_characters(bytes: &[u8]) -> usize {
    let broken = bytes
        .utf8_chunks()
        .last()
        .map_or(&[][..], |last| last.invalid());
    let is_unfinished = str::from_utf8(broken).is_err_and(|error| error.error_len().is_none());
    bytes.len() - if is_unfinished { broken.len() } else { 0 }
}
