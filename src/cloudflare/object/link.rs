//! The agent's link: appends, heartbeats and its exit over one WebSocket.

use std::rc::Rc;

use worker::Response;

use super::{
    Object,
    sockets::{NORMAL, attach, attachment},
};
use crate::{
    cloudflare::{
        http::{Request, with_headers},
        js::{Socket, State},
    },
    engine::{
        fault::{Fault, Result},
        json,
        run::{AgentRequest, Introduction, Run, RunInput},
        store::attachment::{Attachment, LinkAttachment, link_tag},
        thread::{LinkState, Links},
    },
    protocol::{Ack, ErrorCode, LINK_PROTOCOL, LinkReply, PACE_HEADER, RunId, Timestamp},
};

/// The close code of a link that a newer one has replaced.
const REPLACED: u16 = 4000;

impl Links for State {
    /// A closing socket counts as open, since its close event is still to come.
    fn link(&self, id: &RunId) -> LinkState {
        match self.sockets(&link_tag(id)).as_slice() {
            [] => LinkState::Gone,
            sockets => LinkState::Open {
                pinged_at: sockets
                    .iter()
                    .filter_map(|socket| pinged_at(self, socket))
                    .max(),
            },
        }
    }
}

impl Object {
    pub(super) fn open_link(self: &Rc<Self>, request: &Request, id: &RunId) -> Result<Response> {
        let instance = request.instance()?;
        if !request.wants_socket() {
            return Err(ErrorCode::UpgradeRequired.because("the link is a WebSocket"));
        }
        let offered = request.header("sec-websocket-protocol").unwrap_or_default();
        if !offered
            .split(',')
            .any(|protocol| protocol.trim() == LINK_PROTOCOL)
        {
            return Err(Fault::invalid(format!(
                "Sec-WebSocket-Protocol: the link needs the subprotocol {LINK_PROTOCOL}"
            )));
        }
        let written = request.written()?;
        let agent = Introduction {
            instance: instance.as_deref(),
            can: request.abilities(),
        };
        let ack = self.hear_agent(id, agent, AgentRequest::OpenLink { written })?;
        for older in self.open_sockets(&link_tag(id)) {
            let _ = older.close(REPLACED, "a newer link has opened");
        }
        let (socket, response) = self.accept(Some(&link_tag(id)))?;
        let link = LinkAttachment {
            run: id.clone(),
            instance,
            paces: request.header(PACE_HEADER).is_some(),
        };
        let ack = self.with_pace(ack, &link);
        attach(&socket, &Attachment::Link(link))?;
        send(&socket, &LinkReply::State(ack));
        Ok(with_headers(
            response,
            [("sec-websocket-protocol", LINK_PROTOCOL)],
        ))
    }

    pub(super) fn link_frame(self: &Rc<Self>, link: &LinkAttachment, frame: &[u8]) -> Result<Ack> {
        // The agent declared what it can do when it opened the link.
        let agent = Introduction {
            instance: link.instance.as_deref(),
            ..Introduction::default()
        };
        let ack = self.hear_agent(&link.run, agent, AgentRequest::from_frame(frame)?)?;
        Ok(self.with_pace(ack, link))
    }

    pub(super) fn link_closed(self: &Rc<Self>, link: &LinkAttachment, socket: &Socket) {
        let others = self.open_sockets(&link_tag(&link.run));
        let closed = RunInput::LinkClosed {
            pinged_at: pinged_at(&self.state, socket),
            is_last: others.iter().all(|other| other == socket),
        };
        self.notify(&link.run, closed);
    }

    /// `run` is `None` if it has been deleted.
    pub(super) fn push_state(&self, id: &RunId, run: Option<&Run>) {
        for socket in self.open_sockets(&link_tag(id)) {
            match (run, attachment(&socket)) {
                (Some(run), Some(Attachment::Link(link))) => self.send_state(&socket, run, &link),
                (Some(_), _) => {}
                (None, _) => drop(socket.close(NORMAL, "the run was deleted")),
            }
        }
    }

    /// A tail has connected, so an agent that is holding events back must send them. That the last
    /// tail has gone is no such hurry, and its next ack says so.
    pub(super) fn announce_tail(&self, id: &RunId) {
        for socket in self.open_sockets(&link_tag(id)) {
            if let Some(Attachment::Link(link @ LinkAttachment { paces: true, .. })) =
                attachment(&socket)
                && let Ok(run) = self.read(|thread, _| Ok(thread.run(id)?.into_owned()))
            {
                self.send_state(&socket, &run, &link);
            }
        }
    }

    fn send_state(&self, socket: &Socket, run: &Run, link: &LinkAttachment) {
        let ack = self.with_pace(run.ack(&self.app.config), link);
        send(socket, &LinkReply::State(ack));
    }

    fn with_pace(&self, ack: Ack, link: &LinkAttachment) -> Ack {
        Ack {
            unwatched: link.paces && self.is_unwatched(&link.run),
            ..ack
        }
    }
}

fn pinged_at(state: &State, socket: &Socket) -> Option<Timestamp> {
    let date = state.last_ping(socket).ok()??;
    Some(Timestamp(date.get_time() as u64))
}

pub fn reply(socket: &Socket, result: Result<Ack>) {
    let refused = |fault: Fault| LinkReply::Error {
        status: fault.status(),
        reply: fault.reply(),
    };
    send(socket, &result.map_or_else(refused, LinkReply::Ack));
}

fn send(socket: &Socket, frame: &LinkReply) {
    socket.send_text(&json::to_string(frame));
}
