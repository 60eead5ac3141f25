//! The events that the coordinator itself writes to a log.

use serde::Serialize;

use super::{CallOrigin, CallState, MessageChange, RunId, Warning};

#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "SCREAMING_SNAKE_CASE",
    rename_all_fields = "camelCase"
)]
pub(crate) enum OwnEvent<'a> {
    /// This and `RunError` end a run whose agent sent no terminal event.
    RunFinished {
        thread_id: &'a str,
        run_id: &'a RunId,
    },
    RunError {
        message: &'a str,
        code: &'a str,
    },
    Custom(Notice<'a>),
}

#[derive(Serialize)]
#[serde(tag = "name", content = "value", rename_all_fields = "camelCase")]
pub(crate) enum Notice<'a> {
    #[serde(rename = "runwarden.warning")]
    Warning(&'a Warning),
    #[serde(rename = "runwarden.call")]
    Call {
        call_id: String,
        name: &'a str,
        state: CallState,
        #[serde(skip_serializing_if = "Option::is_none")]
        origin: Option<CallOrigin>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a str>,
    },
    #[serde(rename = "runwarden.message")]
    Message(&'a MessageChange),
    /// A line of a runner's stream that is not an event.
    #[serde(rename = "runwarden.unparsed")]
    Unparsed { line: &'a str, error: &'a str },
}
