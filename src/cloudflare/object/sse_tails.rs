//! Tails as server-sent events: the log's own, and `/ag-ui`'s. Each reads storage at its
//! client's pace.

use std::{cell::RefCell, collections::BTreeMap, fmt::Write, rc::Rc, time::Duration};

use futures::channel::oneshot;
use worker::Response;

use super::Object;
use crate::{
    cloudflare::{
        budget::{Budget, Share},
        http::{no_content, with_headers},
        sse::{self, Broken, COMMENT, EventStream},
        time::{now, sleep, within},
    },
    fault::Result,
    log::{Entry, Presenter},
    protocol::{RunId, Seq, Timestamp},
    run::Run,
};

const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// The runtime may never report that a client has gone. One that is still there reconnects.
const LIFETIME: Duration = Duration::from_secs(15 * 60);
/// What is sent at once: by any tail, and by one that has a share of the budget.
const SMALL_BYTES: usize = 32 << 10;
const STEP_BYTES: usize = 256 << 10;
const WAIT_FOR_BUDGET: Duration = Duration::from_millis(250);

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
    id: RunId,
    after: Seq,
    late: bool,
    format: Format,
}

enum Next {
    Read,
    AwaitBudget,
    AwaitChange,
    End,
}

enum Format {
    Log {
        until: Timestamp,
    },
    /// AG-UI clients cannot resume, so this lasts as long as the run.
    AgUi(Presenter),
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
        if is_reconnect && run.ends_tails(late) && after >= run.last_seq(late) {
            return Ok(no_content(204));
        }
        let format = Format::Log {
            until: now() + LIFETIME,
        };
        Ok(Reader::new(self, run.id(), after, late, format).reply(COMMENT.to_owned()))
    }

    pub(super) fn ag_ui_tail(
        self: &Rc<Self>,
        id: &RunId,
        client_run_id: String,
    ) -> Result<Response> {
        self.check_tail_room(id)?;
        let thread_id = self.read(|thread, _| Ok(thread.run(id)?.spec.thread_id.clone()))?;
        let presenter = Presenter::new(thread_id, client_run_id);
        let start = sse::data(&presenter.start());
        let response =
            Reader::new(self, id, Seq::NONE, false, Format::AgUi(presenter)).reply(start);
        Ok(with_headers(response, [("runwarden-run-id", id.as_str())]))
    }
}

impl Reader {
    fn new(object: &Rc<Object>, id: &RunId, after: Seq, late: bool, format: Format) -> Self {
        object
            .sse_tails
            .0
            .borrow_mut()
            .entry(id.clone())
            .or_default()
            .count += 1;
        Self {
            object: Rc::clone(object),
            id: id.clone(),
            after,
            late,
            format,
        }
    }

    fn reply(mut self, opening: String) -> Response {
        sse::reply(async move |stream: &EventStream| {
            stream.send(opening).await?;
            while !matches!(self.format, Format::Log { until } if now() >= until) {
                let mut share = Budget::Outgoing.share();
                let (text, next) = self.read(&mut share).map_err(|_| Broken)?;
                // Asked for before any await, so that no change is missed.
                let change = self.object.sse_tails.next_change(&self.id);
                if !text.is_empty() {
                    stream.send(text).await?;
                }
                drop(share);
                match next {
                    Next::Read => {}
                    Next::AwaitBudget => sleep(WAIT_FOR_BUDGET).await,
                    Next::AwaitChange => {
                        if within(KEEP_ALIVE, change).await.is_none() {
                            stream.send(COMMENT.to_owned()).await?;
                        }
                    }
                    Next::End => break,
                }
            }
            Ok(())
        })
    }

    /// The next text to send, and what to do after it.
    fn read(&mut self, share: &mut Share) -> Result<(String, Next)> {
        let Self {
            object,
            id,
            after,
            late,
            format,
        } = self;
        object.read(|thread, now| {
            let run = thread.run(id)?;
            let stretch = thread.stretch(&run, *after, run.last_seq(*late), STEP_BYTES)?;
            let (mut text, mut room, start) = (String::new(), SMALL_BYTES, *after);
            for entry in stretch.entries() {
                let needed = text.len() + entry.chunk.len();
                if needed > room {
                    if room > SMALL_BYTES || !share.grow_to(needed.max(STEP_BYTES)) {
                        break;
                    }
                    room = needed.max(STEP_BYTES);
                }
                *after = entry.seq;
                match format {
                    Format::Log { .. } => write_entry(&entry, &mut text),
                    Format::AgUi(presenter) => text.extend(
                        presenter
                            .passes(entry.chunk)
                            .then(|| sse::data(entry.chunk)),
                    ),
                }
            }
            let is_over = run.ends_tails(*late) && *after >= stretch.end;
            let last = match format {
                _ if !is_over => Vec::new(),
                Format::Log { .. } => vec![object.status_frame(&run)],
                Format::AgUi(presenter) => presenter.finish(&run.record(&object.app.config, now)),
            };
            text.extend(last.iter().map(|json| sse::data(json)));
            Ok((
                text,
                match *after {
                    _ if is_over => Next::End,
                    after if after >= stretch.end => Next::AwaitChange,
                    after if after == start => Next::AwaitBudget,
                    _ => Next::Read,
                },
            ))
        })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut registry = self.object.sse_tails.0.borrow_mut();
        match registry.get_mut(&self.id) {
            Some(readers) if readers.count > 1 => readers.count -= 1,
            _ => drop(registry.remove(&self.id)),
        }
    }
}

fn write_entry(entry: &Entry<'_>, text: &mut String) {
    // Writing to a string cannot fail.
    let _ = write!(text, "id: {}\ndata: ", entry.seq);
    entry.write_to(text);
    text.push_str("\n\n");
}
