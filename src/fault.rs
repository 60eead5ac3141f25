//! The one error type, and the one place where it becomes an HTTP status.

use crate::protocol::ErrorReply;

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

/// Why a request was refused.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    pub code: Code,
    pub message: String,
    pub offset: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    InvalidRequest,
    InvalidEvent,
    UnknownTool,
    Unauthorized,
    ForbiddenOrigin,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    OffsetGap,
    Claimed,
    Queued,
    Busy,
    IdempotencyConflict,
    Ended,
    NotSettled,
    NotWaiting,
    Closed,
    TooLarge,
    LogLimit,
    ToolFailed,
    UpgradeRequired,
    QueueFull,
    TooManyTails,
    StorageFull,
    NotConfigured,
    Unavailable,
    TooManyCalls,
    SchemaTooNew,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Fault {
        Fault {
            code: self,
            message: message.into(),
            offset: None,
        }
    }

    fn wire(self) -> (u16, &'static str) {
        match self {
            Self::InvalidRequest => (400, "invalid_request"),
            Self::InvalidEvent => (400, "invalid_event"),
            Self::UnknownTool => (400, "unknown_tool"),
            Self::Unauthorized => (401, "unauthorized"),
            Self::ForbiddenOrigin => (403, "forbidden_origin"),
            Self::NotFound => (404, "not_found"),
            Self::MethodNotAllowed => (405, "method_not_allowed"),
            Self::RequestTimeout => (408, "request_timeout"),
            Self::OffsetGap => (409, "offset_gap"),
            Self::Claimed => (409, "claimed"),
            Self::Queued => (409, "queued"),
            Self::Busy => (409, "busy"),
            Self::IdempotencyConflict => (409, "idempotency_conflict"),
            Self::Ended => (409, "ended"),
            Self::NotSettled => (409, "not_settled"),
            Self::NotWaiting => (409, "not_waiting"),
            Self::Closed => (410, "closed"),
            Self::TooLarge => (413, "too_large"),
            Self::LogLimit => (413, "log_limit"),
            Self::ToolFailed => (422, "tool_failed"),
            Self::UpgradeRequired => (426, "upgrade_required"),
            Self::QueueFull => (429, "queue_full"),
            Self::TooManyTails => (429, "too_many_tails"),
            Self::StorageFull => (429, "storage_full"),
            Self::NotConfigured => (503, "not_configured"),
            Self::Unavailable => (503, "unavailable"),
            Self::TooManyCalls => (503, "too_many_calls"),
            Self::SchemaTooNew => (503, "schema_too_new"),
        }
    }
}

impl Fault {
    pub fn invalid(message: impl Into<String>) -> Self {
        Code::InvalidRequest.because(message)
    }

    pub fn too_large(what: &str, limit: usize) -> Self {
        Code::TooLarge.because(format!(
            "{what} is over the limit of {}",
            crate::text::size(limit as u64)
        ))
    }

    pub fn no_run() -> Self {
        Code::NotFound.because("there is no such run")
    }

    /// Storage holds something that this code did not write.
    pub fn unreadable(cause: impl std::fmt::Display) -> Self {
        Code::Unavailable.because(format!("stored data could not be read: {cause}"))
    }

    pub fn status(&self) -> u16 {
        self.code.wire().0
    }

    pub fn reply(&self) -> ErrorReply {
        ErrorReply {
            error: self.message.clone(),
            code: self.code.wire().1.to_owned(),
            offset: self.offset,
        }
    }
}
