//! One attempt to post a message to the coordinator's bridge.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use futures_util::StreamExt;
use reqwest::{Method, StatusCode, header::HeaderMap};
use runwarden::protocol::{Parked, scan::Node};
use tokio::time::timeout;

use super::{machine::Attempt, rpc::Reply};
use crate::client::{ApiError, Client, sse};

/// The bridge sends something every 10 s during a call, so a shorter limit would cut healthy calls.
const SHORTEST_SILENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Upstream {
    bridge: Client,
    /// How long the bridge may send nothing before the attempt is given up.
    silence: Duration,
}

impl Upstream {
    pub fn new(bridge: Client, inactivity: Duration) -> Self {
        Self {
            bridge,
            silence: inactivity.max(SHORTEST_SILENCE),
        }
    }

    pub async fn post(&self, headers: HeaderMap, message: Bytes) -> Attempt {
        let attempt = self.try_post(headers, message).await;
        attempt.unwrap_or_else(Attempt::Failed)
    }

    async fn try_post(&self, headers: HeaderMap, message: Bytes) -> Result<Attempt, ApiError> {
        let silent = |_| ApiError::Unreachable("the bridge does not answer".to_owned());
        let request = self
            .bridge
            .request(Method::POST, &[])
            .headers(headers)
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .body(message);
        let mut response = timeout(self.silence, request.send())
            .await
            .map_err(silent)??;
        let status = response.status();

        if status == StatusCode::OK && sse::is_stream(&response) {
            let mut messages = pin!(sse::messages(response, self.silence));
            while let Some(Ok(body)) = messages.next().await {
                if is_answer(status, &body) {
                    return Ok(Attempt::Answered(Reply { status, body }));
                }
            }
            return Ok(Attempt::StreamCut);
        }

        let mut bytes = Vec::new();
        while let Some(chunk) = timeout(self.silence, response.chunk())
            .await
            .map_err(silent)??
        {
            bytes.extend_from_slice(&chunk);
        }
        let body = String::from_utf8_lossy(&bytes).into_owned();
        if is_answer(status, &body) {
            Ok(Attempt::Answered(Reply { status, body }))
        } else if status == StatusCode::ACCEPTED && body.is_empty() {
            Ok(Attempt::Accepted)
        } else if status == StatusCode::ACCEPTED
            && let Ok(Parked { wakeups, .. }) = serde_json::from_str(&body)
        {
            Ok(Attempt::Parked { wakeups })
        } else {
            Err(ApiError::from_reply(response.url(), status, &bytes))
        }
    }
}

/// Whether this is a JSON-RPC response, with a status that the bridge gives to one. A gateway that
/// speaks MCP writes its own refusals as JSON-RPC too, but with other statuses or without the id.
fn is_answer(status: StatusCode, body: &str) -> bool {
    let Some([version, method, id]) = Node::pick_from(body, ["jsonrpc", "method", "id"]) else {
        return false;
    };
    let fits = match status {
        StatusCode::OK | StatusCode::BAD_REQUEST => true,
        // From revision 2026-07-28 on, this is the status of an unknown method.
        StatusCode::NOT_FOUND => !id.is_null(),
        _ => false,
    };
    fits && version.is_string() && method.is_null()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bridges_responses_are_answers() {
        for (status, body, expected) in [
            (200, r#"{"jsonrpc":"2.0","id":1,"result":{}}"#, true),
            (400, r#"{"jsonrpc":"2.0","id":null,"error":{}}"#, true),
            (404, r#"{"jsonrpc":"2.0","id":1,"error":{}}"#, true),
            (404, r#"{"jsonrpc":"2.0","id":null,"error":{}}"#, false),
            (403, r#"{"jsonrpc":"2.0","id":1,"error":{}}"#, false),
            (
                200,
                r#"{"jsonrpc":"2.0","method":"notifications/progress"}"#,
                false,
            ),
            (200, r#"{"ok":true}"#, false),
            (200, "<h1>Sign in</h1>", false),
        ] {
            let status = StatusCode::from_u16(status).unwrap();
            assert_eq!(is_answer(status, body), expected, "{status} {body}");
        }
    }
}
