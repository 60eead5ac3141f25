//! Random things for apps, agents, workers and the platform to do.

use serde_json::{Value, json};

use super::{Known, Model};
use crate::{
    Ruling,
    engine::{
        bridge::{CallNumber, Decision, Execution},
        fault::Result,
        run::{AgentRequest, Introduction, RunInput, RunnerAnswer, Task},
        thread::Input,
    },
    protocol::{Ack, BridgeState, ErrorCode, RunId, Timestamp},
    tests::world::*,
};

impl Model {
    pub(super) fn random_input(&mut self) {
        let id = self
            .rng
            .choice(self.runs.keys())
            .cloned()
            .filter(|_| self.rng.u8(..25) > 0);
        let Some(id) = id else { return self.create() };
        match self.rng.u8(..100) {
            0..20 => {
                let time = self.pick(&["1ms", "1s", "10s", "40s", "80s", "3m", "6m", "70m"]);
                self.pass_until(self.world.now + duration(time));
            }
            20..23 => {
                let time = self.pick(&["1s", "8s", "30s", "10m", "3h"]);
                self.outage(time);
            }
            23 => self.crash_around_a_deadline(&id),
            24 => self.world.reload(),
            25 => self.ping_through_hibernation(&id),
            26..30 => self.world.ring(),
            30..45 => self.finish_task(),
            45..52 if !self.world.deliveries.is_empty() => {
                let result = self.pick(&[Ok(()), refused()]);
                self.world
                    .deliver(self.rng.usize(..self.world.deliveries.len()), result);
            }
            luck => {
                self.world.store.0.failing.set(self.rng.u8(..12) == 0);
                if luck >= 88 {
                    self.talk(&id);
                } else if luck >= 82 {
                    self.spend_or_repeat(&id);
                } else {
                    self.request(&id);
                }
                self.world.store.0.failing.set(false);
            }
        }
    }

    fn outage(&mut self, time: &str) {
        if self.notices_outages {
            self.world.outage(time);
        } else {
            self.world.now = self.world.now + duration(time);
        }
        for known in self.runs.values_mut() {
            // A link that was cut gets a fresh window, and so a fresh warning.
            known.warned_absence = None;
            known.deaf_at = Some(self.world.now);
        }
    }

    /// Short outages, one after another, that begin just before the run's next deadline.
    fn crash_around_a_deadline(&mut self, id: &RunId) {
        if let Some(deadline) = self.world.record(id).watchdog.deadline {
            let just_before = Timestamp(deadline.0 - self.rng.u64(1..10_000));
            self.pass_until(just_before);
        }
        for _ in 0..self.pick(&[1, 1, 15]) {
            let time = self.pick(&["1s", "8s", "15s"]);
            self.outage(time);
            self.check();
            self.pass_until(self.world.now + duration("2s"));
        }
    }

    /// A quiet agent on its link, which may go dead, while its object sleeps between alarms.
    fn ping_through_hibernation(&mut self, id: &RunId) {
        let pings = self.rng.u8(1..30);
        for round in 0..20 {
            if round < pings && self.runs.contains_key(id) {
                self.link(id);
            }
            self.check();
            self.pass_until(self.world.now + duration("25s"));
            self.world.reload();
        }
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.rng.choice(choices).unwrap().clone()
    }

    fn timeouts(&mut self) -> Value {
        let name = self.pick(&[
            "connect",
            "stall",
            "tool",
            "heartbeat",
            "run",
            "warning",
            "grace",
            "linger",
            "collect",
        ]);
        json!({name: self.pick(&[json!("20s"), json!("4m"), json!("30m"), Value::Null])})
    }

    fn create(&mut self) {
        let if_busy = self.pick(&["queue", "queue", "reject", "interrupt", "parallel"]);
        let mut body = json!({
            "ifBusy": if_busy,
            "timeouts": self.timeouts(),
            "onStall": self.pick(&["stop", "detach", "warn"]),
            "tools": [{"name": "ask", "via": "app"}, {"name": "gate", "approval": true}, {"name": "web"}],
        });
        self.rescue_settings(&mut body);
        let was_told_to_stop = |world: &World, id| {
            let stop = world.thread.run(id).unwrap().ack(&world.app.config).stop;
            stop.is_some_and(|stop| stop.reason == "interrupted")
        };
        if let Ok(id) = self.world.try_create(body, None) {
            for (other, known) in self.runs.iter_mut().filter(|_| if_busy == "interrupt") {
                known.cancelled |= was_told_to_stop(&self.world, other);
            }
            self.runs.insert(
                id.clone(),
                Known {
                    first: Some(id),
                    parallel: if_busy == "parallel",
                    ..Known::default()
                },
            );
        }
    }

    fn request(&mut self, id: &RunId) {
        let call = CallNumber(self.rng.u32(1..5));
        match self.rng.u8(..100) {
            0..35 if self.world.streams.contains(id) => self.stream(id),
            0..35 => self.append(id),
            35..44 => self.heartbeat(id),
            44..47 => self.rival(id),
            47..52 => self.link(id),
            52..70 => {
                let (name, key) = (
                    self.pick(&["once", "again", "ask", "gate", "web", "web"]),
                    self.pick(&[None, Some("a"), Some("b")]),
                );
                let is_closed = self.world.record(id).bridge.state == BridgeState::Closed;
                let joined = self.world.join(
                    id,
                    name,
                    key.map(|key| format!("{name} {key}")).as_deref(),
                    self.rng.bool(),
                );
                assert!(
                    is_closed
                        || !matches!(&joined, Err(fault) if fault.code != ErrorCode::Unavailable),
                    "the bridge outlives the run"
                );
                if !is_closed {
                    self.note(id, &joined, true);
                }
            }
            70..78 => {
                let decision = self.pick(&[
                    Decision::Approve,
                    Decision::Deny(None),
                    Decision::Answer(ok()),
                ]);
                let _ = self.world.decide(id, call, decision);
            }
            78..84 => self.world.notify(id, RunInput::CallerLeft(call)),
            84..90 => {
                let patch = json!({"timeouts": self.timeouts(), "onStall": self.pick(&["stop", "detach", "warn"])});
                self.known(id).allow_another_warning();
                let _ = self.world.patch(id, patch);
            }
            90..93 => self.cancel(id),
            93..97 => {
                self.known(id).exited |= {
                    let lost = json!({"error": {"code": "interrupted", "message": "SIGTERM"}});
                    let exit = self.pick(&[json!({"code": 0}), json!({"code": 1}), lost]);
                    self.world.exit(id, exit).is_ok()
                }
            }
            _ => drop(self.world.delete(id)),
        }
    }

    /// A cancel also reaches the retry that is live in the run's place.
    fn cancel(&mut self, id: &RunId) {
        let force = self.rng.bool();
        if self.world.cancel(id, json!({"force": force})).is_err() {
            return;
        }
        let first = self.known(id).first.clone();
        for (other, known) in &mut self.runs {
            let is_live = known
                .seen
                .as_ref()
                .is_some_and(|seen| seen.finished_at.is_none());
            if other == id || (known.first == first && is_live) {
                known.cancelled = true;
                known.is_forced |= force;
            }
        }
    }

    /// Now and then it says that the agent has more events than have arrived.
    fn heartbeat(&mut self, id: &RunId) {
        let written = self.known(id).acknowledged.len() + usize::from(self.rng.u8(..4) == 0);
        let beat = self.world.agent(
            id,
            AgentRequest::Heartbeat {
                written: written as u64,
            },
        );
        self.note(id, &beat, false);
        if beat.is_ok() {
            let known = self.known(id);
            known.is_claimed = true;
            known.written = known.written.max(written);
            // A silence that turns out to be the network's gets a warning with another code.
            known
                .warned_silence
                .take_if(|_| written > known.acknowledged.len());
        }
    }

    /// A second supervisor, or an agent with no instance, tries to report for a run that is claimed.
    fn rival(&mut self, id: &RunId) {
        if !self.known(id).is_claimed {
            return;
        }
        let request = match self.rng.u8(..4) {
            0 => AgentRequest::Append {
                offset: None,
                body: br#"{"type":"RUN_FINISHED"}"#,
            },
            1 => AgentRequest::OpenLink { written: 99 },
            2 => AgentRequest::Exit(Default::default()),
            _ => AgentRequest::Heartbeat { written: 99 },
        };
        let instance = self.pick(&[None, Some("rival")]);
        let reply = self.world.ask::<Ack>(Input::Run(
            id,
            RunInput::Agent(
                Introduction {
                    instance,
                    ..Introduction::default()
                },
                request,
            ),
        ));
        let code = reply.expect_err("a run has one agent").code;
        assert!(
            matches!(code, ErrorCode::Claimed | ErrorCode::Unavailable),
            "{code:?}"
        );
    }

    fn link(&mut self, id: &RunId) {
        let pinged_at = self.world.links.0.borrow().get(id).copied();
        match pinged_at {
            None => {
                let opened = self.world.open_link(id);
                self.note(id, &opened, false);
            }
            Some(pinged_at) if self.rng.u8(..30) == 0 => {
                self.world.notify(
                    id,
                    RunInput::LinkClosed {
                        pinged_at,
                        is_last: true,
                    },
                );
                self.world.links.0.borrow_mut().remove(id);
                self.known(id).warned_absence = None;
            }
            // Pings are not stored, so the model does not count on them.
            Some(_) => self.world.ping(id),
        }
    }

    /// The runner's stream brings more events, ends after its `RUN_FINISHED`, or breaks.
    fn stream(&mut self, id: &RunId) {
        let mut events: Vec<_> = (0..self.rng.usize(1..4)).map(|_| self.event()).collect();
        events.retain(|event| *event != finished());
        let luck = self.rng.u8(..10);
        events.extend((luck == 0).then(finished));
        let lines = lines(
            &events
                .iter()
                .map(|event| format!("{event}\n"))
                .collect::<String>(),
        );
        let input = match luck {
            0 | 1 => RunInput::StreamEnded {
                lines,
                broken: None,
            },
            2 => RunInput::StreamEnded {
                lines,
                broken: Some("reset".into()),
            },
            _ => RunInput::Streamed(lines),
        };
        let reply = self.world.ask::<Ack>(Input::Run(id, input));
        // The object stops reading a stream that it cannot store.
        if luck <= 2 || reply.is_err() {
            self.world.streams.remove(id);
        }
        // An end that could not be stored is repeated.
        self.known(id).exited |= luck <= 1;
        let Ok(ack) = reply else { return };
        // A log that is shut takes none of them, and nobody is told.
        if ack.offset > self.known(id).acknowledged.len() as u64 {
            self.note(id, &Ok(()), true);
            self.acknowledge(id, events, &ack);
        }
    }

    /// Sends new events after some that were sent before, as an agent does whose reply was lost.
    fn append(&mut self, id: &RunId) {
        let acknowledged = self.known(id).acknowledged.clone();
        let offset = acknowledged.len().saturating_sub(self.rng.usize(..3));
        let fresh: Vec<_> = (0..self.rng.usize(..4)).map(|_| self.event()).collect();
        let ack = self.world.append(
            id,
            Some(offset as u64),
            &[&acknowledged[offset..], &fresh[..]].concat(),
        );
        self.note(id, &ack, !fresh.is_empty());
        if let Ok(ack) = ack {
            self.acknowledge(id, fresh, &ack);
        }
    }

    pub(super) fn acknowledge(&mut self, id: &RunId, fresh: Vec<Value>, ack: &Ack) {
        let known = self.known(id);
        for event in fresh {
            let call = event["toolCallId"].as_str().unwrap_or_default().to_owned();
            match event["type"].as_str() {
                Some("TOOL_CALL_START") => drop(known.open.insert(call)),
                Some("TOOL_CALL_RESULT") => {
                    known.open.remove(&call);
                    known
                        .rescue
                        .results
                        .push(event["content"].as_str().map(str::to_owned));
                }
                Some("CUSTOM") => {
                    let tokens = event["value"]["usage"][0]["totalTokens"].as_u64();
                    known.rescue.tokens = tokens.unwrap_or(known.rescue.tokens);
                }
                _ => {}
            }
            known.acknowledged.push(event);
        }
        assert_eq!(
            ack.offset,
            known.acknowledged.len() as u64,
            "nothing acknowledged is lost or repeated"
        );
    }

    fn event(&mut self) -> Value {
        let call = self.pick(&["a", "b"]);
        match self.rng.u8(..60) {
            0 => finished(),
            1 => json!({"type": "RUN_ERROR", "message": "no"}),
            2..14 => tool_start(call, "Bash"),
            14..28 => tool_result(call),
            _ => text(&self.rng.u32(..).to_string()),
        }
    }

    fn finish_task(&mut self) {
        if self.world.tasks.is_empty() {
            return;
        }
        let (id, task) = self
            .world
            .tasks
            .remove(self.rng.usize(..self.world.tasks.len()));
        if let Some(known) = self.runs.get_mut(&id) {
            known.allow_another_warning();
        }
        let why = || "trouble".to_owned();
        let launch = [
            RunnerAnswer::Accepted,
            RunnerAnswer::Accepted,
            RunnerAnswer::NoAnswer(why()),
            declined(503, ""),
            declined(400, ""),
        ];
        let launch = self.pick(&launch);
        let world = &mut self.world;
        match (task, self.rng.u8(..4)) {
            (Task::Launch { attempt }, _) => world.answer_launch(&id, attempt, launch),
            (Task::Execute { call, .. }, 0) => {
                world.notify(&id, RunInput::Executed(call, Execution::Undelivered(why())))
            }
            (Task::Execute { call, .. }, _) => world.finish_call(&id, call),
            (Task::Consult { due, .. }, 0) => world.rule(&id, due, Err(why())),
            (Task::Consult { due, .. }, 1) => {
                world.rule(&id, due, Ok(Ruling::Extend(duration("3m"))))
            }
            (Task::Consult { due, error }, _) => {
                let ruling = match (world.thread.record(&id, world.now), self.rng.u8(..4)) {
                    (_, 0) if error.code != "loop" => Ruling::Interrupt("stop that".into()),
                    (Ok(record), 1..) => Ruling::default_for(&record, error),
                    _ => Ruling::Fail(error),
                };
                world.rule(&id, due, Ok(ruling));
            }
            (Task::CleanUp { attempt, .. }, 0) => world.finish_clean_up(&id, attempt, Err(why())),
            (Task::CleanUp { attempt, .. }, _) => world.finish_clean_up(&id, attempt, Ok(())),
        }
    }

    pub(super) fn known(&mut self, id: &RunId) -> &mut Known {
        self.runs.get_mut(id).unwrap()
    }

    pub(super) fn note<T>(&mut self, id: &RunId, reply: &Result<T>, is_activity: bool) {
        if reply.is_ok() {
            let now = Some(self.world.now);
            let known = self.known(id);
            known.last_contact = now;
            known.last_activity = known.last_activity.max(now.filter(|_| is_activity));
        }
    }
}
