//! A JSON value that can be asked for anything: whatever is missing reads as `null`.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeSeed, MapAccess, Visitor},
    ser,
};
use serde_json::value::RawValue;

use super::{Pick, string};

/// The text of one valid JSON value. Whatever is missing reads as `null`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Node<'a>(&'a str);

impl Default for Node<'_> {
    fn default() -> Self {
        Self("null")
    }
}

impl<'a> Node<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// Calls `each` with every member of the object in `text`. False if `text` is no object.
    pub fn scan(text: &'a str, each: impl FnMut(Cow<'a, str>, Self)) -> bool {
        let mut reader = serde_json::Deserializer::from_str(text);
        reader.deserialize_map(Members(each)).is_ok() && reader.end().is_ok()
    }

    pub fn raw(self) -> &'a str {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn get(self, key: &str) -> Self {
        let [found] = self.pick([key]);
        found
    }

    /// Several members in one pass.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        Self::pick_from(self.0, keys).unwrap_or([Self::default(); N])
    }

    /// As [`Self::pick`], for text that may not be a JSON object.
    pub fn pick_from<const N: usize>(text: &'a str, keys: [&str; N]) -> Option<[Self; N]> {
        let mut found = [None; N];
        let pick = Pick {
            names: &keys,
            found: &mut found,
        };
        let mut reader = serde_json::Deserializer::from_str(text);
        let has_plain_keys = pick.deserialize(&mut reader).ok()?;
        let is_object = reader.end().is_ok() && (has_plain_keys || Self::scan(text, |_, _| {}));
        is_object.then(|| found.map(|raw| raw.map(Self).unwrap_or_default()))
    }

    pub fn items(self) -> Vec<Self> {
        serde_json::from_str(self.0).unwrap_or_default()
    }

    /// A string's value. Half a surrogate pair becomes U+FFFD.
    pub fn string(self) -> Option<Cow<'a, str>> {
        string(self.0)
    }

    /// A string's value, nothing for `null`, or else the JSON text.
    pub fn text(self) -> Cow<'a, str> {
        let other = if self.is_null() { "" } else { self.0 };
        self.string().unwrap_or(Cow::Borrowed(other))
    }

    /// A whole number that is not negative, or else 0.
    pub fn count(self) -> u64 {
        self.0.parse().unwrap_or(0)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Node<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self(raw.get()))
    }
}

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(self.0).map_err(ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

struct Members<F>(F);

impl<'de, F: FnMut(Cow<'de, str>, Node<'de>)> Visitor<'de> for Members<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some((Key(key), value)) = map.next_entry()? {
            (self.0)(key, value);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{super::depth, *};

    #[test]
    fn odd_values_are_read_without_loss_or_failure() {
        let node = Node::parse(r#"{"a":{"n":18446744073709551616},"\u0062":"x\ud83d\n"}"#).unwrap();
        assert_eq!(node.get("a").get("n").text(), "18446744073709551616");
        assert_eq!(node.get("b").text().replace('\u{fffd}', ""), "x\n");
        assert!(node.get("b").get("missing").is_null());
        assert_eq!(depth(r#"[{"a":"[[\"["},[[]]]"#), 3);
    }
}
