//! Reads the JSON bodies of requests, and writes JSON.

use serde::{Serialize, de::DeserializeOwned};

pub(crate) use crate::protocol::scan::{
    Pick, items, members, minify, one_line, pieces, plain, string,
};
use crate::{
    engine::{
        fault::{Fault, Result},
        text::cut,
    },
    protocol::{Json, limits, scan::depth},
};

/// The JSON text of one of this crate's values, all of which have one.
pub(crate) fn to_string<T: Serialize + ?Sized>(value: &T) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// A body as text, without its byte order mark.
pub(crate) fn utf8(body: &[u8]) -> Result<&str> {
    let text = std::str::from_utf8(body).map_err(|error| {
        let line = line_at(body, error.valid_up_to());
        Fault::invalid(format!("line {line} is not valid UTF-8"))
    })?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

pub(crate) fn line_at(body: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', body.get(..offset).unwrap_or(body)).count()
}

/// Reads a request's body, which is an object. No body is an empty object.
pub(crate) fn request<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let read = |text: &str| {
        let mut deserializer = serde_json::Deserializer::from_str(text);
        let value = serde_path_to_error::deserialize(&mut deserializer)
            .map_err(|error| invalid_field(&error.path().to_string(), error.inner()))?;
        deserializer
            .end()
            .map_err(|error| invalid_field(".", &error))?;
        Ok(value)
    };
    let text = object_text(body)?;
    read(text).or_else(|fault: Fault| read(&without_lone_surrogates(text).ok_or(fault)?))
}

/// JavaScript sends half of a surrogate pair when it cuts text between the two, and Rust's text
/// cannot hold that. `None` if there is no such half.
pub(crate) fn without_lone_surrogates(text: &str) -> Option<String> {
    let is_flawed =
        |piece: &str| piece.contains("\\u") && serde_json::from_str::<String>(piece).is_err();
    let mut mended = String::new();
    for (piece, is_string) in pieces(text) {
        match string(piece).filter(|_| is_string && is_flawed(piece)) {
            Some(lossy) => mended.push_str(&to_string(&*lossy)),
            None => mended.push_str(piece),
        }
    }
    (mended != text).then_some(mended)
}

fn object_text(body: &[u8]) -> Result<&str> {
    let text = utf8(body)?;
    match text.trim_start().bytes().next() {
        None => Ok("{}"),
        Some(b'{') => check_nesting(text).map(|()| text),
        Some(_) => Err(Fault::invalid("the body must be a JSON object")),
    }
}

fn invalid_field(path: &str, error: &serde_json::Error) -> Fault {
    let cause = error.to_string();
    let cause = cut(&cause, 512);
    Fault::invalid(if !error.is_data() {
        format!("the body is not valid JSON: {cause}")
    } else if path == "." {
        cause.to_owned()
    } else {
        format!("{}: {cause}", cut(path, 128))
    })
}

pub(crate) fn check_nesting(text: &str) -> Result<()> {
    // Each level takes two brackets, so a short text need not be looked at.
    if text.len() <= 2 * limits::NESTING || depth(text) <= limits::NESTING {
        return Ok(());
    }
    Err(Fault::invalid(format!(
        "JSON nesting is over the limit of {} levels",
        limits::NESTING
    )))
}

/// A JSON array of items that are JSON text already.
pub(crate) fn array(items: impl IntoIterator<Item = String>) -> String {
    let mut array = "[".to_owned();
    for item in items {
        array.extend([if array.len() > 1 { "," } else { "" }, &item]);
    }
    array + "]"
}

/// An object's JSON text with one more member at its start. Anything else is left as it is.
pub(crate) fn with_member(object: &str, key: &str, json: &str) -> String {
    let Some(rest) = object.strip_prefix('{') else {
        return object.to_owned();
    };
    let comma = if rest.trim_ascii_start().starts_with('}') {
        ""
    } else {
        ","
    };
    ["{", &to_string(key), ":", json, comma, rest].concat()
}

/// Keeps text that is known to be JSON as a value. `None` if it is absent or `null`.
pub(crate) fn given(text: Option<&str>) -> Option<Json> {
    serde_json::from_str(text?).ok()?
}

/// A count or a cost. `None` if it is no number, is negative, or is more than JavaScript can count.
pub(crate) fn amount(text: Option<&str>) -> Option<f64> {
    let number = serde_json::from_str(text?).ok();
    number.filter(|number| (0.0..9e15).contains(number))
}
