use std::{fmt, ops::Add, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Milliseconds since the Unix epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The time from `earlier` until this, or zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        let millis = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(millis))
    }
}

/// How long a clock may run: a duration with a unit, such as `"90s"`, or `"none"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    /// The clock runs out after this long.
    After(Duration),
    /// The clock never runs out.
    Never,
}

impl Limit {
    /// No longer duration can be read back.
    pub(crate) const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

    /// The duration, unless the limit is `"none"`.
    pub fn duration(self) -> Option<Duration> {
        match self {
            Self::After(duration) => Some(duration),
            Self::Never => None,
        }
    }

    /// When a clock that started at `origin` runs out.
    pub fn deadline(self, origin: Timestamp) -> Option<Timestamp> {
        self.duration().map(|duration| origin + duration)
    }

    pub(crate) fn plus(self, more: Self) -> Self {
        match (self, more) {
            (Self::After(limit), Self::After(more)) => {
                Self::After((limit + more).min(Self::LONGEST))
            }
            _ => Self::Never,
        }
    }
}

/// Text that is not a [`Limit`]. Its message shows the right spelling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitError(String);

const SPELLING: &str = r#"a positive duration with a unit, such as "90s" or "1h 30m", or "none""#;

impl fmt::Display for LimitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is not {SPELLING}", self.0)
    }
}

impl std::error::Error for LimitError {}

impl FromStr for Limit {
    type Err = LimitError;

    fn from_str(text: &str) -> Result<Self, LimitError> {
        // Lower case, because humantime reads "5M" as five months.
        let lower = text.trim().to_ascii_lowercase();
        if lower == "none" {
            return Ok(Self::Never);
        }
        // humantime skips spaces between digits, which would read "1 30m" as 130 minutes.
        let split_number = lower
            .split_whitespace()
            .zip(lower.split_whitespace().skip(1))
            .any(|(a, b)| a.ends_with(char::is_numeric) && b.starts_with(char::is_numeric));
        humantime::parse_duration(&lower)
            .ok()
            .filter(|parsed| {
                !split_number && (Duration::from_millis(1)..=Self::LONGEST).contains(parsed)
            })
            .map(|parsed| Self::After(Duration::from_millis(parsed.as_millis() as u64)))
            .ok_or_else(|| LimitError(text.chars().take(40).collect()))
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::After(duration) = self else {
            return f.write_str("none");
        };
        let millis = duration.as_millis() as u64;
        let (size, unit) = [(3_600_000, "h"), (60_000, "m"), (1000, "s")]
            .into_iter()
            .find(|(size, _)| millis.is_multiple_of(*size))
            .unwrap_or((1, "ms"));
        write!(f, "{}{unit}", millis / size)
    }
}

impl Serialize for Limit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;
        impl de::Visitor<'_> for Text {
            type Value = Limit;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(SPELLING)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Limit, E> {
                text.parse().map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Text)
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Limit {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Limit".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "type": "string",
            "description": format!("A limit: {SPELLING}."),
            "examples": ["90s", "1h 30m", "none"],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_read_as_people_write_them() {
        for (text, shown) in [
            ("500ms", "500ms"),
            ("90s", "90s"),
            ("1h 30m", "90m"),
            ("1h30m", "90m"),
            ("5 minutes", "5m"),
            ("1.5h", "90m"),
            (" 2 days ", "48h"),
            ("5M", "5m"),
            ("None", "none"),
        ] {
            assert_eq!(text.parse::<Limit>().unwrap().to_string(), shown, "{text}");
        }
    }

    #[test]
    fn a_typo_is_never_a_limit() {
        for text in [
            "",
            "0",
            "0s",
            "-5m",
            "300",
            "5 mintues",
            "1us",
            "1 30m",
            "999y",
            "off",
        ] {
            let error = text.parse::<Limit>().unwrap_err().to_string();
            assert!(error.contains(r#""90s""#), "{text}: {error}");
        }
    }
}
