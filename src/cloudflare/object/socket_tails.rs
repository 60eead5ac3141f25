//! Carries a run's log to its WebSocket tails.

use std::{borrow::Cow, cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use worker::{Response, wasm_bindgen_futures::spawn_local};

use super::{
    Object,
    sockets::{NORMAL, TRY_AGAIN, attach, attachment},
};
use crate::{
    cloudflare::{
        budget::Share,
        http::Request,
        js::{self, Socket},
        query::{self, LARGEST, Query},
        time::{now, within},
    },
    engine::{
        budget::{Budget, LONGEST_LEASE},
        fault::Result,
        json,
        log::Row,
        run::Run,
        store::attachment::{Attachment, TailAttachment, tail_tag},
        tail::{self, Broadcast, Replay, Replayed},
    },
    protocol::{RunId, Seq, StatusFrame},
};

/// How long a replay counts against the budget when the socket stays open, so that nothing will
/// say that the client has taken it.
const PRESUMED_TAKEN: Duration = Duration::from_secs(5);

type Tails = Rc<[(Socket, TailAttachment)]>;

/// Each run's tails, so that an append need not ask the runtime for them.
#[derive(Default)]
pub struct Cache(RefCell<BTreeMap<RunId, Tails>>);

impl Cache {
    pub fn forget(&self, id: &RunId) {
        self.0.borrow_mut().remove(id);
    }
}

impl Object {
    pub(super) fn tail(
        self: &Rc<Self>,
        request: &Request,
        query: &Query,
        id: &RunId,
    ) -> Result<Response> {
        let last_event = request
            .header("last-event-id")
            .map(|text| query::number("Last-Event-ID", &text, -1..=LARGEST));
        let last_event = last_event.transpose()?.map(Seq);
        let late = query.flag("late")?.unwrap_or(false);
        let after = last_event.unwrap_or(query.last_seq()?);
        let run = &self.read(|thread, _| Ok(thread.run(id)?.into_owned()))?;
        self.check_tail_room(id)?;
        if request.wants_socket() {
            self.socket_tail(&Replay { run, after, late })
        } else {
            self.sse_tail(run, after, late, last_event.is_some())
        }
    }

    /// Whether the run's deltas may be held back, because it has no tail of any kind.
    pub(super) fn is_unwatched(&self, id: &RunId) -> bool {
        let may_be_slowed = |run: Cow<'_, Run>| run.may_be_slowed(&self.app.config);
        self.sse_tails.count(id) == 0
            && self.tails(id).is_empty()
            && self.read(|thread, _| thread.run(id).map(may_be_slowed)) == Ok(true)
    }

    pub(super) fn check_tail_room(&self, id: &RunId) -> Result<()> {
        tail::check_room(self.open_sockets(&tail_tag(id)).len() + self.sse_tails.count(id))
    }

    pub(super) fn broadcast(&self, id: &RunId, rows: &[Row]) {
        let tails = self.tails(id);
        if tails.is_empty() {
            return;
        }
        let dismiss = |(socket, _): &(Socket, TailAttachment)| {
            ask_to_resume(socket);
            self.socket_tails.forget(id);
        };
        let Ok(broadcast) = self.read(|thread, _| Ok(Broadcast::new(&*thread.run(id)?, rows)))
        else {
            return tails.iter().for_each(dismiss);
        };
        let (served, others) = tails.split_at(tails.len().min(broadcast.room()));
        for row in rows {
            let frames = js::lines(&tail::frames(row.entries()));
            for (socket, tail) in served {
                let part = broadcast.part_for(tail, row);
                let _ = socket.send_each(&frames.slice(part.start, part.end));
            }
        }
        let exhausted = served.iter().filter(|(_, tail)| broadcast.exhausts(tail));
        exhausted.chain(others).for_each(dismiss);
    }

    /// Closes the tails that are over. `run` is `None` if it has been deleted.
    pub(super) fn finish_tails(&self, id: &RunId, run: Option<&Run>) {
        for (socket, tail) in self.tails(id).iter() {
            match run {
                Some(run) if run.ends_tails(tail.late) => self.finish_tail(socket, run),
                Some(_) => {}
                None => drop(socket.close(NORMAL, "the run was deleted")),
            }
        }
        self.socket_tails.forget(id);
    }

    fn socket_tail(&self, replay: &Replay<'_>) -> Result<Response> {
        let id = replay.run.id();
        let tag = replay.may_follow().then(|| tail_tag(id));
        let (socket, response) = self.accept(tag.as_deref())?;
        let mut share = Share::new(Budget::Outgoing, None);
        let mut send = |frames: &str| Ok(socket.send_each(&js::lines(frames))?);
        match self
            .read(|thread, _| replay.send(thread, &mut |bytes| share.grow_to(bytes), &mut send))
        {
            Ok(Replayed::Finish) => self.finish_tail(&socket, replay.run),
            Ok(Replayed::Follow(tail)) => {
                attach(&socket, &Attachment::Tail(tail))?;
                self.socket_tails.forget(id);
                self.announce_tail(id);
            }
            Ok(Replayed::AskToResume) | Err(_) => ask_to_resume(&socket),
        }
        if tag.is_some() {
            share.lapse_in(PRESUMED_TAKEN);
        } else {
            // The client's own close comes after it has read all the rest.
            let closed = js::event(&socket, "close");
            spawn_local(async move {
                within(LONGEST_LEASE, closed).await;
                drop(share);
            });
        }
        Ok(response)
    }

    fn finish_tail(&self, socket: &Socket, run: &Run) {
        let record = run.record(&self.app.config, now());
        socket.send_text(&json::to_string(&StatusFrame { record }));
        let _ = socket.close(NORMAL, "");
    }

    fn tails(&self, id: &RunId) -> Tails {
        let mut cache = self.socket_tails.0.borrow_mut();
        if let Some(tails) = cache.get(id) {
            return Rc::clone(tails);
        }
        let sockets = self.open_sockets(&tail_tag(id)).into_iter();
        let tails = sockets.filter_map(|socket| match attachment(&socket)? {
            Attachment::Tail(tail) => Some((socket, tail)),
            Attachment::Link(_) => None,
        });
        Rc::clone(cache.entry(id.clone()).or_insert(tails.collect()))
    }
}

fn ask_to_resume(socket: &Socket) {
    let _ = socket.close(TRY_AGAIN, "reconnect with lastSeq");
}
