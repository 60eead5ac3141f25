//! WebSocket tails. One is replayed in full as it opens, so from then on it only ever needs the
//! events just stored, and nothing about it changes from one event to the next.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use worker::{Response, js_sys::Array, wasm_bindgen_futures::spawn_local};

use super::{
    Object,
    sockets::{NORMAL, Role, TRY_AGAIN, Tail, assign, tail_tag},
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
        log::{Entry, FRAME_BYTES, Row},
        run::Run,
    },
    protocol::{ErrorCode, RunId, Seq, StatusFrame, limits},
};

/// What one socket is sent before it must reconnect. The runtime does not say how much a client
/// has taken, so everything sent counts as outstanding; reconnecting is the client's proof.
const SOCKET_BYTES: u64 = 24 << 20;

const REPLAY_STEP_BYTES: usize = 2 << 20;
/// What any socket is replayed, whatever is left of the budget, so that each one gets on.
const SMALL_BYTES: u64 = 64 << 10;
/// How long a replay counts against the budget where nothing will say that it has been taken.
const PRESUMED_TAKEN: Duration = Duration::from_secs(5);
/// What one commit sends to all of a run's tails together.
const BROADCAST_BYTES: usize = 32 << 20;

type Tails = Rc<[(Socket, Tail)]>;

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
        let (last_event, late) = (
            last_event.transpose()?.map(Seq),
            query.flag("late")?.unwrap_or(false),
        );
        let after = last_event.unwrap_or(query.last_seq()?);
        let run = self.read(|thread, _| Ok(thread.run(id)?.into_owned()))?;
        self.check_tail_room(id)?;
        if request.wants_socket() {
            self.socket_tail(&run, after, late)
        } else {
            self.sse_tail(&run, after, late, last_event.is_some())
        }
    }

    pub(super) fn check_tail_room(&self, id: &RunId) -> Result<()> {
        if self.open_sockets(&tail_tag(id)).len() + self.sse_tails.count(id) < limits::TAILS {
            return Ok(());
        }
        Err(ErrorCode::TooManyTails.because(format!(
            "the run is at its limit of {} tails",
            limits::TAILS
        )))
    }

    pub(super) fn broadcast(&self, id: &RunId, rows: &[Row]) {
        let tails = self.tails(id);
        if tails.is_empty() {
            return;
        }
        let extent = self.read(|thread, _| {
            thread
                .run(id)
                .map(|run| (run.last_seq(false), run.last_seq(true), weight(&run)))
        });
        let bytes: usize = rows.iter().map(Row::framed_bytes).sum();
        let (tails, behind) = tails.split_at(tails.len().min(BROADCAST_BYTES / bytes.max(1)));
        for row in rows {
            let frames = frames(row.entries());
            for (socket, tail) in tails.iter() {
                let Ok((last, last_late, _)) = extent else {
                    continue;
                };
                let last = if tail.late { last_late } else { last };
                let [start, end] = [tail.after, last]
                    .map(|seq| (seq.0 + 1 - row.first.0).clamp(0, row.count as i64) as u32);
                let _ = socket.send_each(&frames.slice(start, end));
            }
        }
        let has_had_enough =
            |tail: &Tail| !matches!(extent, Ok((.., weight)) if weight <= tail.allowance);
        for (socket, _) in tails
            .iter()
            .filter(|(_, tail)| has_had_enough(tail))
            .chain(behind)
        {
            ask_to_resume(socket);
            self.socket_tails.forget(id);
        }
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

    pub(super) fn status_frame(&self, run: &Run) -> String {
        json::to_string(&StatusFrame {
            record: run.record(&self.app.config, now()),
        })
    }

    fn socket_tail(&self, run: &Run, after: Seq, late: bool) -> Result<Response> {
        let stays_open = !run.ends_tails(late) && !is_far_behind(run, after);
        let tag = stays_open.then(|| tail_tag(run.id()));
        let (socket, response) = self.accept(tag.as_deref())?;
        let mut share = Share::new(Budget::Outgoing, None);
        match self.replay(&socket, run, after, late, &mut share) {
            Ok(Some(_)) if run.ends_tails(late) => self.finish_tail(&socket, run),
            Ok(Some(sent)) if stays_open => {
                let allowance = weight(run) + SOCKET_BYTES.saturating_sub(sent);
                assign(
                    &socket,
                    &Role::Tail(Tail {
                        run: run.id().clone(),
                        after,
                        late,
                        allowance,
                    }),
                )?;
                self.socket_tails.forget(run.id());
            }
            _ => ask_to_resume(&socket),
        }
        if stays_open {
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

    /// How many bytes it took to catch up, or `None` if the socket may not be sent that many.
    fn replay(
        &self,
        socket: &Socket,
        run: &Run,
        mut after: Seq,
        late: bool,
        share: &mut Share,
    ) -> Result<Option<u64>> {
        let (mut sent, mut room) = (0, SMALL_BYTES);
        while after < run.last_seq(late) {
            if sent >= room {
                room = sent + REPLAY_STEP_BYTES as u64;
                if sent >= SOCKET_BYTES || !share.grow_to(room as usize) {
                    return Ok(None);
                }
            }
            let stretch = self.read(|thread, _| {
                thread.stretch(run, after, run.last_seq(late), (room - sent) as usize)
            })?;
            let entries = stretch.entries().take_while(|entry| {
                let has_room = sent < room;
                if has_room {
                    after = entry.seq;
                    sent += entry.chunk.len() as u64 + FRAME_BYTES;
                }
                has_room
            });
            socket.send_each(&frames(entries))?;
        }
        Ok(Some(sent))
    }

    fn finish_tail(&self, socket: &Socket, run: &Run) {
        socket.send_text(&self.status_frame(run));
        let _ = socket.close(NORMAL, "");
    }

    fn tails(&self, id: &RunId) -> Tails {
        let mut cache = self.socket_tails.0.borrow_mut();
        if let Some(tails) = cache.get(id) {
            return Rc::clone(tails);
        }
        let tails =
            self.open_sockets(&tail_tag(id))
                .into_iter()
                .filter_map(|socket| match Role::of(&socket)? {
                    Role::Tail(tail) => Some((socket, tail)),
                    Role::Link(_) => None,
                });
        Rc::clone(cache.entry(id.clone()).or_insert(tails.collect()))
    }
}

/// The bytes that a tail of the whole log would be sent.
fn weight(run: &Run) -> u64 {
    run.progress.bytes + FRAME_BYTES * run.progress.last_seq.plus(1).0.unsigned_abs()
}

/// Whether catching up looks like more than one socket may be sent. A wrong guess costs one
/// reconnection at most: a tail that has caught up is never far behind.
fn is_far_behind(run: &Run, after: Seq) -> bool {
    let [events, seen] = [run.progress.last_seq, after].map(|seq| seq.plus(1).0.unsigned_abs());
    weight(run) / events.max(1) * events.saturating_sub(seen) > SOCKET_BYTES
}

fn frames<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Array {
    let mut text = String::new();
    for entry in entries {
        if !text.is_empty() {
            text.push('\n');
        }
        entry.write_to(&mut text);
    }
    js::lines(&text)
}

fn ask_to_resume(socket: &Socket) {
    let _ = socket.close(TRY_AGAIN, "reconnect with lastSeq");
}
