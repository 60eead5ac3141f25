//! One connection to the coordinator: the link's WebSocket, or plain HTTP in its place.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use reqwest::{Method, RequestBuilder, StatusCode, Upgraded};
use runwarden::protocol::{
    Ack, Exit, INSTANCE_HEADER, LINK_PROTOCOL, LinkReply, LinkRequest, PING,
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, handshake::client::generate_key, protocol::Role},
};

use crate::{
    client::{self, ApiError, Client},
    sync::Task,
};

const UPGRADE_TIMEOUT: Duration = Duration::from_secs(10);

/// The agent's routes of one run, as one instance uses them.
#[derive(Clone)]
pub struct Endpoint {
    pub client: Client,
    pub instance: String,
}

impl Endpoint {
    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.client
            .request(method, &[route])
            .header(INSTANCE_HEADER, &self.instance)
    }

    fn heartbeat(&self) -> RequestBuilder {
        self.request(Method::POST, "heartbeat")
            .header("content-length", 0)
    }

    /// Sends a heartbeat apart from any channel, and ignores the reply.
    pub fn beat_aside(&self) -> Task<()> {
        let request = self.heartbeat();
        crate::sync::spawn(async { _ = client::fetch::<Ack>(request).await })
    }
}

/// Each but `Ping` gets one [`Incoming::Reply`], in order.
pub enum Request {
    Append { offset: u64, events: Vec<u8> },
    Heartbeat,
    Ping,
    Exit(Exit),
}

pub enum Incoming {
    Reply(Result<Ack, ApiError>),
    /// The run's state, unasked.
    State(Ack),
    /// A sign of life, and no more.
    Pong,
}

pub struct Channel {
    pub is_socket: bool,
    requests: UnboundedSender<Request>,
    incoming: UnboundedReceiver<Incoming>,
    _task: Task<()>,
}

impl Channel {
    /// `None` unless the coordinator's first frame arrives. HTTP will tell why.
    pub async fn socket(endpoint: &Endpoint) -> Option<(Self, Ack)> {
        let connect = async {
            let upgrade = endpoint
                .request(Method::GET, "link")
                .header("connection", "Upgrade")
                .header("upgrade", "websocket")
                .header("sec-websocket-version", "13")
                .header("sec-websocket-key", generate_key())
                .header("sec-websocket-protocol", LINK_PROTOCOL);
            let stream = upgrade.send().await.ok()?.upgrade().await.ok()?;
            let socket = WebSocketStream::from_raw_socket(stream, Role::Client, None).await;
            let mut channel = Self::start(true, |requests, incoming| {
                carry_frames(socket, requests, incoming)
            });
            match channel.receive().await? {
                Incoming::State(state) => Some((channel, state)),
                _ => None,
            }
        };
        tokio::time::timeout(UPGRADE_TIMEOUT, connect).await.ok()?
    }

    pub fn http(endpoint: &Endpoint) -> Self {
        Self::start(false, |requests, incoming| {
            carry_posts(endpoint.clone(), requests, incoming)
        })
    }

    fn start<F: Future<Output = ()> + Send + 'static>(
        is_socket: bool,
        carry: impl FnOnce(UnboundedReceiver<Request>, UnboundedSender<Incoming>) -> F,
    ) -> Self {
        let (requests, outbox) = unbounded_channel();
        let (inbox, incoming) = unbounded_channel();
        Self {
            is_socket,
            requests,
            incoming,
            _task: crate::sync::spawn(carry(outbox, inbox)),
        }
    }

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
    let (head, events) = match request {
        Request::Ping => return Some(Message::text(PING)),
        Request::Append { offset, events } => (
            LinkRequest::Append {
                offset: Some(offset),
            },
            events,
        ),
        Request::Heartbeat => (LinkRequest::Heartbeat, Vec::new()),
        Request::Exit(exit) => (LinkRequest::Exit(exit), Vec::new()),
    };
    let mut text = serde_json::to_string(&head).ok()?;
    if !events.is_empty() {
        text.push('\n');
        text.push_str(&output_text(events));
    }
    Some(Message::text(text))
}

/// Only a spool that was damaged on disk holds anything but UTF-8.
fn output_text(events: Vec<u8>) -> String {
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
        // `pong`, or a frame of a later release.
        _ => Incoming::Pong,
    }
}

async fn carry_posts(
    endpoint: Endpoint,
    mut requests: UnboundedReceiver<Request>,
    incoming: UnboundedSender<Incoming>,
) {
    while let Some(request) = requests.recv().await {
        let post = |route| endpoint.request(Method::POST, route);
        let request = match request {
            Request::Append { offset, events } => post("events")
                .query(&[("offset", offset)])
                .header("content-type", "application/x-ndjson")
                .body(events),
            Request::Heartbeat | Request::Ping => endpoint.heartbeat(),
            Request::Exit(exit) => post("exit").json(&exit),
        };
        let _ = incoming.send(Incoming::Reply(client::fetch(request).await));
    }
}
