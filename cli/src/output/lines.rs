//! Splits a stream into lines, in bounded memory.

use runwarden::protocol::limits::EVENT_BYTES;

use super::shrink::Shrinker;

/// Text longer than this is passed on in pieces.
pub const PIECE_BYTES: usize = 64 * 1024;
/// An object longer than this is cut. The rest of an event's room is for keys that get added.
pub const OBJECT_BYTES: usize = EVENT_BYTES - 16 * 1024;

/// What may come before an object, since the encoders of AG-UI's SDKs write server-sent events.
pub const SSE_DATA: &str = "data:";

const BOM: &[u8] = "\u{feff}".as_bytes();

pub enum Line<'a> {
    /// A line, or with `partial` a piece that the next one continues.
    Text { text: &'a str, partial: bool },
    /// A line that starts as a JSON object does, with its size if it had to be cut.
    Object {
        text: &'a str,
        cut_from: Option<u64>,
    },
}

pub struct Splitter {
    finds_objects: bool,
    buffer: Vec<u8>,
    overflow: Overflow,
}

/// What is being done about a line that is too long.
enum Overflow {
    Nothing,
    Splitting,
    Shrinking(Shrinker),
}

impl Splitter {
    pub fn new(finds_objects: bool) -> Self {
        Self {
            finds_objects,
            buffer: Vec::new(),
            overflow: Overflow::Nothing,
        }
    }

    pub fn push(&mut self, mut bytes: &[u8], mut each: impl FnMut(Line<'_>)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.extend(&bytes[..end], &mut each);
            self.end_line(&mut each);
            bytes = &bytes[end + 1..];
        }
        self.extend(bytes, &mut each);
    }

    pub fn finish(&mut self, mut each: impl FnMut(Line<'_>)) {
        if !self.buffer.is_empty() || !matches!(self.overflow, Overflow::Nothing) {
            self.end_line(&mut each);
        }
    }

    /// The buffered line, if it starts as an object does.
    fn object(&self) -> Option<&[u8]> {
        let is_start = self.finds_objects && matches!(self.overflow, Overflow::Nothing);
        let line = self.buffer.strip_prefix(BOM).unwrap_or(&self.buffer);
        let line = line.trim_ascii_start();
        let json = line.strip_prefix(SSE_DATA.as_bytes()).unwrap_or(line);
        (is_start && json.trim_ascii_start().starts_with(b"{")).then_some(line)
    }

    fn extend(&mut self, bytes: &[u8], each: &mut impl FnMut(Line<'_>)) {
        if let Overflow::Shrinking(shrinker) = &mut self.overflow {
            return shrinker.push(bytes);
        }
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() <= PIECE_BYTES {
            return;
        }
        match self.object() {
            Some(_) if self.buffer.len() <= OBJECT_BYTES => {}
            Some(object) => {
                self.overflow = Overflow::Shrinking(Shrinker::starting_with(object));
                self.buffer = Vec::new();
            }
            None => self.split(each),
        }
    }

    fn split(&mut self, each: &mut impl FnMut(Line<'_>)) {
        self.overflow = Overflow::Splitting;
        let mut rest = &self.buffer[..];
        while rest.len() > PIECE_BYTES {
            let end = (PIECE_BYTES - 3..=PIECE_BYTES)
                .rfind(|at| !is_continuation(rest[*at]))
                .unwrap_or(PIECE_BYTES);
            each(Line::Text {
                text: &String::from_utf8_lossy(&rest[..end]),
                partial: true,
            });
            rest = &rest[end..];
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
            // Replacing bad UTF-8 made it too long.
            self.overflow = Overflow::Shrinking(Shrinker::starting_with(object));
        }
        match std::mem::replace(&mut self.overflow, Overflow::Nothing) {
            Overflow::Shrinking(shrinker) => {
                let (text, bytes) = shrinker.finish();
                each(Line::Object {
                    text: &text,
                    cut_from: Some(bytes),
                });
            }
            _ => each(Line::Text {
                text: &decode(self.buffer.strip_suffix(b"\r").unwrap_or(&self.buffer)),
                partial: false,
            }),
        }
        self.buffer.clear();
    }
}

/// `from_utf8_lossy`, by way of the much faster check for text that is fine.
fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}

pub fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}
