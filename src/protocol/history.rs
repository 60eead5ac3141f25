//! A thread's conversation, as AG-UI messages.

use serde::{Deserialize, Serialize};

use super::{Json, RunId};

/// The reply to `GET /threads/:id/messages`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ThreadPage {
    /// Oldest first. A page may be short, or empty, and still not be the last.
    pub messages: Vec<ThreadMessage>,
    /// The oldest run that has not ended, whose output is not listed. Go by the last page's.
    pub active_run_id: Option<RunId>,
    /// Gives the next page; `null` on the last.
    pub cursor: Option<String>,
}

/// An AG-UI message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ThreadMessage {
    /// Its id in the run's stream, or the one that the app gave it.
    pub id: String,
    /// Who speaks.
    #[cfg_attr(feature = "schema", schemars(extend("enum" = ["user", "assistant", "tool"])))]
    pub role: String,
    /// Text, or an array of AG-UI content parts. An assistant's is always text, and may be empty.
    #[cfg_attr(feature = "schema", schemars(extend("type" = ["string", "array"])))]
    pub content: Json,
    /// The tools that an assistant's message calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ThreadToolCall>,
    /// The call that a tool's message answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    /// The call that a tool's message answers has failed.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub is_error: bool,
    /// The run that it belongs to.
    pub run_id: RunId,
    /// It was sent to a live run, whose agent never took it.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub undelivered: bool,
}

/// A tool call in an assistant's message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ThreadToolCall {
    /// Its `toolCallId`.
    pub id: String,
    /// Always `function`.
    #[serde(rename = "type")]
    #[cfg_attr(feature = "schema", schemars(extend("const" = "function")))]
    pub kind: String,
    /// What was called.
    pub function: CalledFunction,
}

/// The tool and the arguments of a [`ThreadToolCall`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct CalledFunction {
    /// The tool's name.
    pub name: String,
    /// JSON text, unless the arguments were cut or never finished.
    pub arguments: String,
}
