//! A thread with what its Durable Object would give it: a clock, an alarm, links, and workers for
//! its tasks. All that reaches the thread is an [`Input`], as on Cloudflare.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use serde_json::{Value, json};

use super::fake_store::FakeStore;
use crate::{
    DefaultWatchdog, Ruling, Watchdog,
    engine::{
        alarm::AlarmPlan,
        bridge::{CallNumber, Decision, Execution, Outcome},
        config::{Config, Environment, RunnerMode},
        fault::{Fault, Result},
        log::{Line, StreamBuffer},
        mail::{Mail, MailId, Recipient, Undelivered},
        message::{Abilities, NewMessage},
        run::{AgentRequest, Introduction, RunInput, RunnerAnswer, Task},
        thread::{App, Effect, Input, Joined, LinkState, Links, NewRun, Reply, Thread},
    },
    protocol::{
        Ack, AgentCall, AgentCallReply, Json, Limit, Message, MessageSent, Record, RunId, Seq,
        Timestamp, Tool,
    },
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
                Effect::Answered(id, number, outcome) => {
                    assert!(self.answers.insert((id, number), outcome).is_none())
                }
                Effect::Emptied => {
                    let data = self.store.0.data.borrow();
                    assert!(
                        data.runs.is_empty() && data.mail.is_empty(),
                        "only an empty thread is erased"
                    );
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

    pub fn try_create(&mut self, mut body: Value, key: Option<&str>) -> Result<RunId> {
        body["threadId"] = "thread".into();
        self.created += 1;
        let mut entropy = [[0; 24], [1; 24], [2; 24], [3; 24]];
        entropy
            .iter_mut()
            .for_each(|bytes| bytes[..8].copy_from_slice(&self.created.to_be_bytes()));
        let new = Box::new(NewRun::from_runs(body.to_string().as_bytes(), key)?);
        self.ask(Input::Create {
            new,
            origin: "http://127.0.0.1".into(),
            entropy,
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

    /// A request of the agent that has claimed the run, or will.
    pub fn agent(&mut self, id: &RunId, request: AgentRequest<'_>) -> Result<Ack> {
        self.ask(Input::Run(
            id,
            RunInput::Agent(self.introduction(), request),
        ))
    }

    fn introduction(&self) -> Introduction<'static> {
        Introduction {
            instance: Some("own"),
            can: self.abilities,
        }
    }

    pub fn say(&mut self, id: &RunId, body: Value, key: Option<&str>) -> Result<MessageSent> {
        let new = NewMessage::read(body.to_string().as_bytes(), key.map(str::to_owned))?;
        self.ask(Input::Message(id, new))
    }

    /// Every page of the run's messages.
    pub fn messages(&self, id: &RunId, is_viewer: bool) -> Vec<Message> {
        let mut page = self.thread.messages(id, None, is_viewer).unwrap();
        let mut all = page.messages;
        while let Some(cursor) = page.cursor {
            page = self.thread.messages(id, Some(&cursor), is_viewer).unwrap();
            all.extend(page.messages);
        }
        all
    }

    pub fn prompt(&mut self, run: &RunId, prompt: AgentCall, key: &str) -> Result<AgentCallReply> {
        self.ask(Input::Prompt {
            run,
            agent: self.introduction(),
            prompt: &prompt,
            key: Some(key),
        })
    }

    pub fn append(&mut self, id: &RunId, offset: Option<u64>, events: &[Value]) -> Result<Ack> {
        let body = json!(events).to_string();
        self.agent(
            id,
            AgentRequest::Append {
                offset,
                body: body.as_bytes(),
            },
        )
    }

    pub fn send(&mut self, id: &RunId, event: Value) -> Ack {
        self.append(id, None, &[event]).unwrap()
    }

    pub fn heartbeat(&mut self, id: &RunId) -> Ack {
        self.agent(id, AgentRequest::Heartbeat { written: 0 })
            .unwrap()
    }

    pub fn open_link(&mut self, id: &RunId) -> Result<()> {
        self.agent(id, AgentRequest::OpenLink { written: 0 })?;
        self.links.0.borrow_mut().insert(id.clone(), None);
        Ok(())
    }

    /// The runtime answers a ping, and the thread is not told.
    pub fn ping(&mut self, id: &RunId) {
        self.links.0.borrow_mut().insert(id.clone(), Some(self.now));
    }

    pub fn exit(&mut self, id: &RunId, exit: Value) -> Result<()> {
        self.agent(
            id,
            AgentRequest::Exit(serde_json::from_value(exit).unwrap()),
        )
        .map(drop)
    }

    pub fn cancel(&mut self, id: &RunId, cancel: Value) -> Result<()> {
        self.handle(Input::Run(
            id,
            RunInput::Cancel(serde_json::from_value(cancel).unwrap()),
        ))
        .map(drop)
    }

    pub fn patch(&mut self, id: &RunId, patch: Value) -> Result<()> {
        self.handle(Input::Run(
            id,
            RunInput::Patch(serde_json::from_value(patch).unwrap()),
        ))
        .map(drop)
    }

    pub fn delete(&mut self, id: &RunId) -> Result<()> {
        self.handle(Input::Delete(id)).map(drop)
    }

    pub fn answer_launch(&mut self, id: &RunId, attempt: u32, answer: RunnerAnswer) {
        if answer == RunnerAnswer::Accepted && self.app.config.runner_mode == RunnerMode::Stream {
            self.streams.insert(id.clone());
        }
        self.notify(id, RunInput::Launched { attempt, answer });
    }

    pub fn rule(&mut self, id: &RunId, due: Timestamp, ruling: Result<Ruling, String>) {
        self.notify(id, RunInput::Ruled { due, ruling });
    }

    pub fn finish_clean_up(&mut self, id: &RunId, attempt: u32, result: Result<(), String>) {
        self.notify(id, RunInput::CleanedUp { attempt, result });
    }

    /// An executing call's tool returns [`ok`].
    pub fn finish_call(&mut self, id: &RunId, call: CallNumber) {
        self.notify(id, RunInput::Executed(call, Execution::Answered(ok())));
    }

    pub fn try_call(&mut self, id: &RunId, name: &str, key: Option<&str>) -> Result<Joined> {
        self.join(id, name, key, false)
    }

    /// Makes or rejoins a call as the relay does, which can wait on the link.
    pub fn offer_to_park(&mut self, id: &RunId, name: &str, key: &str) -> Joined {
        self.join(id, name, Some(key), true).unwrap()
    }

    pub fn join(
        &mut self,
        id: &RunId,
        name: &str,
        key: Option<&str>,
        can_park: bool,
    ) -> Result<Joined> {
        self.ask(Input::Call {
            run: id,
            name,
            args: Json::of(&json!({})),
            key,
            can_park,
        })
    }

    pub fn call(&mut self, id: &RunId, name: &str) -> CallNumber {
        match self.try_call(id, name, None).unwrap() {
            Joined::Waiting(number) => number,
            other => panic!("a new call gave {other:?}"),
        }
    }

    /// Calls a Rust tool that returns at once, and gives its answer.
    pub fn call_and_return(&mut self, id: &RunId) -> Outcome {
        let number = self.call(id, "once");
        self.finish_call(id, number);
        self.answers[&(id.clone(), number)].clone()
    }

    pub fn decide(&mut self, id: &RunId, number: CallNumber, decision: Decision) -> Result<()> {
        let call_id = &self.thread.run(id)?.calls().id(number);
        self.handle(Input::Decide {
            run: id,
            call_id,
            decision,
        })
        .map(drop)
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
                Task::Consult { error, due } => self.rule(&id, due, Ok(Ruling::Fail(error))),
                Task::CleanUp { attempt, .. } => self.finish_clean_up(&id, attempt, Ok(())),
                _ => {}
            }
        }
        if self.mail_flows && !self.deliveries.is_empty() && !self.store.0.failing.get() {
            self.deliver(0, Ok(()));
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

pub fn refused() -> Result<(), Undelivered> {
    Err("refused".to_owned().into())
}

pub fn declined(status: u16, body: &str) -> RunnerAnswer {
    RunnerAnswer::Declined {
        status,
        retry_after: None,
        body: body.to_owned(),
    }
}

/// What a runner's stream holds after these bytes.
pub fn lines(stream: &str) -> Vec<Line> {
    let mut buffer = StreamBuffer::default();
    buffer.feed(stream.as_bytes());
    buffer.take(Timestamp(0))
}

pub fn receipt(message_id: &str) -> Value {
    json!({"type": "CUSTOM", "name": "agent.receipt", "value": {"messageId": message_id}})
}

pub fn permission() -> AgentCall {
    AgentCall::permission("Bash", Json::of(&json!({"command": "make"})))
}
