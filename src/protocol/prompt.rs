//! Calls that wait for a person while no request is held open: the agent's own prompts, and host
//! tools' calls that the relay awaits on the link.

use serde::{Deserialize, Serialize};

use super::{Call, Json};

/// The header with which a caller of the bridge offers to wait on the link.
pub const WAIT_HEADER: &str = "runwarden-wait";
/// The one value of [`WAIT_HEADER`].
pub const WAIT_ON_LINK: &str = "link";

/// The body of `POST /_agent/:id/calls`: something that the agent asks a person.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AgentCall {
    /// What kind of answer it needs.
    #[serde(rename = "type")]
    pub kind: AgentCallKind,
    /// The tool that a permission is for. A question has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The tool's arguments, or the question: an object.
    #[serde(default)]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")
    )]
    pub args: Json,
}

impl AgentCall {
    /// Asks whether the agent may use one of its own tools.
    pub fn permission(name: impl Into<String>, args: Json) -> Self {
        Self {
            kind: AgentCallKind::Permission,
            name: Some(name.into()),
            args,
        }
    }

    /// Asks the user a question.
    pub fn question(args: Json) -> Self {
        Self {
            kind: AgentCallKind::Question,
            name: None,
            args,
        }
    }
}

/// What kind of answer an agent's call needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AgentCallKind {
    /// A call in the state `approval`, answered with `{approve}`.
    Permission,
    /// A `pending` call named `question`, answered with `{result}`.
    Question,
}

/// The reply to `POST /_agent/:id/calls`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AgentCallReply {
    /// The call as it is now.
    pub call: Call,
    /// While the call waits, repeat the request once an ack's `wakeups` is more than this.
    pub wakeups: u32,
}

/// The bridge's 202 to a caller that is to wait on the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Parked {
    /// Repeat the request once an ack's `wakeups` is more than this.
    pub wakeups: u32,
}

/// Who made a call, other than through the bridge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CallOrigin {
    /// It is the agent's own permission prompt or question.
    Agent,
    /// In a reply: a value that a later release has added.
    #[serde(skip_deserializing)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}
