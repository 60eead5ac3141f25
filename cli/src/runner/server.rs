//! The runner's HTTP endpoint, which checks each launch and answers it.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
};
use runwarden::protocol::{Launch, SigningSecret};
use serde_json::json;
use tokio::{net::TcpListener, time::timeout};
use tracing::debug;

use super::supervisors::{Admission, Runner};
use crate::{client, terminal::say};

/// How far a launch's timestamp may be from this machine's clock, as Standard Webhooks suggests.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(5 * 60);
/// A launch holds the request that created the run, and its tools once more in another form.
const LAUNCH_BYTES: usize = 3 * runwarden::protocol::limits::BODY_BYTES;
const READ_TIMEOUT: Duration = Duration::from_secs(60);

struct Server {
    /// Any of them may sign a launch, so that the secret can be rotated.
    secrets: Vec<SigningSecret>,
    runner: Arc<Runner>,
}

pub async fn serve(
    listener: TcpListener,
    secrets: Vec<SigningSecret>,
    runner: Arc<Runner>,
) -> std::io::Result<()> {
    let server = Arc::new(Server { secrets, runner });
    axum::serve(listener, Router::new().fallback(handle).with_state(server)).await
}

async fn handle(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    match (head.method, head.uri.path()) {
        (Method::GET | Method::HEAD, "/health") => reply(StatusCode::OK, &json!({"ok": true})),
        (Method::POST, _) => match server.launch(&head.headers, body).await {
            Ok(run_id) => reply(StatusCode::ACCEPTED, &json!({"runId": run_id})),
            Err(refusal) => {
                debug!("refused a launch: {}", refusal.why);
                refusal.into_response()
            }
        },
        _ => Rejection::new(
            StatusCode::NOT_FOUND,
            "not_found",
            "a runner takes POSTs, and GET /health",
        )
        .into_response(),
    }
}

impl Server {
    async fn launch(
        &self,
        headers: &HeaderMap,
        body: axum::body::Body,
    ) -> Result<String, Rejection> {
        let invalid = |why: String| Rejection::new(StatusCode::BAD_REQUEST, "invalid_request", why);
        let busy =
            |why: String| Rejection::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", why);
        let [id, timestamp, signature] = signed_headers(headers, SystemTime::now())?;
        let body = timeout(READ_TIMEOUT, axum::body::to_bytes(body, LAUNCH_BYTES)).await;
        let body = body.map_err(|_| busy("the launch took too long to arrive".to_owned()))?;
        let body = body.map_err(|error| {
            Rejection::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "too_large",
                error.to_string(),
            )
        })?;
        if !self
            .secrets
            .iter()
            .any(|secret| secret.verify(id, timestamp, &body, signature))
        {
            return Err(Rejection::unauthorized(
                "the signature does not match this runner's RUNNER_SECRET",
            ));
        }
        let body = String::from_utf8(body.into()).map_err(|error| invalid(error.to_string()))?;
        let launch: Launch = serde_json::from_str(&body)
            .map_err(|error| invalid(format!("not a launch: {error}")))?;
        for url in [&launch.agent_url, &launch.bridge_url] {
            client::parse_url(url).map_err(|error| invalid(error.to_string()))?;
        }
        match self.runner.admit(&launch, body) {
            Ok(Admission::Started(handover)) => _ = handover.await,
            Ok(Admission::Repeat) => {}
            Ok(Admission::Refused(why)) => return Err(busy(why)),
            Err(error) => {
                say(format_args!(
                    "cannot start run {}: {error:#}",
                    launch.run_id
                ));
                return Err(busy(format!("{error:#}")));
            }
        }
        Ok(launch.run_id.to_string())
    }
}

/// The id, timestamp and signature of a request whose timestamp is recent.
fn signed_headers(headers: &HeaderMap, now: SystemTime) -> Result<[&str; 3], Rejection> {
    let get = |name: &str| {
        let value = headers.get(name).and_then(|value| value.to_str().ok());
        value.ok_or_else(|| Rejection::unauthorized(format!("the header {name} is missing")))
    };
    let found @ [_, timestamp, _] = [
        get("webhook-id")?,
        get("webhook-timestamp")?,
        get("webhook-signature")?,
    ];
    let now = now
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs();
    match timestamp.parse::<u64>() {
        Ok(sent) if sent.abs_diff(now) <= CLOCK_TOLERANCE.as_secs() => Ok(found),
        _ => Err(Rejection::unauthorized(
            "webhook-timestamp is more than 5 minutes from this runner's clock",
        )),
    }
}

struct Rejection {
    status: StatusCode,
    code: &'static str,
    why: String,
}

impl Rejection {
    fn new(status: StatusCode, code: &'static str, why: impl Into<String>) -> Self {
        Self {
            status,
            code,
            why: why.into(),
        }
    }

    fn unauthorized(why: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", why)
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let retry =
            (self.status == StatusCode::SERVICE_UNAVAILABLE).then_some([("retry-after", "2")]);
        (
            retry,
            reply(self.status, &json!({"error": self.why, "code": self.code})),
        )
            .into_response()
    }
}

fn reply(status: StatusCode, body: &serde_json::Value) -> Response {
    (
        status,
        [("content-type", "application/json")],
        body.to_string(),
    )
        .into_response()
}
