//! Loops, budgets and nudges: what agents do to bring them about, and what must then hold.

use serde_json::{Value, json};

use super::{Known, Model};
use crate::{
    protocol::{OnLoop, Phase, Record, RunId, Status, Timeout, Timestamp},
    tests::world::*,
};

/// What the outside world knows of a run's calls and usage.
#[derive(Default)]
pub(super) struct Rescue {
    /// Each finished call's result, which here stands for its arguments too. `None` matches nothing.
    pub results: Vec<Option<String>>,
    pub tokens: u64,
}

impl Rescue {
    /// How many times the shortest cycle that is a loop has come. It looks at the whole history.
    fn loop_times(&self) -> Option<u32> {
        (1..=4).find_map(|length| {
            let mut cycles = self.results.rchunks_exact(length).peekable();
            let last = *cycles.peek()?;
            let times = cycles.take_while(|cycle| *cycle == last).count();
            (times >= 10 && !last.contains(&None)).then_some(times as u32)
        })
    }
}

impl Model {
    pub(super) fn rescue_settings(&mut self, body: &mut Value) {
        body["nudges"] = self.rng.u8(..3).into();
        body["retries"] = self.rng.u8(..3).into();
        body["onLoop"] = self.pick(&["warn", "stop", "stop", "ignore"]).into();
        body["budget"] = json!({"tokens": self.pick(&[Some(1000), None])});
    }

    pub(super) fn spend_or_repeat(&mut self, id: &RunId) {
        let is_repeat = self.rng.bool();
        let events = if is_repeat {
            let cycle = self.pick(&[&["x"][..], &["x"], &["x", "y"], &["x", "x", "y"]]);
            let calls = cycle.repeat(self.pick(&[1, 5, 9, 12])).into_iter();
            calls
                .flat_map(|args| tool_call("repeated", "Bash", args, args, 5))
                .collect()
        } else {
            let more = self.rng.u64(..600);
            vec![usage(self.known(id).rescue.tokens + more)]
        };
        let ack = self.world.append(id, None, &events);
        self.note(id, &ack, is_repeat);
        if let Ok(ack) = ack {
            self.acknowledge(id, events, &ack);
        }
    }
}

/// Whether a warning of a built-in rule has its cause.
pub(super) fn is_founded(code: &str, rescue: &Rescue, record: &Record) -> bool {
    let budget = record.budget.and_then(|budget| budget.tokens);
    match code {
        "loop" => rescue.loop_times().is_some() && record.on_loop != OnLoop::Ignore,
        "budget" => budget.is_some_and(|budget| rescue.tokens * 5 >= budget * 4),
        "budget_unchecked" => budget.is_some() && record.usage.is_none(),
        _ => false,
    }
}

pub(super) fn the_rules_hold(
    world: &World,
    known: &Known,
    record: &Record,
    log: &[(Timestamp, Value)],
) {
    let rescue = &known.rescue;
    let budget = record.budget.and_then(|budget| budget.tokens);
    let is_spent = budget.is_some_and(|budget| rescue.tokens >= budget);
    if rescue.tokens > 0 {
        assert_eq!(
            json!(record.usage),
            json!([{"totalTokens": rescue.tokens}]),
            "usage is current"
        );
    }
    if record.phase == Phase::Active {
        assert!(!is_spent, "a spent budget ends the run");
        let times = record
            .repetition
            .as_ref()
            .map(|repetition| repetition.times);
        assert_eq!(
            times,
            rescue.loop_times(),
            "a loop is what the history shows"
        );
    }
    let is_nudge = |value: &Value| {
        value["from"] == "watchdog" && value["interrupt"] == true && value["state"] == "queued"
    };
    let nudges = log.iter().filter(|(_, event)| is_nudge(&event["value"]));
    assert_eq!(
        nudges.count(),
        record.nudges_used as usize,
        "each nudge is counted"
    );
    assert!(record.nudges_used <= record.nudges, "nudges run out");

    let was_running = known
        .seen
        .as_ref()
        .is_none_or(|seen| seen.status == Status::Running);
    let Some(error) = record.error.as_ref().filter(|_| was_running) else {
        return;
    };
    let has_waited =
        |since| record.timeouts.get(Timeout::Warning).deadline(since) <= Some(world.now);
    let warned = log
        .iter()
        .rposition(|(_, event)| event["value"]["code"] == error.code);
    match (&*error.code, warned) {
        ("over_budget", _) => assert!(is_spent, "only a spent budget ends the run"),
        ("loop", _) => {
            assert!(
                record.on_loop == OnLoop::Stop && rescue.loop_times().is_some(),
                "only a loop fails with loop"
            );
            assert!(
                warned.is_some_and(|warned| has_waited(log[warned].0)),
                "a loop's warning is waited out"
            );
        }
        ("stalled" | "tool_timeout", Some(warned)) => {
            let mut nudges = log[warned..]
                .iter()
                .filter(|(_, event)| is_nudge(&event["value"]));
            assert!(
                nudges.all(|(at, _)| has_waited(*at)),
                "a nudge gets one more warning"
            );
        }
        _ => {}
    }
}
