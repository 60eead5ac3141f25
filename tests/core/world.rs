//! A thread with what its Durable Object would give it: a clock, an alarm, and workers for tasks.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use serde_json::{Value, json};

use super::fake_store::FakeStore;
use crate::{
    DefaultWatchdog, Ruling, Watchdog,
    engine::{
        bridge::Outcome,
        config::{Config, Environment},
        fault::Result,
        log::parse_batch,
        run::{CallNumber, Decision, Run, Step, Task},
        thread::{App, Joined, Link, Mail, MailId, NewRun, Recipient, Signal, Thread},
    },
    protocol::{Ack, Json, Limit, Record, RunId, Seq, Timestamp, Tool},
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
}

pub fn duration(text: &str) -> Duration {
    text.parse::<Limit>().unwrap().duration().unwrap()
}

pub struct World {
    pub now: Timestamp,
    pub app: App,
    pub store: FakeStore,
    pub thread: Thread<FakeStore>,
    pub alarm: Option<Timestamp>,
    pub alarms_set: usize,
    /// Work that has started and not reported back.
    pub tasks: Vec<(RunId, Task)>,
    pub deliveries: Vec<(Recipient, Vec<(MailId, Mail)>)>,
    /// Every task that has ever started.
    pub started: Vec<(RunId, Task)>,
    pub delivered: Vec<Mail>,
    pub answers: BTreeMap<(RunId, CallNumber), Outcome>,
    /// Each open link's last ping.
    pub links: BTreeMap<RunId, Option<Timestamp>>,
    pub times_emptied: usize,
    /// Whether the default `fail_stalled_run` and `on_run_settled` report back at once.
    pub hooks_return: bool,
    /// Whether mail is delivered at once.
    pub mail_flows: bool,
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
        let (now, store) = (Timestamp(1_800_000_000_000), FakeStore::default());
        Self {
            thread: Thread::open(app.clone(), store.clone(), now, &|_| Link::Gone).unwrap(),
            now,
            app,
            store,
            alarm: None,
            alarms_set: 0,
            tasks: Vec::new(),
            deliveries: Vec::new(),
            started: Vec::new(),
            delivered: Vec::new(),
            answers: BTreeMap::new(),
            links: BTreeMap::new(),
            times_emptied: 0,
            hooks_return: true,
            mail_flows: true,
            created: 0,
        }
    }

    /// Gives the thread an input, then does what its object would.
    pub fn update<T>(
        &mut self,
        input: impl FnOnce(&mut Thread<FakeStore>, Timestamp) -> Result<T>,
    ) -> Result<T> {
        let result = input(&mut self.thread, self.now);
        self.ring_by(self.thread.deadline());
        for signal in self.thread.take_signals() {
            match signal {
                Signal::Start(id, task) => {
                    self.started.push((id.clone(), task.clone()));
                    self.tasks.push((id, task));
                }
                Signal::Deliver(recipient, mail) => self.deliveries.push((recipient, mail)),
                Signal::Answered(id, number, outcome) => {
                    assert!(self.answers.insert((id, number), outcome).is_none())
                }
                Signal::Emptied => {
                    let data = self.store.0.data.borrow();
                    assert!(
                        data.runs.is_empty() && data.mail.is_empty(),
                        "only an empty thread is erased"
                    );
                    self.times_emptied += 1;
                }
                Signal::Logged(..) | Signal::Changed(_) | Signal::Report(_) => {}
            }
        }
        self.work();
        result
    }

    pub fn apply<T>(
        &mut self,
        id: &RunId,
        input: impl FnOnce(&mut Run, &mut Step<'_>) -> Result<T>,
    ) -> Result<T> {
        self.update(|thread, now| thread.apply(id, now, input))
    }

    pub fn notify(&mut self, id: &RunId, input: impl FnOnce(&mut Run, &mut Step<'_>)) {
        let _ = self.apply(id, |run, step| {
            input(run, step);
            Ok(())
        });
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
        // While it rings, nothing else sets it.
        self.alarm = Some(self.now);
        let handled = self
            .hear_links()
            .and_then(|()| self.update(Thread::handle_alarm));
        self.alarm = None;
        self.ring_by(handled.map_or(Some(self.now + duration("1s")), |()| self.thread.deadline()));
    }

    /// Loses memory, and with it the work in flight. Links survive, as in hibernation.
    pub fn reload(&mut self) {
        self.tasks.clear();
        self.deliveries.clear();
        self.thread =
            Thread::open(self.app.clone(), self.store.clone(), self.now, &self.link()).unwrap();
        self.update(|_, _| Ok(())).unwrap();
    }

    /// The process is killed and stays away. The alarm that was set still rings afterwards.
    pub fn outage(&mut self, time: &str) {
        self.now = self.now + duration(time);
        self.links.clear();
        self.reload();
    }

    fn hear_links(&mut self) -> Result<()> {
        let link = self.link();
        self.update(|thread, now| thread.handle_links(now, &link))
    }

    fn link(&self) -> impl Fn(&RunId) -> Link + use<> {
        let links = self.links.clone();
        move |id| {
            links
                .get(id)
                .map_or(Link::Gone, |&pinged_at| Link::Open { pinged_at })
        }
    }

    pub fn try_create(&mut self, mut body: Value, key: Option<&str>) -> Result<RunId> {
        body["threadId"] = "thread".into();
        self.created += 1;
        let mut entropy = [[0; 24], [1; 24], [2; 24], [3; 24]];
        entropy
            .iter_mut()
            .for_each(|bytes| bytes[..8].copy_from_slice(&self.created.to_be_bytes()));
        let new = NewRun::from_runs(body.to_string().as_bytes(), key)?;
        self.update(|thread, now| {
            thread.handle_create(new, "http://127.0.0.1".into(), &entropy, now)
        })
    }

    pub fn create(&mut self, body: Value) -> RunId {
        self.try_create(body, None).unwrap()
    }

    /// A run whose agent has sent its first event.
    pub fn active(&mut self, body: Value) -> RunId {
        let id = self.create(body);
        self.send(&id, json!({"type": "RUN_STARTED"}));
        id
    }

    pub fn append(&mut self, id: &RunId, offset: Option<u64>, events: &[Value]) -> Result<Ack> {
        let body = json!(events).to_string();
        let batch = parse_batch(body.as_bytes())?;
        self.apply(id, |run, step| {
            run.handle_append(None, offset, &batch, step)
                .map(|()| run.ack(step.config))
        })
    }

    pub fn send(&mut self, id: &RunId, event: Value) -> Ack {
        self.append(id, None, &[event]).unwrap()
    }

    pub fn heartbeat(&mut self, id: &RunId) -> Ack {
        self.apply(id, |run, step| {
            run.handle_heartbeat(None, step)
                .map(|()| run.ack(step.config))
        })
        .unwrap()
    }

    pub fn open_link(&mut self, id: &RunId) -> Result<()> {
        self.apply(id, |run, step| run.handle_link_open(None, step))?;
        self.links.insert(id.clone(), None);
        Ok(())
    }

    pub fn exit(&mut self, id: &RunId, exit: Value) -> Result<()> {
        self.apply(id, |run, step| {
            run.handle_exit(None, &serde_json::from_value(exit).unwrap(), step)
        })
    }

    pub fn cancel(&mut self, id: &RunId, cancel: Value) -> Result<()> {
        self.apply(id, |run, step| {
            run.handle_cancel(&serde_json::from_value(cancel).unwrap(), step);
            Ok(())
        })
    }

    pub fn patch(&mut self, id: &RunId, patch: Value) -> Result<()> {
        self.apply(id, |run, step| {
            run.handle_patch(&serde_json::from_value(patch).unwrap(), step)
        })
    }

    pub fn try_call(&mut self, id: &RunId, name: &str, key: Option<&str>) -> Result<Joined> {
        self.update(|thread, now| thread.handle_call(id, name, Json::of(&json!({})), key, now))
    }

    pub fn call(&mut self, id: &RunId, name: &str) -> CallNumber {
        match self.try_call(id, name, None).unwrap() {
            Joined::Waiting(number) => number,
            Joined::Answered(outcome) => panic!("a new call was answered with {outcome:?}"),
        }
    }

    /// Calls a Rust tool that returns at once, and gives its answer.
    pub fn call_and_return(&mut self, id: &RunId) -> Outcome {
        let number = self.call(id, "once");
        self.notify(id, |run, step| run.handle_outcome(number, ok(), step));
        self.answers[&(id.clone(), number)].clone()
    }

    pub fn decide(&mut self, id: &RunId, number: CallNumber, decision: Decision) -> Result<()> {
        self.apply(id, |run, step| run.handle_decision(number, decision, step))
    }

    pub fn error_of(&self, id: &RunId, number: CallNumber) -> &str {
        self.answers[&(id.clone(), number)].error().unwrap()
    }

    pub fn record(&self, id: &RunId) -> Record {
        self.thread.record(id, self.now).unwrap()
    }

    /// The record as JSON, for assertions that read like the wire.
    pub fn wire(&self, id: &RunId) -> Value {
        serde_json::to_value(self.record(id)).unwrap()
    }

    pub fn events(&self, id: &RunId, late: bool) -> Vec<Value> {
        let page: Value =
            serde_json::from_str(&self.thread.event_page(id, Seq::NONE, late, 10_000).unwrap())
                .unwrap();
        page["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["chunk"].clone())
            .collect()
    }

    /// The codes of the run's warnings.
    pub fn warnings(&self, id: &RunId) -> Vec<Value> {
        let events = self.events(id, true);
        events
            .iter()
            .filter(|event| event["name"] == "runwarden.warning")
            .map(|event| event["value"]["code"].clone())
            .collect()
    }

    pub fn deliver(&mut self, index: usize, succeeds: bool) {
        let (recipient, mail) = self.deliveries.remove(index);
        let result = if succeeds {
            Ok(())
        } else {
            Err("refused".to_owned().into())
        };
        self.delivered.extend(
            mail.iter()
                .filter(|_| succeeds)
                .map(|(_, mail)| mail.clone()),
        );
        let results = mail
            .into_iter()
            .map(|(id, mail)| (id, mail, result.clone()))
            .collect();
        let _ = self.update(|thread, now| thread.handle_delivered(recipient, results, now));
    }

    fn ring_by(&mut self, deadline: Option<Timestamp>) {
        if let Some(deadline) =
            deadline.filter(|deadline| self.alarm.is_none_or(|at| (*deadline).max(self.now) < at))
        {
            self.alarm = Some(deadline.max(self.now + duration("1ms")));
            self.alarms_set += 1;
        }
    }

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
            self.notify(&id, |run, step| match task {
                Task::Consult { error, due } => {
                    run.handle_ruling(due, Ok(Ruling::Fail(error)), step)
                }
                Task::CleanUp { attempt, .. } => run.handle_cleaned_up(attempt, Ok(()), step),
                _ => {}
            });
        }
        if self.mail_flows && !self.deliveries.is_empty() && !self.store.0.failing.get() {
            self.deliver(0, true);
        }
    }
}

pub fn ok() -> Outcome {
    Outcome::Result(Json::of("ok"))
}

pub fn tool_start(id: &str, name: &str) -> Value {
    json!({"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": name})
}

pub fn tool_result(id: &str) -> Value {
    json!({"type": "TOOL_CALL_RESULT", "toolCallId": id})
}

pub fn text(delta: &str) -> Value {
    json!({"type": "TEXT_MESSAGE_CONTENT", "delta": delta})
}

pub fn finished() -> Value {
    json!({"type": "RUN_FINISHED"})
}
