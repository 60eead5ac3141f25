//! Calls and their answers.

use serde::{Deserialize, Serialize};

use crate::{
    fault::{Fault, Result},
    json,
    protocol::{Answer, CallState, Json, Timestamp, limits},
    run::{CallNumber, Decision},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredCall {
    pub number: CallNumber,
    /// Its `Idempotency-Key`.
    pub key: Option<String>,
    pub name: String,
    pub args: Json,
    pub state: CallState,
    pub created_at: Timestamp,
    pub outcome: Option<Outcome>,
}

/// A call's answer. It is stored as JSON, so these names are a released format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outcome {
    Result(Json),
    Content(Json),
    Error(String),
}

impl Outcome {
    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Error(error) => Some(error),
            Self::Result(_) | Self::Content(_) => None,
        }
    }

    /// Its JSON, or its error.
    pub fn text(&self) -> &str {
        match self {
            Self::Result(json) | Self::Content(json) => json.as_str(),
            Self::Error(error) => error,
        }
    }

    /// Reads the 200 reply of an HTTP tool. Unknown keys are ignored, as in any reply.
    pub fn of_reply(body: &[u8]) -> Self {
        let given = json::utf8(body)
            .ok()
            .map(|text| json::members(text, ["result", "content", "error"]));
        let [result, content, error] = given
            .unwrap_or_default()
            .map(|text| serde_json::from_str::<Json>(text?).ok());
        let unless_null = |value: Option<Json>| value.filter(|value| value.as_str() != "null");
        match (unless_null(error), unless_null(content), result) {
            (Some(error), ..) => Self::of_error(&error),
            (_, Some(content), _) => Self::Content(content),
            (.., Some(result)) => Self::Result(result),
            _ => Self::Error(
                "the tool's reply is not a JSON object with `result`, `content` or `error`".into(),
            ),
        }
        .or_error()
    }

    /// This outcome, or an error that says why it cannot be given to the agent.
    pub fn or_error(self) -> Self {
        self.checked()
            .unwrap_or_else(|fault| Self::Error(fault.message))
    }

    fn of_error(error: &Json) -> Self {
        let [message] = json::members(error.as_str(), ["message"]);
        Self::Error(json::plain(message.unwrap_or(error.as_str())).into_owned())
    }

    fn checked(self) -> Result<Self> {
        let text = self.text();
        if text.len() > limits::EVENT_BYTES {
            return Err(Fault::too_large("the tool's result", limits::EVENT_BYTES));
        }
        let is_block = |block: &str| matches!(json::members(block, ["type"]), [Some(kind)] if kind.starts_with('"'));
        match self {
            Self::Error(_) => {}
            Self::Content(_) if !json::items(text).is_ok_and(|mut blocks| blocks.all(is_block)) => {
                return Err(Fault::invalid(
                    "content: must be an array of MCP blocks, each with a string `type`",
                ));
            }
            _ => json::check_nesting(text)?,
        }
        Ok(self)
    }
}

impl TryFrom<Answer> for Decision {
    type Error = Fault;

    fn try_from(answer: Answer) -> Result<Self> {
        let Answer {
            approve,
            reason,
            result,
            content,
            error,
        } = answer;
        if reason
            .as_ref()
            .is_some_and(|reason| reason.len() > limits::RESULT_BYTES)
        {
            return Err(Fault::too_large("reason", limits::RESULT_BYTES));
        }
        let outcome = match (approve, reason, result, content, error) {
            (Some(true), _, None, None, None) => return Ok(Self::Approve),
            (Some(false), reason, None, None, None) => return Ok(Self::Deny(reason)),
            (None, None, Some(result), None, None) => Outcome::Result(result),
            (None, None, None, Some(content), None) => Outcome::Content(content),
            (None, None, None, None, Some(error)) => Outcome::of_error(&error),
            _ => {
                return Err(Fault::invalid(
                    "give exactly one of `approve` (with an optional `reason`), `result`, `content` and `error`",
                ));
            }
        };
        outcome.checked().map(Self::Answer)
    }
}
