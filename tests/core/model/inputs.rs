//! Random things for apps, agents, workers and the platform to do.

use serde_json::{Value, json};

use super::{Known, Model};
use crate::{
    Ruling,
    engine::{
        fault::Result,
        run::{CallNumber, Decision, LaunchResult, Task},
    },
    protocol::{BridgeState, ErrorCode, RunId, Timestamp},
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
                self.world.deliver(
                    self.rng.usize(..self.world.deliveries.len()),
                    self.rng.bool(),
                );
            }
            _ => {
                self.world.store.0.failing.set(self.rng.u8(..12) == 0);
                self.request(&id);
                self.world.store.0.failing.set(false);
            }
        }
    }

    fn outage(&mut self, time: &str) {
        self.world.outage(time);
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

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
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
        ]);
        json!({name: self.pick(&[json!("20s"), json!("4m"), json!("30m"), Value::Null])})
    }

    fn create(&mut self) {
        let if_busy = self.pick(&["queue", "queue", "reject", "interrupt", "parallel"]);
        let body = json!({
            "ifBusy": if_busy,
            "timeouts": self.timeouts(),
            "onStall": self.pick(&["stop", "detach", "warn"]),
            "tools": [{"name": "ask"}, {"name": "gate", "approval": true}],
        });
        let was_stopped = |world: &World, id| {
            world
                .thread
                .run(id)
                .unwrap()
                .state
                .stop
                .as_ref()
                .is_some_and(|order| order.cancelled)
        };
        if let Ok(id) = self.world.try_create(body, None) {
            for (other, known) in self.runs.iter_mut().filter(|_| if_busy == "interrupt") {
                known.cancelled |= was_stopped(&self.world, other);
            }
            self.runs.insert(
                id,
                Known {
                    parallel: if_busy == "parallel",
                    ..Known::default()
                },
            );
        }
    }

    fn request(&mut self, id: &RunId) {
        let call = CallNumber(self.rng.u32(1..5));
        match self.rng.u8(..100) {
            0..35 => self.append(id),
            35..47 => {
                let beat = self
                    .world
                    .apply(id, |run, step| run.handle_heartbeat(None, step));
                self.note(id, &beat, false);
            }
            47..52 => self.link(id),
            52..70 => {
                let (name, key) = (
                    self.pick(&["once", "again", "ask", "gate"]),
                    self.pick(&[None, Some("a"), Some("b")]),
                );
                let is_closed = self.world.record(id).bridge.state == BridgeState::Closed;
                let joined = self.world.try_call(
                    id,
                    name,
                    key.map(|key| format!("{name} {key}")).as_deref(),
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
            78..84 => self
                .world
                .notify(id, |run, step| run.handle_listener_left(call, step.now)),
            84..90 => {
                let patch = json!({"timeouts": self.timeouts(), "onStall": self.pick(&["stop", "detach", "warn"])});
                self.known(id).allow_another_warning();
                let _ = self.world.patch(id, patch);
            }
            90..93 => {
                self.known(id).cancelled |= {
                    let force = self.rng.bool();
                    self.world.cancel(id, json!({"force": force})).is_ok()
                }
            }
            93..97 => {
                self.known(id).exited |= {
                    let code = self.rng.u8(..2);
                    self.world.exit(id, json!({"code": code})).is_ok()
                }
            }
            _ => drop(
                self.world
                    .update(|thread, now| thread.handle_delete(id, now)),
            ),
        }
    }

    fn link(&mut self, id: &RunId) {
        if self.world.links.contains_key(id) {
            // Pings are not stored, so the model does not count on them.
            self.world.links.insert(id.clone(), Some(self.world.now));
            return;
        }
        let opened = self
            .world
            .apply(id, |run, step| run.handle_link_open(None, step));
        self.world
            .links
            .extend(opened.is_ok().then(|| (id.clone(), None)));
        self.note(id, &opened, false);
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
        let Ok(ack) = ack else { return };
        let known = self.known(id);
        for event in fresh {
            let call = event["toolCallId"].as_str().unwrap_or_default().to_owned();
            match event["type"].as_str() {
                Some("TOOL_CALL_START") => drop(known.open.insert(call)),
                Some("TOOL_CALL_RESULT") => drop(known.open.remove(&call)),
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
            LaunchResult::Accepted,
            LaunchResult::Busy(why(), None),
            LaunchResult::Unclear(why()),
            LaunchResult::Refused(why()),
        ];
        let (launch, luck) = (self.pick(&launch), self.rng.u8(..4));
        self.world.notify(&id, |run, step| match (task, luck) {
            (Task::Launch { attempt }, _) => run.handle_launched(attempt, launch, step),
            (Task::Execute { call, .. }, _) => run.handle_outcome(call, ok(), step),
            (Task::Consult { due, .. }, 0) => run.handle_ruling(due, Err(why()), step),
            (Task::Consult { due, .. }, 1) => {
                run.handle_ruling(due, Ok(Ruling::Extend(duration("3m"))), step)
            }
            (Task::Consult { due, error }, _) => {
                run.handle_ruling(due, Ok(Ruling::Fail(error)), step)
            }
            (Task::CleanUp { attempt, .. }, 0) => run.handle_cleaned_up(attempt, Err(why()), step),
            (Task::CleanUp { attempt, .. }, _) => run.handle_cleaned_up(attempt, Ok(()), step),
        });
    }

    fn known(&mut self, id: &RunId) -> &mut Known {
        self.runs.get_mut(id).unwrap()
    }

    fn note<T>(&mut self, id: &RunId, reply: &Result<T>, is_activity: bool) {
        if reply.is_ok() {
            let now = Some(self.world.now);
            let known = self.known(id);
            known.last_contact = now;
            known.last_activity = known.last_activity.max(now.filter(|_| is_activity));
        }
    }
}
