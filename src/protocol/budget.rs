//! What a run may spend.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::{Json, scan};

/// The largest whole number that JavaScript can hold.
const LARGEST: f64 = 9_007_199_254_740_991.0;

/// The budget that is in effect. An absent key has no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Budget {
    /// The sum of `totalTokens` at which the run fails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    /// The `costUsd` at which the run fails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usd: Option<f64>,
}

/// A budget to set in a request. An absent key is left alone, and `null` inherits the app's value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    expecting = r#"an object such as {"tokens": 500000, "usd": 5}"#
)]
#[non_exhaustive]
pub struct BudgetChanges {
    /// A number of tokens, text such as `"500k"`, or `"none"`.
    #[serde(deserialize_with = "tokens", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(with = "Json", extend("type" = ["number", "string", "null"])))]
    pub tokens: Option<Option<Allowance>>,
    /// A number of US dollars, text such as `"$5"`, or `"none"`.
    #[serde(deserialize_with = "usd", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(with = "Json", extend("type" = ["number", "string", "null"])))]
    pub usd: Option<Option<Allowance>>,
}

/// How many tokens, or how many dollars, a run may spend.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Allowance {
    /// There is no limit.
    Unlimited,
    /// The run fails when it has spent this much.
    UpTo(f64),
}

impl Allowance {
    /// Reads a number of tokens as people write it: `500000`, `500,000`, `500k`, `1.5M` or `none`.
    pub fn parse_tokens(text: &str) -> Result<Self, String> {
        let text = text.trim();
        match Self::parse(text) {
            // In many countries `500.000` is half a million.
            Some(_) if text.ends_with(".000") => None,
            Some(Self::UpTo(tokens)) if tokens.fract() != 0.0 => None,
            parsed => parsed,
        }
        .ok_or_else(|| {
            r#"must be a whole number above 0, such as 500000 or "500k", or "none""#.into()
        })
    }

    /// Reads US dollars as people write them: `5`, `0.50`, `$1,000` or `none`.
    pub fn parse_usd(text: &str) -> Result<Self, String> {
        let text = text.trim();
        Self::parse(text.strip_prefix('$').unwrap_or(text))
            .ok_or_else(|| r#"must be US dollars above 0, such as 5 or 0.50, or "none""#.into())
    }

    /// The limit, if there is one.
    pub fn amount(self) -> Option<f64> {
        match self {
            Self::Unlimited => None,
            Self::UpTo(amount) => Some(amount),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("none") {
            return Some(Self::Unlimited);
        }
        // An exponent keeps 1.1k exact, which multiplying would not.
        let (number, exponent) = [(['k', 'K'], "e3"), (['m', 'M'], "e6")]
            .into_iter()
            .find_map(|(unit, exponent)| Some((text.strip_suffix(unit)?.trim_end(), exponent)))
            .unwrap_or((text, ""));
        // Elsewhere a comma is a decimal point, so it is taken only where it can be nothing else.
        let mut groups = number.split([',', '_']);
        let first = groups.next()?;
        let is_thousands = |group: &str| {
            group
                .split('.')
                .next()
                .is_some_and(|whole| whole.len() == 3)
        };
        if !groups.all(|group| is_thousands(group) && !first.contains('.') && !first.is_empty()) {
            return None;
        }
        let zero = if number.starts_with('.') { "0" } else { "" };
        let plain = [zero, &number.replace([',', '_'], ""), exponent].concat();
        let amount: f64 = serde_json::from_str(&plain).ok()?;
        (amount > 0.0 && amount <= LARGEST).then_some(Self::UpTo(amount))
    }
}

impl Serialize for Allowance {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Unlimited => serializer.serialize_str("none"),
            Self::UpTo(amount) => serializer.serialize_f64(amount),
        }
    }
}

type Change = Option<Option<Allowance>>;

fn tokens<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Change, D::Error> {
    change(Option::deserialize(deserializer)?, Allowance::parse_tokens).map_err(D::Error::custom)
}

fn usd<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Change, D::Error> {
    change(Option::deserialize(deserializer)?, Allowance::parse_usd).map_err(D::Error::custom)
}

fn change(
    given: Option<Json>,
    parse: fn(&str) -> Result<Allowance, String>,
) -> Result<Change, String> {
    let allowance = given.map(|given| parse(&scan::plain(given.as_str())));
    allowance.transpose().map(Some)
}
