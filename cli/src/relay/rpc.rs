//! The JSON-RPC messages that the relay writes itself.

use reqwest::StatusCode;
use runwarden::protocol::scan::Node;
use serde::Serialize;

pub const INVALID_REQUEST: i32 = -32600;
/// Also for a relay that is full: MCP retired JSON-RPC's range for a server's own errors.
pub const INTERNAL_ERROR: i32 = -32603;
/// The Language Server Protocol's code for a cancelled request. MCP has none.
pub const CANCELLED: i32 = -32800;
pub const CANCEL_METHOD: &str = "notifications/cancelled";

/// One JSON-RPC message, or nothing, with its HTTP status.
#[derive(Debug, PartialEq)]
pub struct Reply {
    pub status: StatusCode,
    pub body: String,
}

impl Reply {
    pub fn error(status: StatusCode, id: Node<'_>, code: i32, message: &str) -> Self {
        #[derive(Serialize)]
        struct Failure<'a> {
            id: Node<'a>,
            error: Error<'a>,
        }
        #[derive(Serialize)]
        struct Error<'a> {
            code: i32,
            message: &'a str,
        }
        let error = Error { code, message };
        let body = write(Failure { id, error });
        Self { status, body }
    }

    pub fn empty_result(id: Node<'_>) -> Self {
        #[derive(Serialize)]
        struct Success<'a> {
            id: Node<'a>,
            result: serde_json::Value,
        }
        let result = serde_json::json!({});
        Self {
            status: StatusCode::OK,
            body: write(Success { id, result }),
        }
    }

    /// The reply to a notification.
    pub fn accepted() -> Self {
        Self {
            status: StatusCode::ACCEPTED,
            body: String::new(),
        }
    }

    /// The reply to a batch whose messages got these replies.
    pub fn batch(replies: &[Self]) -> Self {
        let answers = replies.iter().filter_map(|reply| Node::parse(&reply.body));
        let answers: Vec<_> = answers.collect();
        if answers.is_empty() {
            return Self::accepted();
        }
        Self {
            status: StatusCode::OK,
            body: to_string(&answers),
        }
    }
}

pub fn cancellation(request_id: Node<'_>) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Params<'a> {
        request_id: Node<'a>,
    }
    notification(CANCEL_METHOD, Params { request_id })
}

pub fn progress(progress_token: Node<'_>, progress: u64) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Params<'a> {
        progress_token: Node<'a>,
        progress: u64,
    }
    let params = Params {
        progress_token,
        progress,
    };
    notification("notifications/progress", params)
}

fn notification(method: &str, params: impl Serialize) -> String {
    #[derive(Serialize)]
    struct Notification<'a, P> {
        method: &'a str,
        params: P,
    }
    write(Notification { method, params })
}

/// These are structs, since `json!` would round an id that is a very large number.
fn write(members: impl Serialize) -> String {
    #[derive(Serialize)]
    struct Message<T> {
        jsonrpc: &'static str,
        #[serde(flatten)]
        members: T,
    }
    let jsonrpc = "2.0";
    to_string(&Message { jsonrpc, members })
}

fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("structs of valid JSON can be written")
}
