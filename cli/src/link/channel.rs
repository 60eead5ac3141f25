//! One connection to the coordinator: the link's WebSocket, or plain HTTP in its place.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use reqwest::{Method, RequestBuilder, StatusCode, Upgraded};
use runwarden::protocol::{
    Ack, CAN_HEADER, INSTANCE_HEADER, LINK_PROTOCOL, LinkReply, LinkRequest, PACE_HEADER, PING,
    WRITTEN_HEADER,
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, handshake::client::generate_key, protocol::Role},
};

use super::wire::{Incoming, Request};
use crate::{
    client::{self, ApiError, Client},
    sync::{self, Task},
};

const UPGRADE_TIMEOUT: Duration = Duration::from_secs(10);

/// The agent's routes of one run, as one supervisor uses them.
#[derive(Clone)]
pub struct Endpoint {
    pub client: Client,
    pub instance: String,
    /// What the agent can do, such as `CAN_MESSAGE`. The coordinator sends it nothing else.
    pub can: Vec<&'static str>,
}

impl Endpoint {
    /// Every request declares `can`, since any of them may be the one that claims the run.
    pub fn request(&self, method: Method, route: &[&str]) -> RequestBuilder {
        let request = self.client.request(method, route);
        let request = request.header(INSTANCE_HEADER, &self.instance);
        if self.can.is_empty() {
            return request;
        }
        request.header(CAN_HEADER, self.can.join(", "))
    }

    pub(super) fn heartbeat(&self, written: u64) -> RequestBuilder {
        self.request(Method::POST, &["heartbeat"])
            .header(WRITTEN_HEADER, written)
            .header("content-length", 0)
    }
}

/// Dropping it closes the connection.
pub struct Channel {
    requests: UnboundedSender<Request>,
    incoming: UnboundedReceiver<Incoming>,
    _task: Task<()>,
}

impl Channel {
    /// Opens a WebSocket, and waits for the `state` frame that the coordinator sends first. A
    /// failure has no details: the HTTP request that follows it finds out what is wrong.
    pub async fn socket(endpoint: &Endpoint, written: u64) -> Option<(Self, Ack)> {
        let connect = async {
            let upgrade = endpoint
                .request(Method::GET, &["link"])
                .header(WRITTEN_HEADER, written)
                .header(PACE_HEADER, "watched")
                .header("connection", "Upgrade")
                .header("upgrade", "websocket")
                .header("sec-websocket-version", "13")
                .header("sec-websocket-key", generate_key())
                .header("sec-websocket-protocol", LINK_PROTOCOL);
            let stream = upgrade.send().await.ok()?.upgrade().await.ok()?;
            let socket = WebSocketStream::from_raw_socket(stream, Role::Client, None).await;
            let mut channel =
                Self::start(|requests, incoming| carry_frames(socket, requests, incoming));
            match channel.receive().await? {
                Incoming::State(state) => Some((channel, state)),
                _ => None,
            }
        };
        tokio::time::timeout(UPGRADE_TIMEOUT, connect).await.ok()?
    }

    pub fn http(endpoint: &Endpoint) -> Self {
        Self::start(|requests, incoming| carry_posts(endpoint.clone(), requests, incoming))
    }

    fn start<F: Future<Output = ()> + Send + 'static>(
        carry: impl FnOnce(UnboundedReceiver<Request>, UnboundedSender<Incoming>) -> F,
    ) -> Self {
        let (requests, outbox) = unbounded_channel();
        let (inbox, incoming) = unbounded_channel();
        Self {
            requests,
            incoming,
            _task: sync::spawn(carry(outbox, inbox)),
        }
    }

    /// If the connection has gone, the request is lost and [`Self::receive`] reports that.
    pub fn send(&self, request: Request) {
        let _ = self.requests.send(request);
    }

    /// `None` once the connection has gone.
    pub async fn receive(&mut self) -> Option<Incoming> {
        self.incoming.recv().await
    }
}

async fn carry_frames(
    socket: WebSocketStream<Upgraded>,
    mut requests: UnboundedReceiver<Request>,
    incoming: UnboundedSender<Incoming>,
) {
    let (mut writer, mut reader) = socket.split();
    let write = async {
        loop {
            writer.send(frame(requests.recv().await?)?).await.ok()?;
        }
    };
    let read = async {
        loop {
            match reader.next().await?.ok()? {
                Message::Text(text) => incoming.send(interpret(&text)).ok()?,
                Message::Close(_) => return None,
                _ => {}
            }
        }
    };
    let _: Option<()> = tokio::select! { end = write => end, end = read => end };
}

fn frame(request: Request) -> Option<Message> {
    let head = |request| serde_json::to_string::<LinkRequest>(&request).ok();
    Some(match request {
        Request::Ping => Message::text(PING),
        Request::Heartbeat { .. } => Message::text(head(LinkRequest::Heartbeat)?),
        Request::Exit(exit) => Message::text(head(LinkRequest::Exit(exit))?),
        Request::Append { offset, events } => {
            let offset = Some(offset);
            // The Worker copies a binary frame into wasm in one go, but text a character at a time.
            Message::binary(head(LinkRequest::Append { offset })? + "\n" + &into_text(events))
        }
    })
}

/// Events are UTF-8 unless the spool was damaged on disk.
fn into_text(events: Vec<u8>) -> String {
    String::from_utf8(events)
        .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned())
}

fn interpret(frame: &str) -> Incoming {
    match serde_json::from_str(frame) {
        Ok(LinkReply::Ack(ack)) => Incoming::Reply(Ok(ack)),
        Ok(LinkReply::State(ack)) => Incoming::State(ack),
        Ok(LinkReply::Error { status, reply }) => {
            let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
            Incoming::Reply(Err(ApiError::Refused { status, reply }))
        }
        // This is `pong`, or a frame that a later release has added.
        _ => Incoming::Pong,
    }
}

async fn carry_posts(
    endpoint: Endpoint,
    mut requests: UnboundedReceiver<Request>,
    incoming: UnboundedSender<Incoming>,
) {
    while let Some(request) = requests.recv().await {
        let post = |route| endpoint.request(Method::POST, &[route]);
        let request = match request {
            Request::Append { offset, events } => post("events")
                .query(&[("offset", offset)])
                .header("content-type", "application/x-ndjson")
                .body(events),
            Request::Heartbeat { written } => endpoint.heartbeat(written),
            Request::Exit(exit) => post("exit").json(&exit),
            // HTTP has no pings, and a ping expects no reply.
            Request::Ping => continue,
        };
        let _ = incoming.send(Incoming::Reply(client::fetch(request).await));
    }
}
