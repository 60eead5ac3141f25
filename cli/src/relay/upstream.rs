//! Sends one MCP message to the bridge until it has its answer.

use std::time::Duration;

use bytes::Bytes;
use reqwest::{Method, Response, StatusCode, header::HeaderMap};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    client::{self, Backoff, Client},
    json::Node,
    sse,
};

pub const KEY_HEADER: &str = "idempotency-key";
/// No bridge stays open for longer after its run.
const LONGEST_OUTAGE: Duration = Duration::from_secs(24 * 3600);
/// The bridge speaks every 10 s during a call.
const LEAST_PATIENCE: Duration = Duration::from_secs(30);
const INTERNAL_ERROR: i32 = -32603;

/// One JSON-RPC message, or nothing, with the status that it came with.
pub struct Reply {
    pub status: StatusCode,
    pub body: String,
}

impl Reply {
    pub fn error(status: StatusCode, id: Node<'_>, code: i32, message: &str) -> Self {
        let error = json!({"code": code, "message": message});
        let body = format!(r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#, id.raw());
        Self { status, body }
    }

    pub fn accepted() -> Self {
        Self {
            status: StatusCode::ACCEPTED,
            body: String::new(),
        }
    }
}

#[derive(Clone)]
pub struct Upstream {
    bridge: Client,
    patience: Duration,
}

impl Upstream {
    pub fn new(bridge: Client, inactivity: Duration) -> Self {
        Self {
            bridge,
            patience: inactivity.max(LEAST_PATIENCE),
        }
    }

    /// `headers` has the key that makes a repeat join the same call.
    pub async fn exchange(&self, headers: &HeaderMap, message: Bytes, id: Node<'_>) -> Reply {
        let (mut backoff, mut last_heard) = (Backoff::default(), Instant::now());
        while last_heard.elapsed() < LONGEST_OUTAGE {
            let request = self
                .bridge
                .request(Method::POST, &[])
                .headers(headers.clone())
                .header("content-type", "application/json")
                .header("accept", "application/json, text/event-stream")
                .body(message.clone());
            if let Ok(Ok(response)) = timeout(self.patience, request.send()).await
                && !client::is_passing(response.status())
            {
                if let Some(reply) = self.read(response, id).await {
                    return reply;
                }
                backoff.reset();
                last_heard = Instant::now();
            }
            sleep(backoff.pause()).await;
        }
        let message = "the coordinator has been out of reach for 24 hours";
        Reply::error(StatusCode::BAD_GATEWAY, id, INTERNAL_ERROR, message)
    }

    /// `None` if the response broke off before its answer.
    async fn read(&self, mut response: Response, id: Node<'_>) -> Option<Reply> {
        let status = response.status();
        let kind = response.headers().get("content-type");
        let is_stream = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let (mut decoder, mut body) = (sse::Decoder::default(), Vec::new());
        while let Some(chunk) = timeout(self.patience, response.chunk()).await.ok()?.ok()? {
            if !is_stream {
                body.extend_from_slice(&chunk);
            } else if let Some(body) = decoder
                .push(&chunk)
                .into_iter()
                .find(|data| is_answer(data))
            {
                return Some(Reply { status, body });
            }
        }
        let body = String::from_utf8_lossy(&body).into_owned();
        if is_answer(&body) || status == StatusCode::ACCEPTED {
            return Some(Reply { status, body });
        }
        // A success with no answer was cut short.
        (!status.is_success()).then(|| {
            let why = Node::parse(&body).unwrap_or_default().get("error").text();
            let message = format!("the bridge answered {status} {why}");
            Reply::error(
                StatusCode::BAD_GATEWAY,
                id,
                INTERNAL_ERROR,
                message.trim_end(),
            )
        })
    }

    /// Cancels the call that has this key.
    pub async fn cancel(&self, key: reqwest::header::HeaderValue, id: Node<'_>) {
        let message = format!(
            r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{}}}}}"#,
            id.raw()
        );
        let mut headers = HeaderMap::new();
        headers.insert(KEY_HEADER, key);
        self.exchange(&headers, message.into(), Node::default())
            .await;
    }
}

fn is_answer(message: &str) -> bool {
    Node::pick_from(message, ["jsonrpc", "method"])
        .is_some_and(|[version, method]| version.is_string() && method.is_null())
}
