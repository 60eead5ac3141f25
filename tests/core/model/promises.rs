//! The promises, and the rules of the queue and the outbox. The one on messages is in `talk.rs`,
//! and the one on files in `saving.rs`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Known, Model,
    rescue::{is_founded, the_rules_hold},
    talk::a_message_is_delivered_once_or_reported,
};
use crate::{
    engine::{
        index::IndexEntry,
        mail::Recipient,
        run::{Run, Task},
    },
    protocol::{BridgeState, Phase, Record, RunId, Status, Timeout, Timestamp},
    tests::world::{World, duration},
};

const CLOCK_CODES: [&str; 5] = [
    "connect_timeout",
    "stalled",
    "tool_timeout",
    "agent_lost",
    "run_timeout",
];

impl Model {
    pub(super) fn check(&mut self) {
        (self.bug)(self);
        let world = &self.world;
        self.writes_checked = world.store.0.writes.get();
        self.runs.retain(|id, known| {
            let exists = world.thread.find(id).unwrap().is_some();
            assert!(
                exists || known.seen.as_ref().unwrap().bridge.state == BridgeState::Closed,
                "only a closed run is deleted"
            );
            exists
        });
        self.adopt_retries();
        let records: Vec<_> = self.runs.keys().map(|id| self.world.record(id)).collect();
        self.check_queue(&records);
        self.work_is_not_stranded(&records);
        let world = &self.world;
        for (known, record) in self.runs.values_mut().zip(records) {
            if record.phase != Phase::Queued {
                known.left_queue_at.get_or_insert(world.now);
            }
            let log = stored_log(world, known, &record.run_id);
            quiet_is_not_dead(world, known, &record, &log);
            the_bridge_outlives_the_run(world, known, &record);
            nothing_acknowledged_is_lost(world, known, &record, &log);
            the_rules_hold(world, known, &record, &log);
            an_outcome_is_final(known, &record, &log);
            a_message_is_delivered_once_or_reported(world, &known.talk, &record, &log);
            (known.seen, known.log) = (Some(record), log);
        }
        if let Some(deadline) = world.thread.deadline() {
            assert!(
                world
                    .alarm
                    .is_some_and(|at| at <= deadline.max(world.now + duration("1ms"))),
                "nothing hangs: the alarm is set"
            );
        }
        self.check_executions();
    }

    /// With no more traffic, and tools and runners that never answer, the alarm alone finishes it.
    pub(super) fn check_that_everything_ends(&mut self) {
        for (id, known) in &mut self.runs {
            known.allow_another_warning();
            let _ = self
                .world
                .patch(id, serde_json::json!({"onStall": "detach"}));
        }
        (self.world.hooks_return, self.world.mail_flows) = (true, true);
        self.world.carry_out_effects();
        self.check();
        let known: Vec<_> = self.runs.keys().cloned().collect();
        self.pass_until(self.world.now + duration("30days"));
        assert_eq!(
            self.world.thread.deadline(),
            None,
            "nothing hangs: the thread comes to rest"
        );
        for id in self.runs.keys() {
            assert_eq!(
                self.world.record(id).bridge.state,
                BridgeState::Closed,
                "nothing hangs: every run settles"
            );
        }
        self.check_mail(&known);
    }

    /// A run that is not `parallel` starts only when it is the oldest that has not ended. Retries go first.
    fn check_queue(&self, records: &[Record]) {
        let key = |record: &Record| {
            (
                record.retry_of.is_none(),
                self.world.thread.run(&record.run_id).unwrap().key(),
            )
        };
        for (known, record) in self.runs.values().zip(records) {
            let has_just_started = known.left_queue_at.is_none()
                && matches!(record.phase, Phase::Starting | Phase::Active);
            if has_just_started && !known.parallel {
                let ahead = records
                    .iter()
                    .find(|other| key(other) < key(record) && other.phase != Phase::Ended);
                assert_eq!(ahead, None, "the queue keeps its order");
            }
        }
    }

    fn check_executions(&self) {
        let mut executed = BTreeSet::new();
        for (id, task) in self
            .world
            .started
            .iter()
            .filter(|(id, _)| self.runs.contains_key(id))
        {
            if let Task::Execute { call, .. } = task
                && !executed.insert((id, call))
            {
                let key = self.world.thread.run(id).unwrap().key();
                assert_eq!(
                    self.world
                        .store
                        .with_run(key, |run| run.calls[call].name.clone()),
                    "again",
                    "nothing is repeated"
                );
            }
        }
    }

    fn check_mail(&self, known: &[RunId]) {
        assert!(
            self.world.store.0.data.borrow().mail.is_empty(),
            "the outbox empties"
        );
        let mut index = BTreeMap::<RunId, IndexEntry>::new();
        let mut webhooks = BTreeMap::new();
        for mail in &self.world.delivered {
            if mail.recipient == Recipient::Webhook {
                let earlier = webhooks.insert(&mail.name, mail);
                assert!(
                    earlier.is_none_or(|earlier| earlier.body == mail.body),
                    "a webhook's id names one body"
                );
                continue;
            }
            let entry: IndexEntry = serde_json::from_str(&mail.body).unwrap();
            if index
                .get(&entry.id)
                .is_none_or(|kept| kept.revision < entry.revision)
            {
                index.insert(entry.id.clone(), entry);
            }
        }
        for id in known {
            let summary = self.world.thread.find(id).unwrap().map(|run| run.summary());
            assert_eq!(index[id].summary, summary, "the index catches up");
            for kind in ["run.ended", "run.settled"] {
                let sent = webhooks
                    .values()
                    .filter(|mail| mail.run_id == *id && mail.body.contains(kind));
                assert_eq!(
                    sent.count(),
                    usize::from(self.has_webhooks),
                    "one {kind} webhook arrives"
                );
            }
            if let Some(known) = self.runs.get(id).filter(|_| self.has_webhooks) {
                let logged = (known.log.iter())
                    .filter(|(_, event)| event["value"]["state"] == "undelivered");
                let sent = (webhooks.values())
                    .filter(|mail| mail.run_id == *id && mail.body.contains("message.undelivered"));
                assert_eq!(
                    sent.count(),
                    logged.count(),
                    "each undelivered message is reported"
                );
            }
        }
    }
}

/// Each event with its time, read from storage alone.
fn stored_log(world: &World, known: &mut Known, id: &RunId) -> Vec<(Timestamp, Value)> {
    let mut log = std::mem::take(&mut known.log);
    world
        .store
        .with_run(world.thread.run(id).unwrap().key(), |run| {
            for entry in run.log[known.rows_seen..]
                .iter()
                .flat_map(|(row, _)| row.entries())
            {
                assert_eq!(entry.seq.0, log.len() as i64, "seq has no gaps");
                log.push((entry.at, serde_json::from_str(entry.chunk).unwrap()));
            }
            known.rows_seen = run.log.len();
        });
    log
}

fn quiet_is_not_dead(
    world: &World,
    known: &mut Known,
    record: &Record,
    log: &[(Timestamp, Value)],
) {
    let limit = |timeout| record.timeouts.get(timeout);
    let has_run_out = |code: &str, clock: &Value| {
        let silent_since = known.last_activity.max(known.left_queue_at);
        let is_unheard = known.written > known.acknowledged.len();
        let silence = if known.open.is_empty() {
            limit(Timeout::Stall)
        } else {
            limit(Timeout::Tool).max(limit(Timeout::Stall))
        };
        let (limit, origin) = match code {
            "stalled" | "tool_timeout" if is_unheard => return false,
            "agent_lost" if is_unheard && clock != "heartbeat" => (silence, silent_since),
            "connect_timeout" => (limit(Timeout::Connect), known.left_queue_at),
            "run_timeout" => (limit(Timeout::Run), known.left_queue_at),
            "agent_lost" => (
                limit(Timeout::Heartbeat),
                known.last_contact.max(known.left_queue_at),
            ),
            "stalled" if known.open.is_empty() => (silence, silent_since),
            "tool_timeout" if !known.open.is_empty() => (silence, silent_since),
            _ => return false,
        };
        origin
            .and_then(|origin| limit.deadline(origin))
            .is_some_and(|deadline| deadline <= world.now)
    };
    let warnings: Vec<_> = log
        .iter()
        .filter(|(_, event)| event["name"] == "runwarden.warning")
        .collect();
    for (_, warning) in &warnings[known.warnings_seen..] {
        if warning["value"]["clock"] == "custom" {
            let code = warning["value"]["code"].as_str().unwrap();
            assert!(
                is_founded(code, &known.rescue, record),
                "no false alarm: {warning}"
            );
            continue;
        }
        assert!(
            has_run_out(
                warning["value"]["code"].as_str().unwrap(),
                &warning["value"]["clock"]
            ),
            "quiet is not dead: {warning}"
        );
        let (warned, origin) = match warning["value"]["clock"].as_str() {
            Some("stall" | "tool") => (&mut known.warned_silence, Some(record.updated_at)),
            Some("heartbeat") => (&mut known.warned_absence, record.agent.last_seen_at),
            _ => continue,
        };
        assert_ne!(
            std::mem::replace(warned, origin),
            origin,
            "nothing hangs: a warning is not started over"
        );
    }
    let has_just_ended = known
        .seen
        .as_ref()
        .is_some_and(|seen| seen.status == Status::Running);
    if let Some(error) = record
        .error
        .as_ref()
        .filter(|error| has_just_ended && CLOCK_CODES.contains(&error.code.as_str()))
    {
        let (warned_at, warning) = (warnings.iter())
            .rfind(|(_, warning)| warning["value"]["clock"] != "custom")
            .expect("quiet is not dead: a warning comes first");
        assert!(
            has_run_out(&error.code, &warning["value"]["clock"]),
            "quiet is not dead: {error:?}"
        );
        assert_eq!(
            warning["value"]["code"], error.code,
            "quiet is not dead: the warning names the cause"
        );
        assert!(
            limit(Timeout::Warning).deadline(*warned_at) <= Some(world.now),
            "quiet is not dead: the warning is waited out"
        );
        let audible_from = known.deaf_at.unwrap_or_default() + duration("5s");
        assert!(
            limit(Timeout::Warning).deadline(audible_from) <= Some(world.now),
            "quiet is not dead: a warning counts only time in which the agent could have been heard"
        );
    }
    known.warnings_seen = warnings.len();
}

fn the_bridge_outlives_the_run(world: &World, known: &Known, record: &Record) {
    let was_closed = known
        .seen
        .as_ref()
        .is_some_and(|seen| seen.bridge.state == BridgeState::Closed);
    if was_closed || record.bridge.state != BridgeState::Closed {
        return assert_eq!(
            was_closed,
            record.bridge.state == BridgeState::Closed,
            "a closed bridge stays closed"
        );
    }
    let ended_at = record
        .finished_at
        .expect("the bridge outlives the run: it is live");
    let lingered = record
        .timeouts
        .get(Timeout::Linger)
        .deadline(known.last_contact.map_or(ended_at, |at| at.max(ended_at)));
    let has_expired = lingered <= Some(world.now) || ended_at + duration("24h") <= world.now;
    assert!(
        known.cancelled || known.exited || has_expired,
        "the bridge outlives the run: {record:?}"
    );
}

fn nothing_acknowledged_is_lost(
    world: &World,
    known: &Known,
    record: &Record,
    log: &[(Timestamp, Value)],
) {
    // The coordinator's own events are CUSTOM, or terminal ones with a code or a run id.
    let is_the_agents = |event: &&Value| {
        (event["type"] != "CUSTOM"
            || event["name"] == "agent.receipt"
            || event["name"] == "supervisor.usage")
            && event.get("code").or(event.get("runId")).is_none()
    };
    let stored = log.iter().map(|(_, event)| event).filter(is_the_agents);
    assert!(
        stored.eq(&known.acknowledged),
        "nothing acknowledged is lost or repeated"
    );
    let run = world.thread.run(&record.run_id).unwrap();
    assert!(
        Run::restore(world.store.load(run.key())).stored() == run.stored(),
        "memory is only a cache of storage"
    );
}

fn an_outcome_is_final(known: &Known, record: &Record, log: &[(Timestamp, Value)]) {
    let outcome = |record: &Record| {
        (
            record.status,
            record.error.clone(),
            record.finished_at,
            record.last_seq,
            record.updated_at,
        )
    };
    if let Some(seen) = known
        .seen
        .as_ref()
        .filter(|seen| seen.status != Status::Running)
    {
        assert_eq!(outcome(seen), outcome(record), "an outcome is final");
    }
    if record.status != Status::Running {
        let terminal = if record.status == Status::Completed {
            "RUN_FINISHED"
        } else {
            "RUN_ERROR"
        };
        assert_eq!(
            log[record.last_seq.0 as usize].1["type"], terminal,
            "the last event is the terminal one"
        );
    }
}
