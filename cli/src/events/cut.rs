//! Shortens text, and shows that it did.

use std::borrow::Cow;

use runwarden::protocol::limits::EVENT_BYTES;

/// Text longer than this is passed on in pieces.
pub const PIECE_BYTES: usize = 64 * 1024;
/// A JSON value longer than this is cut. The rest of an event's room is for keys that get added.
pub const OBJECT_BYTES: usize = EVENT_BYTES - 16 * 1024;

/// The text, visibly cut if it is longer than `bytes`.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    match text.split_at(text.floor_char_boundary(bytes)) {
        (_, "") => Cow::Borrowed(text),
        (kept, cut) => Cow::Owned(kept.to_owned() + &cut_mark(cut.len() as u64)),
    }
}

/// The text, visibly cut if as a JSON string it would not fit an event.
pub fn fit(text: &str) -> Cow<'_, str> {
    let mut size = 0;
    let overflow = text.bytes().position(|byte| {
        size += match byte {
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
            ..0x20 => 6,
            _ => 1,
        };
        size > OBJECT_BYTES
    });
    clip(text, overflow.unwrap_or(text.len()))
}

/// Whether a byte of UTF-8 is in the middle of a character.
pub fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// What stands in for the end of a text that was cut.
pub fn cut_mark(bytes: u64) -> String {
    format!("… [{bytes} bytes cut]")
}
