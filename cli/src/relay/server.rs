//! The relay's side towards the agent: MCP's Streamable HTTP.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode},
    response::{IntoResponse, Response},
};
use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, join_all},
    stream,
};
use runwarden::protocol::limits::BODY_BYTES;
use runwarden::protocol::scan::Node;
use subtle::ConstantTimeEq;
use tokio::{
    sync::{mpsc::UnboundedSender, oneshot},
    time::timeout,
};

use super::{
    machine::{Caller, KEY_HEADER},
    rpc::{self, INTERNAL_ERROR, INVALID_REQUEST, Reply},
    task::{Command, Submission},
};
use crate::names;

const SESSION_HEADER: HeaderName = HeaderName::from_static("mcp-session-id");
/// An answer that takes longer than this is streamed, so that the client sees signs of life.
const QUICK: Duration = Duration::from_secs(1);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

struct Server {
    authorization: String,
    commands: UnboundedSender<Command>,
}

pub fn router(token: &str, commands: UnboundedSender<Command>) -> Router {
    let server = Server {
        authorization: format!("Bearer {token}"),
        commands,
    };
    Router::new()
        .route("/mcp", axum::routing::any(handle))
        .with_state(Arc::new(server))
}

async fn handle(State(server): State<Arc<Server>>, request: Request) -> Response {
    let refuse =
        |status, why: &str| whole(Reply::error(status, Node::default(), INVALID_REQUEST, why));
    let (head, body) = request.into_parts();
    let given = head.headers.get("authorization");
    let given = given.map_or(&[][..], HeaderValue::as_bytes);
    if !bool::from(given.ct_eq(server.authorization.as_bytes())) {
        let why = "send RUNWARDEN_MCP_TOKEN as a Bearer token";
        return refuse(StatusCode::UNAUTHORIZED, why);
    }
    if head.headers.contains_key("origin") {
        return refuse(StatusCode::FORBIDDEN, "the relay serves no browser");
    }
    if head.method != Method::POST {
        return (StatusCode::METHOD_NOT_ALLOWED, [("allow", "POST")]).into_response();
    }
    let Ok(body) = axum::body::to_bytes(body, BODY_BYTES).await else {
        let why = "the request is over the limit of 8 MiB";
        return refuse(StatusCode::PAYLOAD_TOO_LARGE, why);
    };
    server
        .relay(&head.headers, &String::from_utf8_lossy(&body))
        .await
}

impl Server {
    async fn relay(&self, headers: &HeaderMap, body: &str) -> Response {
        let root = Node::parse(body).unwrap_or_default();
        // A batch is split, since each of its calls needs a key of its own. A body that is not JSON
        // is passed on whole, for the bridge to refuse.
        let mut messages: Vec<_> = root.items().into_iter().map(Node::raw).collect();
        let is_batch = !messages.is_empty();
        let caller = caller(headers, is_batch);
        let mut reply = if is_batch {
            let submit = |message: &&str| self.submit(caller.clone(), message);
            let replies = join_all(messages.iter().map(submit));
            replies.map(|replies| Reply::batch(&replies)).boxed()
        } else {
            messages.push(body);
            self.submit(caller, body)
        };

        let accept = headers.get("accept").and_then(|value| value.to_str().ok());
        let mut response = match timeout(QUICK, &mut reply).await {
            Ok(reply) => whole(reply),
            Err(_) if accept.is_some_and(|accept| accept.contains("text/event-stream")) => {
                streamed(
                    reply,
                    messages.into_iter().filter_map(progress_token).collect(),
                )
            }
            Err(_) => whole(reply.await),
        };
        // The session's only use is to tell two clients' request ids apart.
        if root.get("method").text() == "initialize"
            && let Ok(session) = HeaderValue::try_from(names::id())
        {
            response.headers_mut().insert(SESSION_HEADER, session);
        }
        response
    }

    /// Hands a message to the relay's loop at once. Dropping the future means hanging up.
    fn submit(&self, caller: Caller, message: &str) -> BoxFuture<'static, Reply> {
        let (answer, reply) = oneshot::channel();
        let _ = self.commands.send(Command::Submit(Submission {
            caller,
            message: message.to_owned(),
            answer,
        }));
        let closed = |_| {
            let status = StatusCode::SERVICE_UNAVAILABLE;
            Reply::error(
                status,
                Node::default(),
                INTERNAL_ERROR,
                "the relay has closed",
            )
        };
        reply.map(move |reply| reply.unwrap_or_else(closed)).boxed()
    }
}

fn caller(headers: &HeaderMap, is_batch: bool) -> Caller {
    let is_passed_on = |name: &HeaderName| {
        let is_mcp = name.as_str().starts_with("mcp-") && name != SESSION_HEADER;
        is_mcp || (name == KEY_HEADER && !is_batch)
    };
    let passed_on = headers.iter().filter(|(name, _)| is_passed_on(name));
    Caller {
        session: headers.get(SESSION_HEADER).cloned(),
        headers: passed_on
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect(),
    }
}

fn progress_token(message: &str) -> Option<String> {
    let params = Node::parse(message)?.get("params");
    let token = params.get("_meta").get("progressToken");
    (!token.is_null()).then(|| token.raw().to_owned())
}

fn whole(reply: Reply) -> Response {
    if reply.body.is_empty() {
        return reply.status.into_response();
    }
    let retry = (reply.status == StatusCode::SERVICE_UNAVAILABLE).then_some([("retry-after", "1")]);
    let json = [("content-type", "application/json")];
    (reply.status, json, retry, reply.body).into_response()
}

/// Sends progress until the reply is ready. The relay counts the progress itself and drops the
/// bridge's, so that it keeps rising during an outage.
fn streamed(reply: BoxFuture<'static, Reply>, tokens: Vec<String>) -> Response {
    let progress = move |count: u64| {
        let tokens = tokens.iter().filter_map(|token| Node::parse(token));
        let events = tokens.map(|token| event(&rpc::progress(token, count)));
        events.collect::<String>() + ": waiting\n\n"
    };
    let first = progress(1);
    let rest = stream::unfold(Some((reply, progress, 2)), move |state| async move {
        let (mut reply, progress, count) = state?;
        Some(match timeout(PROGRESS_INTERVAL, &mut reply).await {
            Ok(reply) => (event(&reply.body), None),
            Err(_) => (progress(count), Some((reply, progress, count + 1))),
        })
    });
    let body = Body::from_stream(stream::iter([first]).chain(rest).map(Ok::<_, Infallible>));
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-cache"),
    ];
    (headers, body).into_response()
}

/// A line break in JSON can only be white space, and here it would end the `data` field.
fn event(json: &str) -> String {
    let data = json.replace(['\r', '\n'], " ");
    format!("event: message\ndata: {data}\n\n")
}
