use serde::{Deserialize, Serialize};

use super::{ErrorCode, RunId};

/// The body of every 4xx and 5xx reply, except MCP's own errors.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ErrorReply {
    /// What was wrong, naming the field or line.
    pub error: String,
    /// The kind of error, in `snake_case`.
    pub code: String,
    /// With `offset_gap`: the offset that the coordinator expects next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// With `ended`: the run that has taken this one's place.
    #[serde(rename = "retriedAs", default, skip_serializing_if = "Option::is_none")]
    pub retried_as: Option<RunId>,
}

impl ErrorReply {
    /// The `code` as a type, or `None` if this release does not know it.
    pub fn kind(&self) -> Option<ErrorCode> {
        ErrorCode::from_name(&self.code)
    }
}

/// Why a run did not complete.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RunError {
    /// The cause, for people.
    pub message: String,
    /// The cause, for programs.
    #[serde(default = "agent_error")]
    pub code: String,
}

pub(crate) fn agent_error() -> String {
    "agent_error".to_owned()
}

impl RunError {
    /// An error with a `snake_case` code and a message.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            code: code.into(),
        }
    }
}
