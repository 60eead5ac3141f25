//! Everything that one Durable Object does, without its I/O or its clock.
//!
//! The caller passes `now` with each input. An input is stored in one transaction, or leaves no
//! trace. Afterwards the caller takes the [`Signal`]s and sets the alarm for [`Thread::deadline`].

mod calls;
mod commit;
mod create;
mod launch;
mod list;
mod outbox;
mod queue;
mod read;
mod reports;
mod requests;
mod retention;

use std::{collections::BTreeMap, mem, rc::Rc, time::Duration};

pub(crate) use calls::Joined;
pub(crate) use create::{NewRun, Origin, check_name};
pub(crate) use list::{Filter, IndexEntry};
pub(crate) use outbox::{DELIVERY_LIMIT, Mail, MailId, Recipient, Undelivered};

use crate::{
    engine::{
        bridge::{Catalog, Outcome},
        config::Config,
        fault::{Fault, Result},
        log::Row,
        run::{CallNumber, Run, RunKey, Step, Task, earliest},
        store::{Expiring, Store},
        watchdog::Judge,
    },
    protocol::{RunId, Timestamp, Tool},
};

/// How often the alarm ticks while memory holds work. Cloudflare evicts an object that has had no
/// event for 70 s or more, and pending I/O alone holds it for only 15 minutes.
const TICK: Duration = Duration::from_secs(60);

/// What the deployment brings.
#[derive(Clone)]
pub(crate) struct App {
    pub config: Rc<Config>,
    pub judge: Rc<dyn Judge>,
    pub rust_tools: Rc<[Tool]>,
}

pub(crate) struct Thread<S> {
    app: App,
    store: S,
    now: Timestamp,
    /// The unsettled runs, and a settled one while an input is being applied to it.
    runs: BTreeMap<RunKey, Run>,
    catalogs: BTreeMap<RunKey, Rc<Catalog>>,
    outbox: outbox::Outbox,
    expiring: Option<Expiring>,
    signals: Vec<Signal>,
}

/// What the caller must do, now that an input is stored.
pub(crate) enum Signal {
    /// Send these to the run's tails.
    Logged(RunId, Vec<Row>),
    /// Its phase, stop, heartbeat limit or bridge changed, or it was deleted.
    Changed(RunId),
    Answered(RunId, CallNumber, Outcome),
    Start(RunId, Task),
    /// Send these, and report with [`Thread::handle_delivered`].
    Deliver(Recipient, Vec<(MailId, Mail)>),
    /// One line of JSON for the operator's log.
    Report(String),
    /// Nothing is left, so the object's storage can go.
    Emptied,
}

/// What became of a run's link.
pub(crate) enum Link {
    Gone,
    Open { pinged_at: Option<Timestamp> },
}

impl<S: Store> Thread<S> {
    /// Loads the thread, and accounts for whatever was in flight when its memory was lost.
    pub fn open(app: App, store: S, now: Timestamp, link: &dyn Fn(&RunId) -> Link) -> Result<Self> {
        let mut thread = Self {
            runs: BTreeMap::new(),
            catalogs: BTreeMap::new(),
            outbox: outbox::Outbox::load(&store)?,
            expiring: store.next_to_expire()?,
            signals: Vec::new(),
            app,
            store,
            now,
        };
        thread.runs.extend(
            thread
                .store
                .unsettled_runs()?
                .into_iter()
                .map(|run| (run.key, run)),
        );
        thread.apply_to_each(now, &|_| true, &|run, step| {
            // First, or the run would be judged as if its agent had not been heard from.
            hear(run, link, step.now);
            if !run.state.agent.linked {
                run.handle_deafness(step.now);
            }
            run.handle_restart(step);
        })?;
        Ok(thread)
    }

    /// Gives one input to one run. What it changes is stored even if it then returns an error.
    pub fn apply<T>(
        &mut self,
        id: &RunId,
        now: Timestamp,
        input: impl FnOnce(&mut Run, &mut Step<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut transaction = self.begin(now);
        let key = self.load(id, &mut transaction)?;
        let result = self.touch(&mut transaction, key, input);
        self.commit(transaction)?;
        result.unwrap_or_else(|| Err(Fault::no_run()))
    }

    /// Does whatever has fallen due. It is harmless when nothing has.
    pub fn handle_alarm(&mut self, now: Timestamp) -> Result<()> {
        let now = now.max(self.now);
        let is_due = |run: &Run| run.memory.due.is_some_and(|due| due <= now);
        self.apply_to_each(now, &is_due, &|run, step| run.handle_timeout(step))?;
        self.expire()?;
        self.dispatch()
    }

    /// Catches up with pings, which are answered without the object's knowledge.
    pub fn handle_links(&mut self, now: Timestamp, link: &dyn Fn(&RunId) -> Link) -> Result<()> {
        if !self.runs.values().any(|run| run.state.agent.linked) {
            return Ok(());
        }
        self.apply_to_each(now, &|run| run.state.agent.linked, &|run, step| {
            hear(run, link, step.now)
        })
    }

    pub fn take_signals(&mut self) -> Vec<Signal> {
        mem::take(&mut self.signals)
    }

    /// When the alarm is next needed.
    pub fn deadline(&self) -> Option<Timestamp> {
        let holds_work = |run: &Run| {
            !run.progress.calls.is_empty()
                || run.is_streaming()
                || run.must_stay_awake(&self.app.config, self.now)
        };
        let runs = self
            .runs
            .values()
            .flat_map(|run| [run.memory.due, holds_work(run).then(|| self.now + TICK)]);
        earliest(runs.chain([self.outbox.deadline(self.now), self.expiry()]))
    }

    /// Whether hibernating now would lose something.
    pub fn must_stay_awake(&self) -> bool {
        let mut runs = self.runs.values();
        runs.any(|run| run.must_stay_awake(&self.app.config, self.now))
    }

    fn apply_to_each(
        &mut self,
        now: Timestamp,
        chosen: &dyn Fn(&Run) -> bool,
        input: &dyn Fn(&mut Run, &mut Step<'_>),
    ) -> Result<()> {
        let mut transaction = self.begin(now);
        for key in self.keys(chosen) {
            self.touch(&mut transaction, key, input);
        }
        self.commit(transaction)
    }

    /// The runs in memory that are `chosen`, oldest first.
    fn keys(&self, chosen: &dyn Fn(&Run) -> bool) -> Vec<RunKey> {
        self.runs
            .values()
            .filter(|run| chosen(run))
            .map(|run| run.key)
            .collect()
    }

    fn in_memory(&self, id: &RunId) -> Option<&Run> {
        self.runs.values().find(|run| run.id() == id)
    }

    /// Brings a run into memory for one transaction, if it is not there.
    fn load(&mut self, id: &RunId, transaction: &mut commit::Transaction) -> Result<RunKey> {
        if let Some(run) = self.in_memory(id) {
            return Ok(run.key);
        }
        let run = self.store.run(id)?.ok_or_else(Fault::no_run)?;
        let key = run.key;
        // A settled run is not told when another starts, so it finds out here.
        let is_superseded = run.may_resume() && self.store.last_key()? > Some(key);
        self.runs.insert(key, run);
        if is_superseded {
            self.touch(transaction, key, Run::handle_superseded);
        }
        Ok(key)
    }
}

fn hear(run: &mut Run, link: &dyn Fn(&RunId) -> Link, now: Timestamp) {
    if !run.state.agent.linked {
        return;
    }
    match link(run.id()) {
        Link::Gone => run.handle_link_gone(Some(now)),
        Link::Open {
            pinged_at: Some(at),
        } => run.handle_ping(at),
        Link::Open { pinged_at: None } => {}
    }
}
