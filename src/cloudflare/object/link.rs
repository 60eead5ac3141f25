//! The agent's link: appends, heartbeats and its exit over one WebSocket.

use std::rc::Rc;

use worker::Response;

use super::{
    Object,
    sockets::{Link, NORMAL, Role, assign, link_tag},
};
use crate::{
    cloudflare::{
        http::{Request, with_headers},
        js::Socket,
    },
    engine::{
        fault::{Fault, Result},
        json,
        run::Run,
        thread,
    },
    protocol::{Ack, ErrorCode, LINK_PROTOCOL, LinkReply, LinkRequest, RunId, Timestamp, limits},
};

const REPLACED: u16 = 4000;
const LONGEST_HEAD: usize = 1 << 20;

impl Object {
    pub(super) fn open_link(
        self: &Rc<Self>,
        request: &Request,
        id: &RunId,
        instance: Option<String>,
    ) -> Result<Response> {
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
        let ack = self.acknowledge(id, &|run, step| {
            run.handle_written(instance.as_deref(), written);
            run.handle_link_open(instance.as_deref(), step)
        })?;
        for older in self.open_sockets(&link_tag(id)) {
            let _ = older.close(REPLACED, "a newer link has opened");
        }
        let (socket, response) = self.accept(Some(&link_tag(id)))?;
        assign(
            &socket,
            &Role::Link(Link {
                run: id.clone(),
                instance,
            }),
        )?;
        send(&socket, &LinkReply::State(ack));
        Ok(with_headers(
            response,
            [("sec-websocket-protocol", LINK_PROTOCOL)],
        ))
    }

    pub(super) fn link_frame(self: &Rc<Self>, link: &Link, frame: &[u8]) -> Result<Ack> {
        let (head, batch) = frame.split_at(memchr::memchr(b'\n', frame).unwrap_or(frame.len()));
        let batch = batch.get(1..).unwrap_or_default();
        for (what, bytes, limit) in [
            ("the frame's first line", head, LONGEST_HEAD),
            ("the batch", batch, limits::BODY_BYTES),
        ] {
            if bytes.len() > limit {
                return Err(Fault::too_large(what, limit));
            }
        }
        let instance = link.instance.as_deref();
        match json::request(head)? {
            LinkRequest::Append { offset } => self.append(&link.run, instance, offset, batch),
            LinkRequest::Heartbeat => self.heartbeat(&link.run, instance, 0),
            LinkRequest::Exit(exit) => self.exit(&link.run, instance, &exit),
        }
    }

    pub(super) fn link_closed(self: &Rc<Self>, link: &Link, socket: &Socket) -> Result<()> {
        let is_last = self
            .open_sockets(&link_tag(&link.run))
            .iter()
            .all(|other| other == socket);
        let pinged_at = self.pinged_at(socket);
        self.apply(&link.run, |run, _| {
            pinged_at.into_iter().for_each(|at| run.handle_ping(at));
            if is_last {
                run.handle_link_gone(None);
            }
            Ok(())
        })
    }

    /// Tells the thread of pings that the runtime has answered for it.
    pub(super) fn hear_links(self: &Rc<Self>) -> Result<()> {
        self.update(|thread, now| thread.handle_links(now, &|id| self.link_of(id)))
    }

    /// A closing socket counts, since its close event is still to come.
    pub(super) fn link_of(&self, id: &RunId) -> thread::Link {
        match self.state.sockets(&link_tag(id)).as_slice() {
            [] => thread::Link::Gone,
            sockets => thread::Link::Open {
                pinged_at: sockets
                    .iter()
                    .filter_map(|socket| self.pinged_at(socket))
                    .max(),
            },
        }
    }

    /// `run` is `None` if it has been deleted.
    pub(super) fn push_state(&self, id: &RunId, run: Option<&Run>) {
        for socket in self.open_sockets(&link_tag(id)) {
            match run {
                Some(run) => send(&socket, &LinkReply::State(run.ack(&self.app.config))),
                None => drop(socket.close(NORMAL, "the run was deleted")),
            }
        }
    }

    fn pinged_at(&self, socket: &Socket) -> Option<Timestamp> {
        self.state
            .last_ping(socket)
            .ok()?
            .map(|date| Timestamp(date.get_time() as u64))
    }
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
