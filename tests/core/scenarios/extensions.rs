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

#[test]
fn no_limit_also_holds_a_rule_that_has_not_warned_yet() {
    struct Old;
    impl Watchdog for Old {
        fn rules(&self, run: &RunView<'_>, now: Timestamp) -> Vec<Verdict> {
            vec![match run.started_at() + duration("2m") {
                due if due > now => Verdict::LookAgain(due),
                _ => Verdict::rule("old", "too old"),
            }]
        }
    }
    let mut world = World::with_watchdog(&[], Old);
    let id = world.active(json!({}));
    extend(&mut world, &id, "none");
    world.pass_beating(&id, "6m");
    assert_eq!(world.warnings(&id), ["stalled"]);
}

#[test]
fn a_judge_that_polls_does_not_hide_the_clocks() {
    struct Polling;
    impl Watchdog for Polling {
        fn judge(&self, run: &RunView<'_>, now: Timestamp) -> Verdict {
            (run.default_verdict(now)).or_look_again(now + duration("1s"))
        }
    }
    let mut world = World::with_watchdog(&[], Polling);
    let id = world.active(json!({}));
    assert_eq!(world.verdict(&id).next, None);
    extend(&mut world, &id, "15m");
    assert_eq!(limits(&world, &id), ["20m", "1h", "90s", "none"]);
}

#[test]
fn an_agent_that_beats_slowly_is_not_taken_for_unheard() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"timeouts": {"heartbeat": "5m", "stall": "40m"}}));
    for _ in 0..2 {
        world.heartbeat(&id);
        world.pass("60s");
    }
    world.reload();
    assert_eq!(world.verdict(&id).state, "quiet");
    extend(&mut world, &id, "15m");
    assert_eq!(limits(&world, &id), ["55m", "1h", "5m", "none"]);
    world.pass("30s");
    assert_eq!(world.verdict(&id).state, "unheard");
}

#[test]
fn a_waiting_call_gains_the_time_if_it_would_cut_the_extension_short() {
    for (tool, timeouts, run_after, call_gains) in [
        (json!({}), json!({}), "none", "15m"),
        (json!({"timeout": "2m"}), json!({}), "none", "15m"),
        (json!({"timeout": "2m"}), json!({"run": "5m"}), "20m", "15m"),
        (
            json!({}),
            json!({"run": "5m", "answer": "9m"}),
            "20m",
            "15m",
        ),
        (json!({}), json!({"run": "5m"}), "20m", "0s"),
    ] {
        let mut world = World::new(&[]);
        let mut tools = json!([tool]);
        tools[0]["name"] = json!("publish");
        let id = world.active(json!({"tools": tools, "timeouts": timeouts}));
        world.call(&id, "publish");
        let deadline = |world: &World| {
            let page = world.thread.calls(&id, None, Default::default()).unwrap();
            page.calls[0].deadline.unwrap()
        };
        let due = deadline(&world);
        extend(&mut world, &id, "15m");
        assert_eq!(limits(&world, &id)[3], run_after, "{tool} {timeouts}");
        let gained = deadline(&world).since(due);
        assert_eq!(
            gained,
            humantime::parse_duration(call_gains).unwrap(),
            "{tool} {timeouts}"
        );
    }
}
