//! Drives a thread with random inputs, clock jumps, repeated alarms, failing storage and reloads,
//! and checks the seven promises after every step. `RUNWARDEN_SEEDS` sets how many seeds run.

mod inputs;
mod promises;
mod rescue;
mod saving;
mod talk;

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
};

use fastrand::Rng;
use serde_json::Value;

use super::world::{RUNNER, TOOLS, WEBHOOKS, World};
use crate::{
    RunView, Verdict, Watchdog,
    engine::{message::Abilities, run::RunInput, store::format::StoredState},
    protocol::{Cancel, Clock, MessageState, Phase, Record, RunError, RunId, Timestamp},
};

const STEPS: usize = 150;

/// What the outside world knows of a run, kept apart from the coordinator's own bookkeeping.
#[derive(Default)]
struct Known {
    /// The agent's events that were acknowledged.
    acknowledged: Vec<Value>,
    /// How many events the agent has said that it has.
    written: usize,
    is_claimed: bool,
    open: BTreeSet<String>,
    left_queue_at: Option<Timestamp>,
    last_activity: Option<Timestamp>,
    last_contact: Option<Timestamp>,
    /// The last time that the agent could not have been heard.
    deaf_at: Option<Timestamp>,
    cancelled: bool,
    exited: bool,
    parallel: bool,
    /// Its record after the previous step.
    seen: Option<Record>,
    warnings_seen: usize,
    /// The silence that has had its warning, until a `PATCH` or a ruling allows another.
    warned_silence: Option<Timestamp>,
    /// The same for the last contact before a heartbeat warning.
    warned_absence: Option<Timestamp>,
    /// Each stored event with its time, and how many rows they came from.
    log: Vec<(Timestamp, Value)>,
    rows_seen: usize,
    talk: talk::Talk,
    rescue: rescue::Rescue,
    /// The run that the app created, of which this may be a retry.
    first: Option<RunId>,
    is_forced: bool,
    /// It has ended, and its agent is owed time to hand in its files.
    has_files: bool,
}

impl Known {
    fn allow_another_warning(&mut self) {
        (self.warned_silence, self.warned_absence) = (None, None);
    }
}

struct Model {
    world: World,
    rng: Rng,
    runs: BTreeMap<RunId, Known>,
    has_webhooks: bool,
    /// How many writes there had been at the last check.
    writes_checked: usize,
    /// Applied after every step, to show that the checks can fail.
    bug: fn(&mut Model),
    /// Turned off to plant a bug: the coordinator then takes an outage for time in which it listened.
    notices_outages: bool,
}

impl Model {
    fn new(seed: u64, watchdog: impl Watchdog) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut variables = vec![("ANSWER_TIMEOUT", "40m")];
        let has_webhooks = rng.bool();
        variables.extend(WEBHOOKS.iter().filter(|_| has_webhooks));
        variables.extend(if rng.bool() { &RUNNER[..] } else { &[] });
        variables.extend(if rng.bool() { &TOOLS[..] } else { &[] });
        variables.extend(rng.bool().then_some(("RUNNER_MODE", "stream")));
        variables.extend(rng.bool().then_some(("RETENTION", "2h")));
        let mut world = World::with_watchdog(&variables, watchdog);
        let abilities = [
            "",
            "message, collect",
            "message, interrupt",
            "message, interrupt, collect",
        ];
        world.abilities = Abilities::read(rng.choice(abilities).unwrap());
        (world.hooks_return, world.mail_flows) = (false, false);
        Self {
            world,
            rng,
            runs: BTreeMap::new(),
            has_webhooks,
            writes_checked: 0,
            bug: |_| {},
            notices_outages: true,
        }
    }

    fn run(&mut self) {
        for _ in 0..STEPS {
            self.random_input();
            self.check();
        }
        self.check_that_everything_ends();
    }

    /// Checks after each alarm, so that the checks see every state.
    fn pass_until(&mut self, end: Timestamp) {
        while let Some(at) = self.world.alarm.filter(|at| *at <= end) {
            self.world.now = self.world.now.max(at);
            self.world.ring();
            // Most only tick, and checking those too would take most of the test's time.
            if self.world.store.0.writes.get() != self.writes_checked {
                self.check();
            }
        }
        self.world.now = self.world.now.max(end);
    }
}

/// The message of the first check that fails, over the first seeds.
fn caught(model: impl Fn(u64) -> Model) -> String {
    let failure =
        (0..50).find_map(|seed| catch_unwind(AssertUnwindSafe(|| model(seed).run())).err());
    let failure = failure.expect("the bug was not caught");
    let fixed = failure.downcast_ref::<&str>().map(|text| text.to_string());
    fixed.unwrap_or_else(|| *failure.downcast().unwrap())
}

#[test]
fn the_promises_hold() {
    let seeds = std::env::var("RUNWARDEN_SEEDS").map_or(40, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let passed = catch_unwind(|| Model::new(seed, crate::DefaultWatchdog).run());
        assert!(passed.is_ok(), "with seed {seed}");
    }
}

#[test]
fn failing_a_run_that_takes_its_bridge_along_is_caught() {
    let bug = |model: &mut Model| {
        for (id, known) in &model.runs {
            if known
                .seen
                .as_ref()
                .is_some_and(|seen| seen.phase == Phase::Ended)
            {
                model.world.notify(
                    id,
                    RunInput::Cancel(Cancel {
                        reason: None,
                        force: Some(true),
                    }),
                );
            }
        }
    };
    let message = caught(|seed| {
        let mut model = Model::new(seed, crate::DefaultWatchdog);
        // With files to wait for, the same bug would break the seventh promise first.
        model.world.abilities.collect = false;
        Model { bug, ..model }
    });
    assert!(message.contains("the bridge outlives the run"), "{message}");
}

#[test]
fn counting_an_outage_as_part_of_the_warning_is_caught() {
    let message = caught(|seed| Model {
        notices_outages: false,
        ..Model::new(seed, crate::DefaultWatchdog)
    });
    assert!(message.contains("could have been heard"), "{message}");
}

#[test]
fn taking_a_fetched_message_for_a_delivered_one_is_caught() {
    let bug = |model: &mut Model| {
        for (id, known) in &model.runs {
            let Ok(run) = model.world.thread.run(id) else {
                continue;
            };
            let mut data = model.world.store.0.data.borrow_mut();
            for message in data.runs.get_mut(&run.key()).unwrap().messages.values_mut() {
                if known.talk.held.contains(&run.inbox().id(message.number)) {
                    message.state = MessageState::Delivered;
                }
            }
        }
    };
    let message = caught(|seed| Model {
        bug,
        ..Model::new(seed, crate::DefaultWatchdog)
    });
    assert!(message.contains("a message is delivered once"), "{message}");
}

#[test]
fn queueing_a_repeated_message_again_is_caught() {
    let bug = |model: &mut Model| {
        let mut data = model.world.store.0.data.borrow_mut();
        let messages = data
            .runs
            .values_mut()
            .flat_map(|run| run.messages.values_mut());
        messages.for_each(|message| message.key = None);
    };
    let message = caught(|seed| Model {
        bug,
        ..Model::new(seed, crate::DefaultWatchdog)
    });
    assert!(message.contains("a message is delivered once"), "{message}");
}

#[test]
fn letting_the_thread_go_before_the_files_are_in_is_caught() {
    let bug = |model: &mut Model| {
        let mut data = model.world.store.0.data.borrow_mut();
        let mut is_changed = false;
        for run in data.runs.values_mut() {
            let mut state: StoredState = serde_json::from_str(&run.json[1]).unwrap();
            is_changed |= state.collect.wait.take().is_some();
            run.json[1] = serde_json::to_string(&state).unwrap();
        }
        drop(data);
        if is_changed {
            model.world.reload();
        }
    };
    let message = caught(|seed| Model {
        bug,
        ..Model::new(seed, crate::DefaultWatchdog)
    });
    assert!(message.contains("work is not stranded"), "{message}");
}

#[test]
fn retrying_for_ever_is_caught() {
    let bug = |model: &mut Model| {
        for id in model.runs.keys() {
            let Ok(record) = model.world.thread.record(id, model.world.now) else {
                continue;
            };
            if let Some(next) = record.retried_as {
                let _ = model
                    .world
                    .patch(&next, serde_json::json!({"retries": record.retries}));
            }
        }
    };
    let message = caught(|seed| Model {
        bug,
        ..Model::new(seed, crate::DefaultWatchdog)
    });
    assert!(message.contains("one retry fewer"), "{message}");
}

#[test]
fn taking_five_quiet_minutes_for_death_is_caught() {
    struct FixedWindow;
    impl Watchdog for FixedWindow {
        fn judge(&self, run: &RunView<'_>, now: Timestamp) -> Verdict {
            match run.updated_at() + super::world::duration("5m") {
                _ if run.phase() != Phase::Active => run.default_verdict(now),
                deadline if deadline > now => Verdict::LookAgain(deadline),
                _ => Verdict::Overdue(Clock::Stall, RunError::new("stalled", "no events")),
            }
        }
    }
    let message = caught(|seed| Model::new(seed, FixedWindow));
    assert!(message.contains("quiet is not dead"), "{message}");
}
