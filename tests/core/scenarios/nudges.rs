//! A stuck agent is interrupted before its run fails, and named rules stand beside the clocks.

use serde_json::{Value, json};

use crate::{
    Ruling, RunView, Verdict, Watchdog,
    engine::{message::Abilities, run::Task},
    protocol::{Clock, RunError, RunId, Sender, Status, Timestamp},
    tests::world::*,
};

fn hung(can: &str, body: Value) -> (World, RunId) {
    let mut world = World::new(&WEBHOOKS);
    world.abilities = Abilities::read(can);
    let id = world.active(body);
    world.send(&id, tool_start("a", "Bash"));
    (world, id)
}

fn take_nudge(world: &mut World, id: &RunId) {
    let nudge = world.messages(id, false).pop().unwrap();
    world.send(id, receipt(&nudge.message_id));
}

/// Answers the call of `fail_stalled_run` that is about this code.
fn rule(world: &mut World, id: &RunId, code: &str, ruling: Ruling) {
    let due = world.tasks.iter().rev().find_map(|(_, task)| match task {
        Task::Consult { error, due } if error.code == code => Some(*due),
        _ => None,
    });
    world.rule(id, due.unwrap(), Ok(ruling));
}

#[test]
fn a_hung_command_costs_two_nudges_and_only_then_the_run() {
    let (mut world, id) = hung("message, interrupt", json!({}));
    for used in 1..=2 {
        world.pass_beating(&id, "62m");
        let nudge = world.messages(&id, false).pop().unwrap();
        assert_eq!((nudge.from, nudge.interrupt), (Sender::Watchdog, true));
        let text: String = nudge.content.parse().unwrap();
        assert!(
            text.contains(r#"tool call ("Bash")"#) && text.contains("for 62m"),
            "{text}"
        );
        assert_eq!(world.record(&id).nudges_used, used);
        assert!(world.record(&id).watchdog.warned);
        world.reload();
        take_nudge(&mut world, &id);
        let watch = world.record(&id).watchdog;
        assert!(!watch.warned);
        assert_eq!(
            watch.clocks.last().unwrap().deadline,
            world.now + duration("1h")
        );
    }
    world.pass_beating(&id, "62m");
    assert_eq!(world.code(&id).unwrap(), "tool_timeout");
    assert_eq!(world.record(&id).nudges_used, 2);
    let told = world.webhooks("run.nudged");
    assert_eq!(told.len(), 2);
    assert_eq!(told[1]["run"]["nudgesUsed"], 2);
    assert_eq!(told[1]["message"]["from"], "watchdog");
}

#[test]
fn a_nudge_that_does_not_arrive_in_one_more_warning_fails_the_run_with_the_first_error() {
    let (mut world, id) = hung("message, interrupt", json!({}));
    world.pass_beating(&id, "63m 59s");
    assert_eq!(world.record(&id).status, Status::Running);
    world.pass("1s");
    assert_eq!(world.code(&id).unwrap(), "tool_timeout");
    assert_eq!(world.warnings(&id), ["tool_timeout"]);
    assert_eq!(world.webhooks("message.undelivered").len(), 1);
}

#[test]
fn an_outage_is_no_part_of_the_wait_for_a_nudge() {
    let (mut world, id) = hung("message, interrupt", json!({}));
    world.pass_beating(&id, "63m");
    world.outage("10m");
    world.pass_beating(&id, "1m");
    take_nudge(&mut world, &id);
    world.pass_beating(&id, "30m");
    assert_eq!(world.record(&id).status, Status::Running);
}

#[test]
fn the_default_fails_at_once_where_it_cannot_or_should_not_interrupt() {
    for (can, body) in [
        ("message", json!({})),
        ("", json!({})),
        ("message, interrupt", json!({"nudges": 0})),
        ("message, interrupt", json!({"onStall": "detach"})),
        (
            "message, interrupt",
            json!({"timeouts": {"run": "1h", "tool": "2h"}}),
        ),
    ] {
        let (mut world, id) = hung(can, body);
        world.pass_beating(&id, "62m");
        assert_eq!(world.record(&id).status, Status::Failed);
        assert_eq!(world.messages(&id, false), []);
    }
}

#[test]
fn an_override_can_fail_at_once_and_its_interrupt_is_a_failure_without_a_nudge_to_spend() {
    let own = || Ruling::Fail(RunError::new("own", "no"));
    let interrupt = || Ruling::Interrupt("wake up".into());
    for (can, nudges, ruling, code) in [
        ("message, interrupt", 2, own(), Some("own")),
        ("message, interrupt", 0, interrupt(), Some("tool_timeout")),
        ("message", 2, interrupt(), Some("tool_timeout")),
        ("message, interrupt", 2, interrupt(), None),
    ] {
        let (mut world, id) = hung(can, json!({"nudges": nudges}));
        world.hooks_return = false;
        world.pass_beating(&id, "62m");
        rule(&mut world, &id, "tool_timeout", ruling);
        assert_eq!(world.code(&id).as_deref(), code);
    }
}

#[test]
fn extending_one_rule_extends_no_other_and_hides_no_clock() {
    struct Strict;
    impl Watchdog for Strict {
        fn rules(&self, _: &RunView<'_>, _: Timestamp) -> Vec<Verdict> {
            vec![
                Verdict::rule("first", "broken"),
                Verdict::rule("second", "broken"),
            ]
        }
    }
    let mut world = World::with_watchdog(&[], Strict);
    world.hooks_return = false;
    let id = world.active(json!({}));
    world.pass("1m");
    let watch = world.record(&id).watchdog;
    assert_eq!(
        (watch.clock, watch.warned, watch.rules.len()),
        (Some(Clock::Custom), true, 2)
    );
    world.pass("61s");
    rule(&mut world, &id, "second", Ruling::Extend(duration("1h")));
    rule(&mut world, &id, "first", Ruling::Extend(duration("200s")));
    world.pass("201s");
    assert_eq!(world.warnings(&id), ["first", "second", "stalled", "first"]);
    assert_eq!(world.record(&id).watchdog.clock, Some(Clock::Stall));
}

#[test]
fn a_judges_own_rules_are_extended_by_their_codes() {
    struct ByEvents;
    impl Watchdog for ByEvents {
        fn judge(&self, run: &RunView<'_>, _: Timestamp) -> Verdict {
            Verdict::rule(
                if run.open().is_empty() {
                    "idle"
                } else {
                    "working"
                },
                "broken",
            )
        }
    }
    let mut world = World::with_watchdog(&[], ByEvents);
    world.hooks_return = false;
    let id = world.active(json!({}));
    world.pass("121s");
    rule(&mut world, &id, "idle", Ruling::Extend(duration("1h")));
    world.send(&id, tool_start("a", "Bash"));
    world.pass("1s");
    assert_eq!(world.warnings(&id), ["idle", "working"]);
}

#[test]
fn busy_commands_are_shown_and_are_no_activity() {
    let (mut world, id) = hung("", json!({}));
    world.pass("30m");
    let since = world.now;
    for _ in 0..2 {
        world.send(&id, custom("supervisor.processes", json!({"busy": true})));
        world.pass("15m");
    }
    world.reload();
    assert_eq!(
        world.wire(&id)["agent"]["processes"],
        json!({"busy": true, "since": since})
    );
    assert_eq!(world.warnings(&id), ["tool_timeout"]);
}
