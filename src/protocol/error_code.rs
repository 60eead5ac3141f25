//! The codes of error replies, each with its HTTP status.

/// Declares the enum and its two lookups from one table, so that they cannot disagree.
macro_rules! error_codes {
    ($($(#[$doc:meta])* $variant:ident = $status:literal $name:literal,)*) => {
        /// Why the coordinator refused a request: the `code` of an [`ErrorReply`](super::ErrorReply).
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum ErrorCode {
            $($(#[$doc])* $variant,)*
        }

        impl ErrorCode {
            /// The HTTP status that comes with this code.
            pub fn status(self) -> u16 {
                match self {
                    $(Self::$variant => $status,)*
                }
            }

            /// The code as it is written in a reply.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(super) fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

error_codes! {
    /// A field, header or query parameter is wrong.
    InvalidRequest = 400 "invalid_request",
    /// A batch holds something that is not an event.
    InvalidEvent = 400 "invalid_event",
    /// The run has no tool of that name.
    UnknownTool = 400 "unknown_tool",
    /// The credential is missing or wrong, or its run was deleted.
    Unauthorized = 401 "unauthorized",
    /// The browser's origin is not allowed.
    ForbiddenOrigin = 403 "forbidden_origin",
    /// There is no such route, run or call.
    NotFound = 404 "not_found",
    /// The route does not take that method.
    MethodNotAllowed = 405 "method_not_allowed",
    /// The body took too long to arrive.
    RequestTimeout = 408 "request_timeout",
    /// Earlier events are missing.
    OffsetGap = 409 "offset_gap",
    /// Another agent has claimed the run.
    Claimed = 409 "claimed",
    /// The run has not left its thread's queue.
    Queued = 409 "queued",
    /// The thread has a live run.
    Busy = 409 "busy",
    /// The key was used for another request.
    IdempotencyConflict = 409 "idempotency_conflict",
    /// The run has ended.
    Ended = 409 "ended",
    /// The run cannot be deleted yet.
    NotSettled = 409 "not_settled",
    /// The call is not waiting for that.
    NotWaiting = 409 "not_waiting",
    /// The run's agent cannot take this message.
    NotSupported = 409 "not_supported",
    /// The checkpoint's parent is not the newest, or a later run has started on the thread.
    StaleCheckpoint = 409 "stale_checkpoint",
    /// The log or the bridge is shut for good.
    Closed = 410 "closed",
    /// Something is over its size limit.
    TooLarge = 413 "too_large",
    /// The run's log is full.
    LogLimit = 413 "log_limit",
    /// The `Range` starts past the end of the file.
    RangeNotSatisfiable = 416 "range_not_satisfiable",
    /// The tool answered with an error.
    ToolFailed = 422 "tool_failed",
    /// The route needs a WebSocket.
    UpgradeRequired = 426 "upgrade_required",
    /// The thread's queue of runs, or the run's queue of messages, is full.
    QueueFull = 429 "queue_full",
    /// The run has as many tails as it may.
    TooManyTails = 429 "too_many_tails",
    /// The thread's storage is full.
    StorageFull = 429 "storage_full",
    /// The deployment lacks a secret or a binding.
    NotConfigured = 503 "not_configured",
    /// Passing trouble: try again.
    Unavailable = 503 "unavailable",
    /// The run has as many unanswered calls as it may.
    TooManyCalls = 503 "too_many_calls",
    /// A newer release wrote this thread's storage.
    SchemaTooNew = 503 "schema_too_new",
}
