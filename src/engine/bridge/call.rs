//! A call of a host tool, and what can be said of it from outside.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Outcome;
use crate::{
    engine::fault::{Fault, Result},
    protocol::{Answer, CallOrigin, CallState, Json, Timestamp, limits},
};

/// How long an HTTP tool has to give its answer or its 202.
pub(crate) const HTTP_TOOL_LIMIT: Duration = Duration::from_secs(100);

/// A call's place in its run, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CallNumber(pub u32);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredCall {
    pub number: CallNumber,
    /// Its `Idempotency-Key`.
    pub key: Option<String>,
    pub name: String,
    pub args: Json,
    pub state: CallState,
    pub origin: Option<CallOrigin>,
    pub created_at: Timestamp,
    pub outcome: Option<Outcome>,
}

/// What came of executing a call.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Execution {
    Answered(Outcome),
    /// An HTTP tool said that the app will answer through the calls route.
    Deferred,
    Undelivered(String),
}

impl Execution {
    /// What an HTTP tool's status means. `None` if the answer is in the body.
    pub fn of_status(status: u16) -> Option<Self> {
        match status {
            200 => None,
            202 => Some(Self::Deferred),
            _ => Some(Self::Undelivered(format!("it answered HTTP {status}"))),
        }
    }
}

/// What the app says about a call.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Decision {
    Approve,
    Deny(Option<String>),
    Answer(Outcome),
}

impl TryFrom<Answer> for Decision {
    type Error = Fault;

    fn try_from(answer: Answer) -> Result<Self> {
        let Answer {
            approve,
            reason,
            result,
            content,
            structured_content,
            is_error,
            meta: _,
            error,
        } = answer;
        let content = Outcome::of_blocks(content, structured_content);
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
            (None, None, None, Some(content), None) => content,
            (None, None, None, None, Some(error)) => Outcome::of_error(&error),
            _ => {
                return Err(Fault::invalid(
                    "give exactly one of `approve` (with an optional `reason`), `result`, `content` and `error`",
                ));
            }
        };
        outcome
            .checked()?
            .failed_if(is_error == Some(true))
            .checked()
            .map(Self::Answer)
    }
}
