//! An MCP endpoint on loopback that stands in for the bridge and hides its outages from the agent.

mod calls;
mod upstream;

use std::{convert::Infallible, net::Ipv4Addr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode},
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use calls::{Caller, Calls};
use futures_util::{FutureExt, StreamExt, future::join_all, stream};
use runwarden::protocol::limits::BODY_BYTES;
use subtle::ConstantTimeEq;
use tokio::{
    net::TcpListener,
    sync::watch,
    time::{Instant, timeout},
};
use upstream::{KEY_HEADER, Reply, Upstream};

use crate::{client::Client, json::Node, names, sync::Task};

const SESSION_HEADER: &str = "mcp-session-id";
/// An answer that takes longer than this is streamed.
const QUICK: Duration = Duration::from_secs(1);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
const INVALID_REQUEST: i32 = -32600;

pub struct Relay {
    pub url: String,
    pub token: String,
    load: watch::Receiver<calls::Load>,
    _server: Task<()>,
}

struct Shared {
    authorization: String,
    calls: Arc<Calls>,
}

impl Relay {
    pub async fn start(bridge: Client, inactivity: Duration) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
        let listener = listener.context("the MCP relay cannot listen on 127.0.0.1")?;
        let (url, token) = (
            format!("http://{}/mcp", listener.local_addr()?),
            names::id(),
        );
        let calls = Arc::new(Calls::new(Upstream::new(bridge, inactivity)));
        let load = calls.load.subscribe();
        let authorization = format!("Bearer {token}");
        let app = Router::new()
            .route("/mcp", axum::routing::any(handle))
            .with_state(Arc::new(Shared {
                authorization,
                calls,
            }));
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let server = crate::sync::spawn(async { _ = axum::serve(listener, app).await });
        Ok(Self {
            url,
            token,
            load,
            _server: server,
        })
    }

    /// Since when no call has been open. `None` while one is.
    pub fn idle_since(&self) -> Option<Instant> {
        let load = *self.load.borrow();
        (load.open == 0).then_some(load.since)
    }

    /// Waits for a call to open or close.
    pub async fn changed(&mut self) {
        if self.load.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// Gives open calls until `drain` has passed, and says how many remain.
    pub async fn close(mut self, drain: Duration) -> usize {
        let _ = timeout(drain, self.load.wait_for(|load| load.open == 0)).await;
        self.load.borrow().open
    }
}

async fn handle(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let refuse =
        |status, why: &str| whole(Reply::error(status, Node::default(), INVALID_REQUEST, why));
    let (head, body) = request.into_parts();
    let given = head
        .headers
        .get("authorization")
        .map_or(&[][..], HeaderValue::as_bytes);
    if !bool::from(given.ct_eq(shared.authorization.as_bytes())) {
        return refuse(
            StatusCode::UNAUTHORIZED,
            "send RUNWARDEN_MCP_TOKEN as a Bearer token",
        );
    }
    if head.headers.contains_key("origin") {
        return refuse(StatusCode::FORBIDDEN, "the relay serves no browser");
    }
    if head.method != Method::POST {
        return (StatusCode::METHOD_NOT_ALLOWED, [("allow", "POST")]).into_response();
    }
    match axum::body::to_bytes(body, BODY_BYTES).await {
        Ok(body) => {
            relay(
                &shared.calls,
                &head.headers,
                &String::from_utf8_lossy(&body),
            )
            .await
        }
        Err(_) => refuse(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the request is over the limit of 8 MiB",
        ),
    }
}

async fn relay(calls: &Arc<Calls>, headers: &HeaderMap, body: &str) -> Response {
    let root = Node::parse(body).unwrap_or_default();
    let batch = root.items();
    let is_batch = !batch.is_empty();
    let is_passed_on = |name: &str| {
        (name.starts_with("mcp-") && name != SESSION_HEADER) || (name == KEY_HEADER && !is_batch)
    };
    let passed_on = headers
        .iter()
        .filter(|(name, _)| is_passed_on(name.as_str()));
    let caller = Caller {
        session: headers.get(SESSION_HEADER).cloned(),
        headers: passed_on
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect(),
    };
    // Each call of a batch needs a key of its own. What is not JSON is for the bridge to refuse.
    let messages = if is_batch {
        batch.into_iter().map(Node::raw).collect()
    } else {
        vec![body]
    };
    let replies = join_all(
        messages
            .iter()
            .map(|message| calls.submit(&caller, message)),
    );
    let mut reply = replies
        .map(move |replies| gather(replies.into_iter().flatten(), is_batch))
        .boxed();

    let accept = headers.get("accept").and_then(|value| value.to_str().ok());
    let mut response = match timeout(QUICK, &mut reply).await {
        Ok(reply) => whole(reply),
        Err(_) if accept.is_some_and(|accept| accept.contains("text/event-stream")) => streamed(
            reply,
            messages.into_iter().filter_map(progress_token).collect(),
        ),
        Err(_) => whole(reply.await),
    };
    if root.get("method").text() == "initialize" {
        let session = HeaderValue::from_str(&names::id());
        response
            .headers_mut()
            .extend(session.map(|id| (axum::http::HeaderName::from_static(SESSION_HEADER), id)));
    }
    response
}

fn gather(mut replies: impl Iterator<Item = Reply>, is_batch: bool) -> Reply {
    if !is_batch {
        return replies.next().unwrap_or_else(Reply::accepted);
    }
    let bodies: Vec<_> = replies
        .map(|reply| reply.body)
        .filter(|body| !body.is_empty())
        .collect();
    if bodies.is_empty() {
        return Reply::accepted();
    }
    Reply {
        status: StatusCode::OK,
        body: format!("[{}]", bodies.join(",")),
    }
}

fn progress_token(message: &str) -> Option<String> {
    let token = Node::parse(message)?
        .get("params")
        .get("_meta")
        .get("progressToken");
    (!token.is_null()).then(|| token.raw().to_owned())
}

fn whole(reply: Reply) -> Response {
    if reply.body.is_empty() {
        return reply.status.into_response();
    }
    let retry = (reply.status == StatusCode::SERVICE_UNAVAILABLE).then_some([("retry-after", "1")]);
    (
        reply.status,
        [("content-type", "application/json")],
        retry,
        reply.body,
    )
        .into_response()
}

/// Progress is the relay's own, so that it keeps rising while the bridge is away.
fn streamed(
    reply: futures_util::future::BoxFuture<'static, Reply>,
    tokens: Vec<String>,
) -> Response {
    let event = |data: &str| {
        format!(
            "event: message\ndata: {}\n\n",
            data.replace(['\r', '\n'], " ")
        )
    };
    let progress = move |tick: u64| {
        let notify = |token: &String| {
            let params = format!(r#"{{"progressToken":{token},"progress":{tick}}}"#);
            event(&format!(
                r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{params}}}"#
            ))
        };
        tokens.iter().map(notify).collect::<String>() + ": waiting\n\n"
    };
    let first = progress(1);
    let rest = stream::unfold(Some((reply, progress, 2)), move |state| async move {
        let (mut reply, progress, tick) = state?;
        Some(match timeout(PROGRESS_INTERVAL, &mut reply).await {
            Ok(reply) => (event(&reply.body), None),
            Err(_) => (progress(tick), Some((reply, progress, tick + 1))),
        })
    });
    let body = Body::from_stream(stream::iter([first]).chain(rest).map(Ok::<_, Infallible>));
    (
        [
            ("content-type", "text/event-stream"),
            ("cache-control", "no-cache"),
        ],
        body,
    )
        .into_response()
}
