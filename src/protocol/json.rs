use std::{borrow::Cow, fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

/// Any JSON value, kept as text on one line, so that numbers of any size survive.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Json(Arc<RawValue>);

impl Json {
    /// The JSON form of `value`, or `null` if it has none, as for a map whose keys are not text.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        Self::try_of(value).unwrap_or_default()
    }

    pub(crate) fn try_of<T: Serialize + ?Sized>(value: &T) -> serde_json::Result<Self> {
        serde_json::value::to_raw_value(value).map(Self::from_raw)
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// Reads the value as a `T`.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }

    fn from_raw(raw: Box<RawValue>) -> Self {
        match one_line(raw.get()) {
            Cow::Borrowed(_) => Self(raw.into()),
            Cow::Owned(text) => Self(RawValue::from_string(text).unwrap_or(raw).into()),
        }
    }
}

/// `null`.
impl Default for Json {
    fn default() -> Self {
        Self(RawValue::NULL.to_owned().into())
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.as_str() == other.as_str()
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(Self::from_raw)
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Json {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Json".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({})
    }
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
