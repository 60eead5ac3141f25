//! Carries [`SseTail`]s to their clients, and wakes them when their run changes.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use futures::channel::oneshot;
use worker::Response;

use super::Object;
use crate::{
    cloudflare::{
        budget::Share,
        http::{no_content, with_headers},
        sse::{self, Broken, COMMENT, EventStream},
        time::{now, within},
    },
    engine::{
        budget::Budget,
        fault::Result,
        run::Run,
        tail::{EventId, Next, Presenter, SseTail},
    },
    protocol::{RunId, Seq},
};

const KEEP_ALIVE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Registry(RefCell<BTreeMap<RunId, Readers>>);

#[derive(Default)]
struct Readers {
    count: usize,
    /// Those that have caught up.
    sleeping: Vec<oneshot::Sender<()>>,
}

impl Registry {
    pub fn count(&self, id: &RunId) -> usize {
        self.0.borrow().get(id).map_or(0, |readers| readers.count)
    }

    pub fn wake(&self, id: &RunId) {
        if let Some(readers) = self.0.borrow_mut().get_mut(id) {
            // Dropping a sender wakes its receiver.
            readers.sleeping.clear();
        }
    }

    fn next_change(&self, id: &RunId) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        if let Some(readers) = self.0.borrow_mut().get_mut(id) {
            readers.sleeping.retain(|sender| !sender.is_canceled());
            readers.sleeping.push(sender);
        }
        receiver
    }
}

/// One tail. It counts against the run's limit until it is dropped.
struct Reader {
    object: Rc<Object>,
    tail: SseTail,
}

impl Object {
    pub(super) fn sse_tail(
        self: &Rc<Self>,
        run: &Run,
        after: Seq,
        late: bool,
        is_reconnect: bool,
    ) -> Result<Response> {
        // 204 is what stops an EventSource from reconnecting for ever.
        if is_reconnect && SseTail::is_over(run, after, late) {
            return Ok(no_content(204));
        }
        let tail = SseTail::of_log(run.id().clone(), after, late, now());
        Ok(Reader::new(self, tail).reply(COMMENT.to_owned()))
    }

    pub(super) fn ag_ui_tail(
        self: &Rc<Self>,
        id: &RunId,
        client_run_id: String,
        seen: Option<EventId>,
    ) -> Result<Response> {
        let thread_id = self.read(|thread, _| {
            let run = thread.run(id)?;
            seen.map_or(Ok(()), |seen| seen.check(&run))?;
            Ok(run.spec().thread_id.clone())
        })?;
        let response = if seen == Some(EventId::End) {
            no_content(204)
        } else {
            self.check_tail_room(id)?;
            let presenter = Presenter::new(thread_id, id.to_string()).known_as(client_run_id);
            let (tail, opening) = SseTail::of_ag_ui(id.clone(), presenter);
            // The reply's headers go out only with its first bytes.
            Reader::new(self, tail.resuming(seen))
                .reply(seen.map_or(opening, |_| COMMENT.to_owned()))
        };
        Ok(with_headers(response, [("runwarden-run-id", id.as_str())]))
    }
}

impl Reader {
    fn new(object: &Rc<Object>, tail: SseTail) -> Self {
        let mut registry = object.sse_tails.0.borrow_mut();
        registry.entry(tail.id().clone()).or_default().count += 1;
        drop(registry);
        object.announce_tail(tail.id());
        Self {
            object: Rc::clone(object),
            tail,
        }
    }

    fn reply(mut self, opening: String) -> Response {
        sse::reply(async move |stream: &EventStream| {
            stream.send(opening).await?;
            loop {
                let mut share = Share::new(Budget::Outgoing, None);
                let (text, next) = (self.object)
                    .read(|thread, now| {
                        self.tail
                            .read(thread, now, &mut |bytes| share.grow_to(bytes))
                    })
                    .map_err(|_| Broken)?;
                // Asked for before any await, so that no change is missed.
                let change = self.object.sse_tails.next_change(self.tail.id());
                if !text.is_empty() {
                    stream.send(text).await?;
                }
                drop(share);
                match next {
                    Next::Read => {}
                    Next::Yield => {
                        self.object.next_turn.wait().await;
                    }
                    Next::AwaitChange => {
                        if within(KEEP_ALIVE, change).await.is_none() {
                            stream.send(COMMENT.to_owned()).await?;
                        }
                    }
                    Next::End => return Ok(()),
                }
            }
        })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut registry = self.object.sse_tails.0.borrow_mut();
        match registry.get_mut(self.tail.id()) {
            Some(readers) if readers.count > 1 => readers.count -= 1,
            _ => drop(registry.remove(self.tail.id())),
        }
    }
}
