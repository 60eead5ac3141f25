//! The settings and the evidence with which the watchdog rescues a run.

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::{Json, Timestamp, limits};

/// The name of the `CUSTOM` event that gives a run's totals so far: `{usage, costUsd?, done?}`.
pub const USAGE_EVENT: &str = "supervisor.usage";
/// The name of the `CUSTOM` event that says whether the agent's commands are working: `{busy}`.
pub const PROCESSES_EVENT: &str = "supervisor.processes";

/// What happens when an agent repeats the same tool calls over and over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnLoop {
    /// Warns, and tells the agent.
    #[default]
    Warn,
    /// Also fails the run, if it is still looping when the warning runs out.
    Stop,
    /// Does nothing.
    Ignore,
    /// In a reply: a value that a later release has added.
    #[serde(skip_deserializing)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

/// A cycle of tool calls that keeps coming back with the same arguments and results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Repetition {
    /// The names of the cycle's one to four tools, in order.
    pub tools: Vec<String>,
    /// How many times in a row the cycle has been completed.
    pub times: u32,
}

/// Whether the commands that the agent has started are using the processor or doing I/O.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Processes {
    /// A command that spins in vain is busy too.
    pub busy: bool,
    /// When that last changed.
    pub since: Timestamp,
}

/// Reads `nudges` or `retries`, from JSON or from a variable.
pub(crate) fn read_count(text: &str) -> Result<u32, String> {
    let most = limits::ATTEMPTS;
    let number = serde_json::from_str::<f64>(text).ok();
    number
        .filter(|number| number.fract() == 0.0 && (0.0..=most.into()).contains(number))
        .map(|number| number as u32)
        .ok_or_else(|| format!("must be a whole number from 0 to {most}, such as 2"))
}

/// For `#[serde(deserialize_with)]` on a count that may be `null`.
pub(super) fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    let given = Option::<Json>::deserialize(deserializer)?;
    let count = given.map(|given| read_count(given.as_str()));
    count.transpose().map_err(D::Error::custom)
}

/// The same for a patch, where `null` differs from an absent key.
pub(super) fn present_count<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Option<u32>>, D::Error> {
    count(deserializer).map(Some)
}
