//! Everything that one Durable Object does, without its I/O or its clock.
//!
//! The caller's order is always the same:
//!
//! 1. Give [`Thread::handle`] one [`Input`] and the time. What the input changes is stored in one
//!    transaction, or not at all. Pings that the runtime has answered are stored before that.
//! 2. Make sure that the alarm rings by [`Thread::deadline`]. This comes before any work starts, so
//!    that work which never reports back is noticed.
//! 3. Carry out [`Thread::take_effects`].
//!
//! The other public methods only read.

mod calls;
mod commit;
mod create;
mod files;
mod input;
mod launch;
mod list;
mod messages;
mod new_run;
mod news;
mod outbox;
mod prompts;
mod queue;
mod read;
mod reports;
mod requests;
mod retention;
mod retries;
mod secrets;
mod trash;
mod uploads;

use std::{collections::BTreeMap, mem, rc::Rc, time::Duration};

use commit::Transaction;
pub(crate) use input::{Effect, Input, Joined, LinkState, Links, Reply};
pub(crate) use new_run::{NewRun, check_name};
pub(crate) use trash::REMOVAL_LIMIT;

use crate::{
    engine::{
        alarm::earliest,
        bridge::Catalog,
        config::Config,
        fault::{Fault, Result},
        mail::Outbox,
        retry::Retry,
        run::{Run, RunInput, Step},
        store::{Expiring, RunKey, Store},
        watchdog::Judge,
    },
    protocol::{RunId, Timestamp, Tool},
};

/// How often the alarm rings while memory holds work. Cloudflare evicts an object that has had no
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
    links: Rc<dyn Links>,
    /// The time of the latest input. It never goes back.
    now: Timestamp,
    /// The unsettled runs, and a settled one while an input is being applied to it.
    runs: BTreeMap<RunKey, Run>,
    catalogs: BTreeMap<RunKey, Rc<Catalog>>,
    outbox: Outbox,
    /// The next run that retention will remove.
    expiring: Option<Expiring>,
    /// Set while every run has been deleted, and their rows wait to be erased at one stroke.
    erase_by: Option<Timestamp>,
    /// Set while discarded files may be waiting to be removed from the bucket.
    trash: Option<Retry>,
    unstored_reports: Vec<(RunId, RunInput<'static>)>,
    effects: Vec<Effect>,
}

impl<S: Store> Thread<S> {
    /// Loads the thread, and accounts for whatever was in flight when its memory was lost.
    pub fn open(app: App, store: S, links: Rc<dyn Links>, now: Timestamp) -> Result<Self> {
        let mut thread = Self {
            runs: BTreeMap::new(),
            catalogs: BTreeMap::new(),
            outbox: Outbox::default(),
            expiring: store.next_to_expire()?,
            erase_by: None,
            trash: None,
            unstored_reports: Vec::new(),
            effects: Vec::new(),
            links: Rc::clone(&links),
            app,
            store,
            now,
        };
        thread.load_outbox()?;
        thread.load_trash()?;
        for run in thread.store.unsettled_runs()? {
            thread.runs.insert(run.key, Run::restore(run));
        }
        thread.apply_to_each(&|_| true, &|run, step| {
            // This comes first, or the run would be judged as if its agent had not been heard from.
            hear_link(run, &*links, step.now);
            run.handle_wake(step);
        })?;
        Ok(thread)
    }

    pub fn handle(&mut self, input: Input<'_>, now: Timestamp) -> Result<Reply> {
        self.now = self.now.max(now);
        self.repeat_reports();
        if input.needs_pings() {
            self.hear_links()?;
        }
        let done = |()| Reply::Done;
        match input {
            Input::Create {
                new,
                origin,
                entropy,
            } => self.create(*new, origin, &entropy).map(Reply::Created),
            Input::Run(id, RunInput::Cancel(cancel)) => self.cancel(id, &cancel).map(Reply::Ack),
            Input::Run(id, input) => self.tell_run(id, input).map(Reply::Ack),
            Input::Call {
                run,
                name,
                args,
                key,
                can_park,
            } => self.call(run, name, args, key, can_park).map(Reply::Joined),
            Input::Message(run, new) => self.send_message(run, new).map(Reply::Sent),
            Input::Prompt {
                run,
                agent,
                prompt,
                key,
            } => self.prompt(run, agent, prompt, key).map(Reply::Prompted),
            Input::Withdraw {
                run,
                instance,
                call_id,
            } => self.withdraw(run, instance, call_id).map(Reply::Call),
            Input::CancelCall { run, key } => self.cancel_call(run, key).map(done),
            Input::Decide {
                run,
                call_id,
                decision,
            } => self.decide(run, call_id, decision).map(Reply::Call),
            Input::Upload {
                run,
                instance,
                input,
            } => self.upload(run, instance, input).map(Reply::File),
            Input::FilesRemoved { files, result } => self.note_removal(files, result).map(done),
            Input::Delete(id) => self.delete(id).map(done),
            Input::Delivered {
                recipient,
                mail,
                result,
            } => self.note_delivery(recipient, mail, result).map(done),
            Input::Alarm => self.ring().map(done),
            Input::Look => Ok(Reply::Done),
        }
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        mem::take(&mut self.effects)
    }

    /// When the alarm is next needed.
    pub fn deadline(&self) -> Option<Timestamp> {
        let holds_work = |run: &Run| run.calls().unparked() > 0 || run.launcher().is_streaming();
        let ticks = self.runs.values().any(holds_work) || self.must_stay_awake();
        let own = [
            ticks.then(|| self.now + TICK),
            self.outbox.deadline(self.now),
            self.reports_deadline(),
            self.expiry(),
            self.trash.as_ref().map(|retry| retry.due),
        ];
        earliest(self.runs.values().map(Run::deadline).chain(own))
    }

    /// Whether hibernating now would lose something.
    pub fn must_stay_awake(&self) -> bool {
        let mut runs = self.runs.values();
        runs.any(|run| run.must_stay_awake(&self.app.config, self.now))
    }

    fn ring(&mut self) -> Result<()> {
        let now = self.now;
        let is_due = |run: &Run| run.deadline().is_some_and(|due| due <= now);
        self.apply_to_each(&is_due, &Run::handle_alarm)?;
        self.expire()?;
        self.empty_trash()?;
        self.dispatch()
    }

    fn hear_links(&mut self) -> Result<()> {
        let is_linked = |run: &Run| run.presence().is_linked();
        if !self.runs.values().any(is_linked) {
            return Ok(());
        }
        let links = Rc::clone(&self.links);
        self.apply_to_each(&is_linked, &|run, step| hear_link(run, &*links, step.now))
    }

    /// Changes one run in a transaction. The change is stored even if it then returns an error.
    fn apply<T>(
        &mut self,
        id: &RunId,
        change: impl FnOnce(&mut Run, &mut Step<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut transaction = Transaction::default();
        let key = self.load(id, &mut transaction)?;
        let result = self.touch(&mut transaction, key, change);
        self.commit(transaction)?;
        result.unwrap_or_else(|| Err(Fault::no_run()))
    }

    fn apply_to_each(
        &mut self,
        chosen: &dyn Fn(&Run) -> bool,
        change: &dyn Fn(&mut Run, &mut Step<'_>),
    ) -> Result<()> {
        let mut transaction = Transaction::default();
        for key in self.keys(chosen) {
            self.touch(&mut transaction, key, change);
        }
        self.commit(transaction)
    }

    /// The runs in memory that are `chosen`, oldest first.
    fn keys(&self, chosen: &dyn Fn(&Run) -> bool) -> Vec<RunKey> {
        self.runs
            .values()
            .filter(|run| chosen(run))
            .map(Run::key)
            .collect()
    }

    fn in_memory(&self, id: &RunId) -> Option<&Run> {
        self.runs.values().find(|run| run.id() == id)
    }

    /// Brings a run into memory for one transaction, if it is not there.
    fn load(&mut self, id: &RunId, transaction: &mut Transaction) -> Result<RunKey> {
        if let Some(run) = self.in_memory(id) {
            return Ok(run.key());
        }
        let run = Run::restore(self.store.run(id)?.ok_or_else(Fault::no_run)?);
        let key = run.key();
        // A settled run is not told when another starts, so it finds out here.
        let is_superseded = run.may_resume() && self.store.last_key()? > Some(key);
        self.runs.insert(key, run);
        if is_superseded {
            self.touch(transaction, key, Run::handle_superseded);
        }
        Ok(key)
    }
}

fn hear_link(run: &mut Run, links: &dyn Links, now: Timestamp) {
    if !run.presence().is_linked() {
        return;
    }
    match links.link(run.id()) {
        LinkState::Gone => run.handle_link_cut(now),
        LinkState::Open {
            pinged_at: Some(at),
        } => run.handle_ping(at),
        LinkState::Open { pinged_at: None } => {}
    }
}
