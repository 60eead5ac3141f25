//! Masks JSON, and leaves it valid.

use std::borrow::Cow;

use runwarden::protocol::{Json, scan::Node};

use super::{MARK, patterns::Patterns};

#[derive(Clone, Copy, PartialEq)]
pub enum Keys {
    Masked,
    /// The keys are the protocol's own words, which a reader needs even if a value is one of them.
    Kept,
}

/// Each string is decoded first, so it does not matter how its writer chose to escape it.
pub fn mask<'a>(patterns: &Patterns, json: &'a str, keys: Keys) -> Cow<'a, str> {
    let mut out = String::new();
    let mut copied = 0;
    let mut from = 0;
    while let Some(start) = json[from..].find('"').map(|at| from + at)
        && let Some(bytes) = string_bytes(&json.as_bytes()[start..])
    {
        from = start + bytes;
        if keys == Keys::Kept && json[from..].trim_start().starts_with(':') {
            continue;
        }
        let text = Node::parse(&json[start..from]).unwrap_or_default().text();
        if let Cow::Owned(masked) = patterns.replace(&text, MARK) {
            out.extend([&json[copied..start], Json::of(&masked).as_str()]);
            copied = from;
        }
    }
    let json = match copied {
        0 => Cow::Borrowed(json),
        _ => Cow::Owned(out + &json[copied..]),
    };
    // A value that is itself JSON, such as a number or an object, may stand outside any string.
    match patterns.replace(&json, &format!("\"{MARK}\"")) {
        Cow::Owned(masked) if Node::parse(&masked).is_some() => Cow::Owned(masked),
        _ => json,
    }
}

/// The length, with its quotes, of the string that `json` starts with.
pub fn string_bytes(json: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', json.get(at..)?)?;
        if json[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}
