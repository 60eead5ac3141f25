//! The JSON-RPC messages that go back to one request's caller.

use super::{Action, INTERNAL_ERROR, INVALID_PARAMS, SERVER_INFO};
use crate::{
    engine::{
        bridge::{Outcome, outcome::text_blocks},
        fault::Fault,
        json::{self, Object},
    },
    protocol::ErrorCode,
};

/// What a request's replies need.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    /// JSON text.
    pub id: String,
    /// In the stateless revision, closing the reply's stream cancels the call.
    pub is_stateless: bool,
    /// The tool has an `outputSchema`, so clients refuse a result without `structuredContent`.
    pub(super) wants_structure: bool,
    pub(super) progress_token: Option<String>,
}

impl Caller {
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
        self.result(
            Object::new()
                .with("content", &content)
                .with_some("structuredContent", structured)
                .with_some("isError", outcome.error().map(|_| &true)),
        )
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
        let params = Object::new()
            .with_json("progressToken", self.progress_token.as_ref()?)
            .with("progress", &count);
        let message = Object::new()
            .with("jsonrpc", "2.0")
            .with("method", "notifications/progress");
        Some(message.with_json("params", &params.finish()).finish())
    }

    pub(super) fn result(&self, mut result: Object) -> String {
        if self.is_stateless {
            let meta = Object::new().with_json("io.modelcontextprotocol/serverInfo", SERVER_INFO);
            result = result
                .with("resultType", "complete")
                .with_json("_meta", &meta.finish());
        }
        self.envelope("result", result)
    }

    pub(super) fn refuse(&self, status: u16, code: i32, message: &str) -> Action {
        Action::Reply(status, self.error(code, message, None))
    }

    pub(super) fn error(&self, code: i32, message: &str, data: Option<&str>) -> String {
        let error = Object::new().with("code", &code).with("message", message);
        self.envelope(
            "error",
            data.into_iter()
                .fold(error, |error, data| error.with_json("data", data)),
        )
    }

    fn envelope(&self, key: &str, value: Object) -> String {
        Object::new()
            .with("jsonrpc", "2.0")
            .with_json("id", &self.id)
            .with_json(key, &value.finish())
            .finish()
    }
}
