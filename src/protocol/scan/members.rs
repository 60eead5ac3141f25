//! Picks a few members out of an object, in one pass. Every event goes through this.

use std::fmt;

use serde::{
    Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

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

/// Picks members out of an object. The last of a repeated key wins, as in JavaScript.
///
/// Keys are not validated, for speed. The result is `false` if one has an escape or a control
/// character, and a caller that needs valid JSON must then check the text itself.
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
