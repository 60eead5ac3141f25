//! The signal that ended an agent.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A signal, by name or by number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected a signal's name or number")]
pub enum Signal {
    /// Such as `"SIGKILL"`.
    Name(String),
    /// Such as `9`.
    Number(i64),
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Number(number) => number.fmt(f),
        }
    }
}
