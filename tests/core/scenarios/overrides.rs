use serde_json::json;

use crate::{
    Ruling, RunView, Verdict, Watchdog,
    engine::run::Task,
    protocol::{BridgeState, Clock, ErrorCode, Phase, RunError, RunId, Status, Timestamp},
    tests::world::*,
};

/// A run whose `fail_stalled_run` is executing, and what identifies that consultation.
fn consulting() -> (World, RunId, Timestamp) {
    let mut world = World::new(&[]);
    world.hooks_return = false;
    let id = world.active(json!({}));
    world.pass("7m");
    let Some((_, Task::Consult { due, .. })) = world.tasks.pop() else {
        panic!("not consulted")
    };
    (world, id, due)
}

#[test]
fn the_default_applies_when_an_override_errs() {
    let (mut world, id, due) = consulting();
    world.rule(&id, due, Err("no sandbox".into()));
    assert_eq!(world.wire(&id)["error"]["code"], "stalled");
}

#[test]
fn the_default_applies_with_no_traffic_when_an_override_never_returns() {
    let (mut world, id, _) = consulting();
    world.pass("31s");
    assert_eq!(world.wire(&id)["error"]["code"], "stalled");
}

#[test]
fn activity_during_an_override_wins() {
    let (mut world, id, due) = consulting();
    world.send(&id, text("alive"));
    world.rule(&id, due, Ok(Ruling::Fail(RunError::new("x", "y"))));
    assert_eq!(world.record(&id).status, Status::Running);
}

#[test]
fn an_extension_holds_one_clock_and_is_followed_by_a_new_warning() {
    let (mut world, id, due) = consulting();
    world.hooks_return = true;
    world.rule(&id, due, Ok(Ruling::Extend(duration("1h"))));
    world.pass("61m");
    assert_eq!(
        (world.warnings(&id).len(), world.record(&id).status),
        (2, Status::Running)
    );

    let (mut world, id, due) = consulting();
    world.hooks_return = true;
    world.rule(&id, due, Ok(Ruling::Extend(duration("1h"))));
    world.heartbeat(&id);
    world.pass("210s");
    assert_eq!(world.wire(&id)["error"]["code"], "agent_lost");
}

#[test]
fn no_judge_can_skip_the_warning_or_close_the_bridge() {
    struct Harsh;
    impl Watchdog for Harsh {
        fn judge(&self, _: &RunView<'_>, _: Timestamp) -> Verdict {
            Verdict::Overdue(Clock::Custom, RunError::new("over_budget", "too dear"))
        }
    }
    let mut world = World::with_watchdog(&[], Harsh);
    let id = world.active(json!({}));
    world.pass("2m");
    assert_eq!(
        (world.warnings(&id), world.record(&id).status),
        (vec![json!("over_budget")], Status::Running)
    );
    world.pass("1s");
    assert_eq!(world.wire(&id)["error"]["code"], "over_budget");
    assert_eq!(world.record(&id).bridge.state, BridgeState::Lingering);
}

#[test]
fn a_judge_that_names_the_past_does_not_spin_the_alarm() {
    struct Backward;
    impl Watchdog for Backward {
        fn judge(&self, _: &RunView<'_>, _: Timestamp) -> Verdict {
            Verdict::LookAgain(Timestamp(0))
        }
    }
    let mut world = World::with_watchdog(&[], Backward);
    world.active(json!({}));
    world.pass("1m");
    assert_eq!(world.alarms_set, 61);
}

#[test]
fn a_clean_up_that_fails_six_times_across_a_restart_is_retried_until_it_succeeds() {
    let mut world = World::new(&[]);
    world.hooks_return = false;
    let id = world.active(json!({}));
    world.exit(&id, json!({"code": 0})).unwrap();
    let ended = world.record(&id);
    for failure in 1..=7 {
        assert_eq!(world.delete(&id).unwrap_err().code, ErrorCode::NotSettled);
        let (_, task) = world.tasks.pop().unwrap();
        assert_eq!(
            task,
            Task::CleanUp {
                attempt: failure,
                thread_idle: true
            }
        );
        match failure {
            3 => world.outage("5s"),
            7 => world.finish_clean_up(&id, 7, Ok(())),
            _ => world.finish_clean_up(&id, failure, Err("busy".into())),
        }
        world.pass("9s");
    }
    assert_eq!(world.record(&id), ended);
    assert_eq!((world.tasks.len(), world.thread.deadline()), (0, None));
}

#[test]
fn a_clean_up_is_given_up_after_a_day() {
    let mut world = World::new(&[]);
    world.hooks_return = false;
    let id = world.active(json!({}));
    world.exit(&id, json!({"code": 0})).unwrap();
    world.pass("23h");
    assert!(world.thread.deadline().is_some());
    world.pass("2h");
    assert_eq!(world.thread.deadline(), None);
}

#[test]
fn no_run_starts_while_a_clean_up_executes() {
    let mut world = World::new(&[]);
    world.hooks_return = false;
    let (first, second) = (world.active(json!({})), world.create(json!({})));
    world.exit(&first, json!({"code": 0})).unwrap();
    let third = world.create(json!({"ifBusy": "parallel"}));
    assert_eq!(
        world.tasks,
        [(
            first.clone(),
            Task::CleanUp {
                attempt: 1,
                thread_idle: false
            }
        )]
    );
    assert_eq!(
        [&second, &third].map(|id| world.record(id).phase),
        [Phase::Queued; 2]
    );
    world.finish_clean_up(&first, 1, Ok(()));
    assert_eq!(
        [&second, &third].map(|id| world.record(id).phase),
        [Phase::Starting; 2]
    );
}

#[test]
fn the_last_clean_up_of_a_thread_is_told_that_it_is_idle() {
    let mut world = World::new(&[]);
    for id in [world.active(json!({})), world.create(json!({}))] {
        world.cancel(&id, json!({"force": true})).unwrap();
    }
    let told = [false, true].map(|thread_idle| Task::CleanUp {
        attempt: 1,
        thread_idle,
    });
    assert!(world.started.iter().map(|(_, task)| task).eq(&told));
}

#[test]
fn one_silence_has_one_warning_whichever_clock_a_judge_names() {
    struct Stubborn;
    impl Watchdog for Stubborn {
        fn judge(&self, _: &RunView<'_>, _: Timestamp) -> Verdict {
            Verdict::Overdue(Clock::Stall, RunError::new("stalled", "quiet"))
        }
    }
    let mut world = World::with_watchdog(&[("ON_STALL", "warn")], Stubborn);
    let id = world.active(json!({}));
    world.send(&id, tool_start("c", "Bash"));
    world.pass("2h");
    assert_eq!(world.warnings(&id), ["stalled"]);
}

#[test]
fn an_override_that_a_restart_cuts_off_is_asked_again_three_times_in_all() {
    let (mut world, id, _) = consulting();
    for _ in 0..2 {
        world.outage("1s");
        world.pass("126s");
        assert!(matches!(world.tasks[..], [(_, Task::Consult { .. })]));
        assert_eq!(world.record(&id).status, Status::Running);
    }
    world.outage("1s");
    world.pass("126s");
    assert_eq!(world.wire(&id)["error"]["code"], "stalled");
}

/// Never minds a silence, and objects to a run that is over ten minutes old.
struct AgeOnly;

impl Watchdog for AgeOnly {
    fn judge(&self, run: &RunView<'_>, now: Timestamp) -> Verdict {
        match run.started_at() + duration("10m") {
            deadline if deadline > now => Verdict::LookAgain(deadline),
            _ => Verdict::Overdue(Clock::Custom, RunError::new("old", "too old")),
        }
    }
}

#[test]
fn extending_a_custom_rule_brings_back_no_silence_clock_but_still_notices_a_lost_agent() {
    let mut world = World::with_watchdog(&[], AgeOnly);
    world.hooks_return = false;
    let id = world.active(json!({}));
    world.pass_beating(&id, "12m");
    let Some((_, Task::Consult { due, .. })) = world.tasks.pop() else {
        panic!("not consulted")
    };
    world.rule(&id, due, Ok(Ruling::Extend(duration("1h"))));
    world.pass_beating(&id, "50m");
    assert_eq!(world.warnings(&id), ["old"]);
    world.pass("90s");
    assert_eq!(world.warnings(&id), ["old", "agent_lost"]);
}

#[test]
fn a_verdict_on_the_clock_for_unknown_values_is_stored_as_custom() {
    struct Odd;
    impl Watchdog for Odd {
        fn judge(&self, _: &RunView<'_>, _: Timestamp) -> Verdict {
            Verdict::Overdue(Clock::Other, RunError::new("odd", "a rule of the app's"))
        }
    }
    let mut world = World::with_watchdog(&[], Odd);
    let id = world.active(json!({}));
    world.pass("5s");
    world.reload();
    assert_eq!(world.wire(&id)["watchdog"]["clock"], "custom");
}
