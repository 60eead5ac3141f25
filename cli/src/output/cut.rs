//! Shortens text, and shows that it did.

use std::borrow::Cow;

use super::lines::OBJECT_BYTES;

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

/// What stands in for the end of a text that was cut.
pub fn cut_mark(bytes: u64) -> String {
    format!("… [{bytes} bytes cut]")
}
