//! What tails and links have in common: hibernating WebSockets that remember their role.

use wasm_bindgen::JsCast;
use worker::{Response, ResponseBuilder, WebSocketPair, js_sys::Array};

use super::Object;
use crate::{
    cloudflare::js::{Socket, WebSocketRequestResponsePair},
    engine::{fault::Result, json, store::attachment::Attachment},
    protocol::{ErrorCode, PING, PONG},
};

pub const NORMAL: u16 = 1000;
pub const TRY_AGAIN: u16 = 1013;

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

pub fn attach(socket: &Socket, attachment: &Attachment) -> Result<()> {
    Ok(socket.attach(&json::to_string(attachment))?)
}

pub fn attachment(socket: &Socket) -> Option<Attachment> {
    serde_json::from_str(&socket.attachment().ok()??).ok()
}
