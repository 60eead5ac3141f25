//! What tails and links have in common: hibernating WebSockets that remember their role.

use serde::{Deserialize, Serialize};
use wasm_bindgen::JsCast;
use worker::{Response, ResponseBuilder, WebSocketPair, js_sys::Array};

use super::Object;
use crate::{
    cloudflare::js::{Socket, WebSocketRequestResponsePair},
    engine::{fault::Result, json},
    protocol::{ErrorCode, PING, PONG, RunId, Seq},
};

pub const NORMAL: u16 = 1000;
pub const TRY_AGAIN: u16 = 1013;

/// Kept with the socket, where it survives hibernation.
#[derive(Serialize, Deserialize)]
pub enum Role {
    Link(Link),
    Tail(Tail),
}

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub run: RunId,
    pub instance: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tail {
    pub run: RunId,
    pub after: Seq,
    pub late: bool,
    /// The weight of the log at which this socket will have been sent all that it may be.
    pub allowance: u64,
}

impl Role {
    pub fn of(socket: &Socket) -> Option<Self> {
        serde_json::from_str(&socket.attachment().ok()??).ok()
    }
}

pub fn link_tag(id: &RunId) -> String {
    format!("link {id}")
}

pub fn tail_tag(id: &RunId) -> String {
    format!("tail {id}")
}

impl Object {
    /// The object's end of a new socket, and the reply that hands the client the other.
    ///
    /// Only one with a tag hibernates. One that will be closed at once is better without: workerd
    /// keeps a hibernating socket's connection for seconds after its close, and clients wait.
    pub(super) fn accept(&self, tag: Option<&str>) -> Result<(Socket, Response)> {
        let pair = WebSocketPair::new()
            .map_err(|_| ErrorCode::Unavailable.because("no WebSocket could be made"))?;
        let socket: Socket = pair.server.as_ref().clone().unchecked_into();
        if let Some(tag) = tag {
            self.state
                .set_auto_response(&WebSocketRequestResponsePair::new(PING, PONG));
            self.state.accept(&socket, &Array::of1(&tag.into()))?;
        } else {
            socket.accept()?;
        }
        Ok((
            socket,
            ResponseBuilder::new()
                .with_status(101)
                .with_websocket(pair.client)
                .empty(),
        ))
    }

    pub(super) fn open_sockets(&self, tag: &str) -> Vec<Socket> {
        let mut sockets = self.state.sockets(tag);
        sockets.retain(Socket::is_open);
        sockets
    }
}

pub fn assign(socket: &Socket, role: &Role) -> Result<()> {
    Ok(socket.attach(&json::to_string(role))?)
}
