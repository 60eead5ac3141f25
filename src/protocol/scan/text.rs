//! Works on JSON text as text: its strings, its white space, its items and its depth.

use std::{borrow::Cow, fmt};

use serde::{
    Deserializer,
    de::{self, IgnoredAny, Visitor},
};
use serde_json::value::RawValue;

/// The JSON text of each item, if `text` is an array. They come one at a time, since a list of
/// them could take many times the memory of the text.
pub(crate) fn items(text: &str) -> serde_json::Result<impl Iterator<Item = &str>> {
    // The items have no size, so the vector holds nothing.
    serde_json::from_str::<Vec<IgnoredAny>>(text)?;
    let mut rest = text;
    Ok(std::iter::from_fn(move || {
        let item = rest.trim_ascii_start().strip_prefix(['[', ','])?;
        let mut values = serde_json::Deserializer::from_str(item).into_iter::<&RawValue>();
        let value = values.next()?.ok()?;
        rest = item.get(values.byte_offset()..)?;
        Some(value.get())
    }))
}

/// The content of a JSON string. A lone surrogate, which JavaScript emits, is replaced.
pub(crate) fn string(text: &str) -> Option<Cow<'_, str>> {
    let inner = text.strip_prefix('"')?.strip_suffix('"')?;
    if !inner.bytes().any(|byte| byte == b'\\') {
        return Some(Cow::Borrowed(inner));
    }
    serde_json::Deserializer::from_str(text)
        .deserialize_bytes(Lossy)
        .ok()
        .map(Cow::Owned)
}

/// A string's content, or any other value's JSON text.
pub(crate) fn plain(text: &str) -> Cow<'_, str> {
    string(text).unwrap_or(Cow::Borrowed(text))
}

/// How many arrays and objects deep valid JSON goes.
pub fn depth(text: &str) -> usize {
    let mut depth = 0_usize;
    let mut deepest = 0;
    let outside_strings = pieces(text).filter(|(_, is_string)| !is_string);
    for byte in outside_strings.flat_map(|(piece, _)| piece.bytes()) {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// Valid JSON text without line breaks. Text that has none is left as it is.
pub(crate) fn one_line(text: &str) -> Cow<'_, str> {
    match memchr::memchr2(b'\n', b'\r', text.as_bytes()) {
        None => Cow::Borrowed(text),
        Some(_) => Cow::Owned(minify(text)),
    }
}

/// Valid JSON text without the white space between its tokens.
pub(crate) fn minify(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for (piece, is_string) in pieces(text) {
        if is_string {
            out.push_str(piece);
        } else {
            out.extend(piece.split_ascii_whitespace());
        }
    }
    out
}

/// Splits JSON text into its string literals (`true`) and what lies between them (`false`).
pub(crate) fn pieces(mut text: &str) -> impl Iterator<Item = (&str, bool)> {
    std::iter::from_fn(move || {
        let bytes = text.as_bytes();
        let is_string = *bytes.first()? == b'"';
        let end = if is_string {
            string_end(bytes)
        } else {
            memchr::memchr(b'"', bytes)
        };
        let (piece, rest) = text.split_at_checked(end.unwrap_or(bytes.len()))?;
        text = rest;
        Some((piece, is_string))
    })
}

fn string_end(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes.get(at) == Some(&b'"') {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// Reads a string by way of its bytes, which allows lone surrogates.
struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}
