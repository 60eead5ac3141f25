//! The JSON-RPC messages that go back to one request's caller.

use super::{
    Action, INTERNAL_ERROR, INVALID_PARAMS,
    messages::{
        Body, JSON_RPC, Progress, ProgressNotification, Response, RpcError, STATELESS_KEYS,
        Success, VersionMismatch,
    },
};
use crate::{
    engine::{
        bridge::{Outcome, outcome::text_blocks},
        fault::Fault,
        json,
    },
    protocol::{ErrorCode, Json},
};

/// What a request's replies need.
#[derive(Clone, Debug, Default)]
pub(crate) struct Caller {
    /// The request's JSON-RPC id.
    pub id: Json,
    pub(super) is_stateless: bool,
    /// The tool has an `outputSchema`, so clients refuse a result without `structuredContent`.
    pub(super) wants_structure: bool,
    pub(super) progress_token: Option<Json>,
}

impl Caller {
    /// Only in the stateless revision does hanging up cancel a call, and never one that has an
    /// `Idempotency-Key`, since that can be rejoined.
    pub fn cancels_by_leaving(&self, has_key: bool) -> bool {
        self.is_stateless && !has_key
    }

    /// The reply that carries a call's answer.
    pub fn answer(&self, outcome: &Outcome) -> String {
        let (content, structured) = match outcome {
            Outcome::Result(result) => {
                // Before the stateless revision, `structuredContent` can only be an object.
                let fits = self.is_stateless || result.as_str().starts_with('{');
                let structured = Some(result).filter(|_| self.wants_structure && fits);
                (text_blocks(&json::plain(result.as_str())), structured)
            }
            Outcome::Content(content) => (content.clone(), None),
            Outcome::Structured {
                content,
                structured,
            } => (content.clone(), Some(structured)),
            Outcome::Error(error) => (text_blocks(error), None),
        };
        self.result(Body::Answer {
            content,
            structured_content: structured,
            is_error: outcome.error().is_some(),
        })
    }

    /// The reply to a call that could not be made.
    pub fn fault(&self, fault: &Fault) -> String {
        match fault.code {
            ErrorCode::Closed => self.answer(&Outcome::Error(fault.message.clone())),
            _ if fault.status() >= 500 => self.error(INTERNAL_ERROR, &fault.message, None),
            _ => self.error(INVALID_PARAMS, &fault.message, None),
        }
    }

    /// The `count`th progress notification, if the request asked for them.
    pub fn progress(&self, count: u32) -> Option<String> {
        let params = Progress {
            progress_token: self.progress_token.as_ref()?,
            progress: count,
        };
        Some(json::to_string(&ProgressNotification {
            jsonrpc: JSON_RPC,
            params,
        }))
    }

    pub(super) fn result(&self, body: Body<'_>) -> String {
        let stateless = self.is_stateless.then_some(STATELESS_KEYS);
        self.respond(Some(Success { body, stateless }), None)
    }

    pub(super) fn refuse(&self, status: u16, code: i32, message: &str) -> Action {
        Action::Reply(status, self.error(code, message, None))
    }

    pub(super) fn error(
        &self,
        code: i32,
        message: &str,
        data: Option<VersionMismatch<'_>>,
    ) -> String {
        self.respond(
            None,
            Some(RpcError {
                code,
                message,
                data,
            }),
        )
    }

    fn respond(&self, result: Option<Success<'_>>, error: Option<RpcError<'_>>) -> String {
        json::to_string(&Response {
            jsonrpc: JSON_RPC,
            id: &self.id,
            result,
            error,
        })
    }
}
