//! The coordinator's reading of a run, for people.

use serde::{Deserialize, Serialize};

use super::{Clock, Timestamp};

/// Whether a run is working, quiet, hung or dead, and what the watchdog will do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RunVerdict {
    /// The coordinator's time. All ages in `text` are as of then.
    pub at: Timestamp,
    /// A word for programs, such as `quiet` or `hung`. A later release may add more.
    pub state: String,
    /// The same for people, such as "Looks hung".
    pub label: String,
    /// How much it should stand out.
    #[serde(deserialize_with = "super::or_other")]
    pub level: VerdictLevel,
    /// The evidence, as in "Bash open for 12m; last heartbeat 4s ago; warning in 48m". The wording
    /// may change, and it holds names that the agent chose.
    pub text: String,
    /// What the watchdog does next, if the run goes on as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<Countdown>,
}

/// How much a verdict should stand out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum VerdictLevel {
    /// It is working, or has succeeded.
    Good,
    /// Nothing is wrong so far.
    Calm,
    /// It waits for a person or for the app.
    Ask,
    /// It may be in trouble.
    Warn,
    /// It has failed, or its agent is gone.
    Bad,
    /// Nothing is expected of it.
    Idle,
    /// In a reply: a value that a later release has added.
    #[serde(skip_deserializing)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

/// The watchdog's next act.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Countdown {
    /// What it is.
    #[serde(deserialize_with = "super::or_other")]
    pub kind: CountdownKind,
    /// The clock that causes it.
    #[serde(deserialize_with = "super::or_other")]
    pub clock: Clock,
    /// When it is due.
    pub at: Timestamp,
}

/// What the watchdog can do. An app's own `fail_stalled_run` may decide otherwise on the last two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CountdownKind {
    /// It warns the run.
    Warning,
    /// It nudges the agent.
    Interrupt,
    /// It fails the run.
    Failure,
    /// In a reply: a value that a later release has added.
    #[serde(skip_deserializing)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}
