//! Reading JSON that comes from outside, without building a tree of it.

use std::{borrow::Cow, fmt};

use serde::{
    Deserializer, Serialize,
    de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::{
    fault::{Fault, Result},
    protocol::{limits, pieces},
    text::cut,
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
fn without_lone_surrogates(text: &str) -> Option<String> {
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
    if text.len() <= 2 * limits::NESTING {
        return Ok(());
    }
    let mut depth = 0_usize;
    let outside_strings = pieces(text).filter(|(_, is_string)| !is_string);
    for byte in outside_strings.flat_map(|(piece, _)| piece.bytes()) {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > limits::NESTING {
            return Err(Fault::invalid(format!(
                "JSON nesting is over the limit of {} levels",
                limits::NESTING
            )));
        }
    }
    Ok(())
}

/// The JSON text of the named members of an object. All are `None` if `text` is no object.
pub(crate) fn members<'a, const N: usize>(text: &'a str, names: [&str; N]) -> [Option<&'a str>; N] {
    let mut found = [None; N];
    let pick = Pick {
        names: &names,
        found: &mut found,
    };
    match pick.deserialize(&mut serde_json::Deserializer::from_str(text)) {
        Ok(_) => found,
        Err(_) => [None; N],
    }
}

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

/// Picks members out of an object. The last of a repeated key wins, as in JavaScript.
///
/// It gives `false` if a key had escapes or control characters, which it does not check.
pub(crate) struct Pick<'p, 'de> {
    pub names: &'p [&'p str],
    pub found: &'p mut [Option<&'de str>],
}

impl<'de> DeserializeSeed<'de> for Pick<'_, 'de> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Pick<'_, 'de> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<bool, A::Error> {
        let mut is_checked = true;
        while let Some((index, is_plain)) = map.next_key_seed(Key(self.names))? {
            is_checked &= is_plain;
            match index.and_then(|index| self.found.get_mut(index)) {
                Some(slot) => *slot = Some(map.next_value::<&RawValue>()?.get()),
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(is_checked)
    }
}

/// Finds a key among some names, and says whether it is plain text. Reading keys as bytes is the
/// quickest way, and allows lone surrogates.
struct Key<'p>(&'p [&'p str]);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = (Option<usize>, bool);

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_bytes(self)
    }
}

impl<'de> Visitor<'de> for Key<'_> {
    type Value = (Option<usize>, bool);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    /// A key is borrowed unless it has escapes.
    fn visit_borrowed_bytes<E: de::Error>(self, key: &'de [u8]) -> Result<Self::Value, E> {
        self.visit_bytes(key)
            .map(|(index, _)| (index, key.iter().all(|byte| *byte >= b' ')))
    }

    fn visit_bytes<E: de::Error>(self, key: &[u8]) -> Result<Self::Value, E> {
        Ok((self.0.iter().position(|name| name.as_bytes() == key), false))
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

/// Builds a JSON object member by member, from values and from JSON text.
pub(crate) struct Object(String);

impl Object {
    pub fn new() -> Self {
        Self("{".to_owned())
    }

    pub fn with<T: Serialize + ?Sized>(self, key: &str, value: &T) -> Self {
        self.with_json(key, &to_string(value))
    }

    pub fn with_json(mut self, key: &str, json: &str) -> Self {
        if self.0.len() > 1 {
            self.0.push(',');
        }
        self.0.extend([&to_string(key), ":", json]);
        self
    }

    /// Adds the member unless its value is `None`.
    pub fn with_some<T: Serialize + ?Sized>(self, key: &str, value: Option<&T>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    pub fn finish(mut self) -> String {
        self.0.push('}');
        self.0
    }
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
    [&Object::new().with_json(key, json).0, comma, rest].concat()
}
