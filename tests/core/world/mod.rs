//! A thread with what its Durable Object would give it: a clock, an alarm, links, and workers for
//! its tasks. All that reaches the thread is an [`Input`], as on Cloudflare.

mod actions;
mod observe;
mod samples;
mod states;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

pub use samples::*;

use super::fake_store::FakeStore;
use crate::{
    DefaultWatchdog, Ruling, Watchdog,
    engine::{
        alarm::AlarmPlan,
        bridge::{CallNumber, Outcome},
        config::{Config, Environment, RunnerMode},
        fault::{Fault, Result},
        files::StoredFile,
        mail::{Mail, MailId, Recipient, Undelivered},
        message::Abilities,
        run::{RunInput, Task},
        thread::{App, Effect, Input, LinkState, Links, Reply, Thread},
    },
    protocol::{Limit, RunId, Timestamp, Tool},
};

pub const SECRET: &str = "whsec_c2VjcmV0";
pub const WEBHOOKS: [(&str, &str); 2] = [
    ("WEBHOOK_URL", "http://127.0.0.1/hook"),
    ("WEBHOOK_SECRET", SECRET),
];
pub const RUNNER: [(&str, &str); 2] = [
    ("RUNNER_URL", "http://127.0.0.1/run"),
    ("RUNNER_SECRET", SECRET),
];

pub const TOOLS: [(&str, &str); 2] = [
    ("TOOLS_URL", "http://127.0.0.1/tool"),
    ("TOOLS_SECRET", SECRET),
];

pub struct Variables<'a>(pub &'a [(&'a str, &'a str)]);

impl Environment for Variables<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        self.0
            .iter()
            .find(|(key, _)| *key == name)
            .map(|(_, value)| (*value).to_owned())
    }

    fn has_service(&self, _: &str) -> bool {
        false
    }

    fn has_bucket(&self, _: &str) -> bool {
        true
    }
}

pub fn duration(text: &str) -> Duration {
    text.parse::<Limit>().unwrap().duration().unwrap()
}

/// Each open link's last ping.
#[derive(Default)]
pub struct Sockets(pub RefCell<BTreeMap<RunId, Option<Timestamp>>>);

impl Links for Sockets {
    fn link(&self, id: &RunId) -> LinkState {
        let ping = self.0.borrow().get(id).copied();
        ping.map_or(LinkState::Gone, |pinged_at| LinkState::Open { pinged_at })
    }
}

pub struct World {
    pub now: Timestamp,
    pub app: App,
    pub store: FakeStore,
    pub thread: Thread<FakeStore>,
    plan: AlarmPlan,
    pub alarm: Option<Timestamp>,
    pub alarms_set: usize,
    /// Work that has started and not reported back.
    pub tasks: Vec<(RunId, Task)>,
    pub deliveries: Vec<(Recipient, Vec<(MailId, Mail)>)>,
    pub removals: Vec<Vec<StoredFile>>,
    /// Every task that has ever started.
    pub started: Vec<(RunId, Task)>,
    pub delivered: Vec<Mail>,
    pub answers: BTreeMap<(RunId, CallNumber), Outcome>,
    pub links: Rc<Sockets>,
    /// The runs whose runner's stream is open.
    pub streams: BTreeSet<RunId>,
    pub times_emptied: usize,
    /// Whether the default `fail_stalled_run` and `on_run_settled` report back at once.
    pub hooks_return: bool,
    /// Whether mail is delivered at once.
    pub mail_flows: bool,
    /// What the agents declare that they can do.
    pub abilities: Abilities,
    created: u64,
}

impl World {
    pub fn new(variables: &[(&str, &str)]) -> Self {
        Self::with_watchdog(variables, DefaultWatchdog)
    }

    pub fn with_watchdog(variables: &[(&str, &str)], watchdog: impl Watchdog) -> Self {
        let tools = [
            Tool::new("once", "Executes at most once"),
            Tool::new("again", "May be repeated").idempotent(),
        ];
        let app = App {
            config: Rc::new(Config::read(&Variables(variables))),
            judge: Rc::new(watchdog),
            rust_tools: tools.into(),
        };
        let now = Timestamp(1_800_000_000_000);
        let store = FakeStore::default();
        let links = Rc::<Sockets>::default();
        Self {
            thread: Thread::open(app.clone(), store.clone(), links.clone(), now).unwrap(),
            now,
            app,
            store,
            plan: AlarmPlan::default(),
            alarm: None,
            alarms_set: 0,
            tasks: Vec::new(),
            deliveries: Vec::new(),
            removals: Vec::new(),
            started: Vec::new(),
            delivered: Vec::new(),
            answers: BTreeMap::new(),
            links,
            streams: BTreeSet::new(),
            times_emptied: 0,
            hooks_return: true,
            mail_flows: true,
            abilities: Abilities::default(),
            created: 0,
        }
    }

    /// Gives the thread an input, and carries out what follows from it.
    pub fn handle(&mut self, input: Input<'_>) -> Result<Reply> {
        let reply = self.thread.handle(input, self.now);
        self.carry_out_effects();
        reply
    }

    pub fn ask<T: TryFrom<Reply, Error = Fault>>(&mut self, input: Input<'_>) -> Result<T> {
        self.handle(input)?.try_into()
    }

    pub fn notify(&mut self, id: &RunId, input: RunInput<'_>) {
        let _ = self.handle(Input::Run(id, input));
    }

    pub fn carry_out_effects(&mut self) {
        let at = self.plan.ring_by(self.thread.deadline(), self.now);
        self.set_alarm(at);
        let mut aborted = Vec::new();
        for effect in self.thread.take_effects() {
            match effect {
                Effect::Start(id, task) => {
                    self.started.push((id.clone(), task.clone()));
                    self.tasks.push((id, task));
                }
                Effect::AbortStream(id) => aborted.extend(self.abort_stream(id)),
                Effect::Deliver(recipient, mail) => self.deliveries.push((recipient, mail)),
                Effect::RemoveFiles(files) => self.removals.push(files),
                Effect::Answered(id, number, outcome) => {
                    assert!(self.answers.insert((id, number), outcome).is_none())
                }
                Effect::Emptied => {
                    let mut data = self.store.0.data.borrow_mut();
                    assert!(
                        data.runs.values().all(|run| run.id.is_none())
                            && data.mail.is_empty()
                            && data.files.is_empty(),
                        "only an empty thread is erased"
                    );
                    data.runs.clear();
                    self.times_emptied += 1;
                }
                Effect::Logged(..) | Effect::Changed(_) | Effect::Report(_) => {}
            }
        }
        for (id, attempt) in aborted {
            let lines = Vec::new();
            self.notify(&id, RunInput::StreamAborted { attempt, lines });
        }
        self.work();
    }

    /// Cuts off the run's stream, or its launch if that has no answer yet, and gives the attempt.
    fn abort_stream(&mut self, id: RunId) -> Option<(RunId, u32)> {
        let attempt_of = |(run, task): &(RunId, Task)| match task {
            Task::Launch { attempt } if *run == id => Some(*attempt),
            _ => None,
        };
        let attempt = self.started.iter().rev().find_map(attempt_of)?;
        let is_unanswered = self.app.config.runner_mode == RunnerMode::Stream
            && self
                .tasks
                .extract_if(.., |task| attempt_of(task).is_some())
                .count()
                > 0;
        (self.streams.remove(&id) || is_unanswered).then_some((id, attempt))
    }

    /// Lets time pass, with alarms on time.
    pub fn pass(&mut self, time: &str) {
        self.pass_until(self.now + duration(time));
    }

    pub fn pass_until(&mut self, end: Timestamp) {
        for _ in 0..100_000 {
            let Some(at) = self.alarm.filter(|at| *at <= end) else {
                self.now = self.now.max(end);
                return;
            };
            self.now = self.now.max(at);
            self.ring();
        }
        panic!("the alarm is spinning");
    }

    /// Lets time pass with a heartbeat every ten seconds.
    pub fn pass_beating(&mut self, id: &RunId, time: &str) {
        let end = self.now + duration(time);
        while self.now < end {
            self.heartbeat(id);
            self.pass_until(end.min(self.now + duration("10s")));
        }
    }

    pub fn ring(&mut self) {
        self.alarm = None;
        self.plan.start_ringing();
        let next = match self.handle(Input::Alarm) {
            Ok(_) => self.plan.finish(self.thread.deadline(), self.now),
            Err(_) => self.plan.fail(self.now),
        };
        self.set_alarm(next);
    }

    /// Loses memory, and with it the work in flight. Links survive, as in hibernation.
    pub fn reload(&mut self) {
        self.tasks.clear();
        self.deliveries.clear();
        self.removals.clear();
        self.streams.clear();
        self.thread = Thread::open(
            self.app.clone(),
            self.store.clone(),
            self.links.clone(),
            self.now,
        )
        .unwrap();
        self.carry_out_effects();
    }

    /// The process is killed and stays away. The alarm that was set still rings afterwards.
    pub fn outage(&mut self, time: &str) {
        self.now = self.now + duration(time);
        self.links.0.borrow_mut().clear();
        self.reload();
    }

    pub fn deliver(&mut self, index: usize, result: Result<(), Undelivered>) {
        let (recipient, mail) = self.deliveries.remove(index);
        if result.is_ok() {
            self.delivered
                .extend(mail.iter().map(|(_, mail)| mail.clone()));
        }
        let _ = self.handle(Input::Delivered {
            recipient,
            mail,
            result,
        });
    }

    fn set_alarm(&mut self, at: Option<Timestamp>) {
        if at.is_some() {
            self.alarm = at;
            self.alarms_set += 1;
        }
    }

    /// Does at once the work that the test has not taken charge of.
    fn work(&mut self) {
        let is_hook =
            |(_, task): &(RunId, Task)| matches!(task, Task::Consult { .. } | Task::CleanUp { .. });
        while let Some(index) = self
            .tasks
            .iter()
            .position(is_hook)
            .filter(|_| self.hooks_return)
        {
            let (id, task) = self.tasks.remove(index);
            match task {
                Task::Consult { error, due } => {
                    self.rule(&id, due, Ok(Ruling::default_for(&self.record(&id), error)))
                }
                Task::CleanUp { attempt, .. } => self.finish_clean_up(&id, attempt, Ok(())),
                _ => {}
            }
        }
        if self.mail_flows && !self.deliveries.is_empty() && !self.store.0.failing.get() {
            self.deliver(0, Ok(()));
        }
    }
}
