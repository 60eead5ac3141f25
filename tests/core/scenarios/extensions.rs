//! `PATCH {extend}` gives a run the whole of the time, whichever clocks are out.

use serde_json::{Value, json};

use crate::{
    RunView, Verdict, Watchdog,
    protocol::{Clock, CountdownKind, ErrorCode, RunError, RunId, Timestamp},
    tests::world::*,
};

fn extend(world: &mut World, id: &RunId, by: &str) {
    world.patch(id, json!({"extend": {"by": by}})).unwrap();
}

fn limits(world: &World, id: &RunId) -> [Value; 4] {
    let timeouts = &world.wire(id)["timeouts"];
    ["stall", "tool", "heartbeat", "run"].map(|name| timeouts[name].clone())
}

#[test]
fn no_warning_comes_until_the_whole_extension_has_passed() {
    for seed in 0..200 {
        let (mut world, id, is_beating) = World::in_any_state(seed);
        let next = world.verdict(&id).next.unwrap();
        let from = match next.kind {
            CountdownKind::Warning => next.at,
            _ => world.now,
        };
        let warnings = world.warnings(&id).len();
        extend(&mut world, &id, "15m");
        assert!(!world.record(&id).watchdog.warned, "seed {seed}");
        world.pass_as_before(&id, is_beating, from + duration("14m 59s 999ms"));
        assert_eq!(world.warnings(&id).len(), warnings, "seed {seed}");
        world.pass_as_before(&id, is_beating, from + duration("15m 1s"));
        assert_eq!(world.warnings(&id).len(), warnings + 1, "seed {seed}");
    }
}

#[test]
fn only_the_limits_that_are_in_the_way_are_raised() {
    for (run, silence, by, expected) in [
        ("none", "1m", "15m", ["20m", "1h", "90s", "none"]),
        ("2h", "6m", "15m", ["21m", "1h", "90s", "2h"]),
        ("10m", "6m", "15m", ["21m", "1h", "90s", "25m"]),
        ("330s", "6m", "15m", ["21m", "1h", "90s", "21m"]),
        ("10m", "6m", "none", ["none", "1h", "90s", "10m"]),
        ("330s", "6m", "none", ["none", "1h", "90s", "none"]),
    ] {
        let mut world = World::new(&[]);
        let id = world.active(json!({"timeouts": {"run": run}}));
        world.pass_beating(&id, silence);
        extend(&mut world, &id, by);
        assert_eq!(limits(&world, &id), expected, "{run} {silence} {by}");
    }
}

#[test]
fn a_named_limit_is_raised_alone_and_from_what_is_in_effect() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"timeouts": {"stall": "2h", "run": "1m"}}));
    for limit in ["tool", "answer"] {
        let patch = json!({"extend": {"by": "1h", "limit": limit}});
        world.patch(&id, patch).unwrap();
    }
    assert_eq!(limits(&world, &id), ["2h", "3h", "90s", "1m"]);
    assert_eq!(world.wire(&id)["timeouts"]["answer"], "25h");
}

#[test]
fn a_refused_extension_changes_nothing() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"timeouts": {"stall": "none"}}));
    let before = world.record(&id);
    for (extend, cause) in [
        (json!({"by": "15m"}), "no limit is counting down"),
        (
            json!({"by": "none", "limit": "linger"}),
            "cannot be \"none\"",
        ),
    ] {
        let patch = json!({"extend": extend, "nudges": 7});
        let fault = world.patch(&id, patch).unwrap_err();
        assert_eq!(fault.code, ErrorCode::InvalidRequest);
        assert!(fault.message.contains(cause), "{}", fault.message);
        assert_eq!(world.record(&id), before);
    }
}

#[test]
fn a_limit_never_grows_past_what_storage_can_read_back() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    for _ in 0..3 {
        extend(&mut world, &id, "99y");
    }
    world.reload();
    assert_eq!(limits(&world, &id)[0], "878400h");
}

#[test]
fn a_loop_and_an_apps_own_judge_and_rules_are_held_too() {
    struct Strict;
    impl Watchdog for Strict {
        fn judge(&self, run: &RunView<'_>, now: Timestamp) -> Verdict {
            match run.updated_at() + duration("10s") {
                due if due > now => Verdict::LookAgain(due),
                _ => Verdict::Overdue(Clock::Stall, RunError::new("slow", "too slow")),
            }
        }

        fn rules(&self, run: &RunView<'_>, now: Timestamp) -> Vec<Verdict> {
            vec![match run.started_at() + duration("5m") {
                due if due > now => Verdict::LookAgain(due),
                _ => Verdict::rule("old", "too old"),
            }]
        }
    }
    let mut world = World::with_watchdog(&[], Strict);
    let id = world.active(json!({"onLoop": "stop"}));
    for _ in 0..10 {
        let call = tool_call("c", "Edit", "{}", "no", 5);
        world.append(&id, None, &call).unwrap();
    }
    world.pass("1m");
    assert_eq!(world.warnings(&id), ["loop", "slow"]);
    extend(&mut world, &id, "15m");
    world.reload();
    world.pass("899s");
    assert!(!world.record(&id).watchdog.warned);
    world.pass("1s");
    assert_eq!(world.warnings(&id), ["loop", "slow", "slow", "loop"]);
}
