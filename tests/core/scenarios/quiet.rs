//! Long waits in which a limit must not run out, or something must not be done again.

use serde_json::{Value, json};

use crate::{
    engine::{
        bridge::Decision,
        run::{RunInput, RunnerAnswer, Task},
    },
    protocol::{BridgeState, Phase, RunId, Seq, Status},
    tests::world::*,
};

/// The entries of the run's log that hold a `CUSTOM` event of this name.
fn entries(world: &World, id: &RunId, name: &str) -> Vec<Value> {
    let page = world.thread.event_page(id, Seq::NONE, true, 1000).unwrap();
    let page: Value = serde_json::from_str(&page).unwrap();
    let all = page["events"].as_array().unwrap().iter();
    all.filter(|entry| entry["chunk"]["name"] == name)
        .cloned()
        .collect()
}

/// One field of each of the run's `CUSTOM` events of this name.
fn fields(world: &World, id: &RunId, name: &str, field: &str) -> Vec<Value> {
    let entries = entries(world, id, name).into_iter();
    entries
        .map(|entry| entry["chunk"]["value"][field].clone())
        .collect()
}

#[test]
fn an_approval_outlasts_the_stall_limit_and_the_tools_own_and_then_the_clock_runs_again() {
    let mut world = World::new(&[]);
    let tool = json!({"name": "publish", "approval": true, "timeout": "1m"});
    let id = world.active(json!({"tools": [tool]}));
    let call = world.call(&id, "publish");
    world.pass("25m");
    assert!(world.warnings(&id).is_empty());
    world.decide(&id, call, Decision::Approve).unwrap();
    world.decide(&id, call, Decision::Answer(ok())).unwrap();
    assert_eq!(world.answers[&(id.clone(), call)], ok());
    assert_eq!(
        fields(&world, &id, "runwarden.call", "state"),
        ["approval", "pending", "done"]
    );

    let due = world.now + duration("5m");
    let deadline = due + duration("2m");
    world.pass("7m");
    let [warning] = &entries(&world, &id, "runwarden.warning")[..] else {
        panic!("there must be one warning")
    };
    assert_eq!(warning["at"], due.0);
    assert_eq!(warning["chunk"]["value"]["clock"], "stall");
    assert_eq!(warning["chunk"]["value"]["code"], "stalled");
    assert_eq!(warning["chunk"]["value"]["deadline"], deadline.0);
    let record = world.wire(&id);
    assert_eq!(record["status"], "failed");
    assert_eq!(record["error"]["code"], "stalled");
    assert_eq!(record["finishedAt"], deadline.0);
    let last = world.events(&id, false).pop().unwrap();
    assert_eq!(last["type"], "RUN_ERROR");
    for field in ["code", "message"] {
        assert_eq!(last[field], record["error"][field]);
    }
}

#[test]
fn no_stall_precedes_first_contact_and_no_heartbeat_is_missed_that_was_never_sent() {
    let mut world = World::new(&[]);
    let id = world.create(json!({"timeouts": {"connect": "1h"}}));
    world.pass("30m");
    world.send(&id, tool_start("c1", "Bash"));
    world.pass("30m");
    assert_eq!(world.record(&id).status, Status::Running);
    assert!(world.warnings(&id).is_empty());
}

#[test]
fn a_withdrawn_warning_does_not_fail_the_run_at_its_deadline() {
    for is_extended in [false, true] {
        let mut world = World::new(&[]);
        let id = world.active(json!({}));
        let last_activity = world.now;
        world.pass("6m");
        let record = world.record(&id);
        let deadline = record.watchdog.deadline.unwrap();
        assert_eq!(
            fields(&world, &id, "runwarden.warning", "deadline"),
            [deadline.0]
        );
        assert_eq!(record.updated_at, last_activity);
        if is_extended {
            let longer = json!({"timeouts": {"stall": "1h"}});
            world.patch(&id, longer).unwrap();
        } else {
            world.send(&id, tool_start("c1", "Bash"));
        }
        assert!(!world.record(&id).watchdog.warned);
        world.pass_until(deadline + duration("10m"));
        let record = world.record(&id);
        assert_eq!(record.status, Status::Running);
        assert!(!record.watchdog.warned);
    }
}

#[test]
fn a_warning_has_no_deadline_under_warn_until_the_policy_changes() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"onStall": "warn"}));
    world.pass_beating(&id, "20m");
    assert_eq!(world.warnings(&id), ["stalled"]);
    assert_eq!(
        fields(&world, &id, "runwarden.warning", "deadline"),
        [Value::Null]
    );
    world.send(&id, text("still here"));
    world.pass_beating(&id, "20m");
    assert_eq!(world.warnings(&id).len(), 2);
    assert_eq!(world.record(&id).status, Status::Running);
    world.patch(&id, json!({"onStall": "stop"})).unwrap();
    world.pass_beating(&id, "3m");
    assert_eq!(world.record(&id).status, Status::Failed);
    assert_eq!(world.wire(&id)["error"]["code"], "stalled");
}

#[test]
fn no_clock_runs_while_a_run_is_stopping() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.cancel(&id, json!({})).unwrap();
    let timeouts = json!({"stall": "1s", "run": "1s", "warning": "1s"});
    world.patch(&id, json!({"timeouts": timeouts})).unwrap();
    world.pass("45s");
    let record = world.record(&id);
    assert_eq!(record.phase, Phase::Stopping);
    assert_eq!(record.watchdog.clock, None);
    assert!(!record.watchdog.warned);
}

#[test]
fn no_clock_runs_while_a_run_is_queued() {
    let mut world = World::new(&[]);
    let first = world.active(json!({"timeouts": {"stall": "none"}}));
    let timeouts = json!({"connect": "1m", "run": "4m", "stall": "1m", "heartbeat": "1m"});
    let id = world.create(json!({"timeouts": timeouts}));
    world.heartbeat(&id);
    world.pass("1h");
    let record = world.record(&id);
    assert_eq!(record.phase, Phase::Queued);
    assert_eq!(record.last_seq, Seq::NONE);
    assert_eq!(record.watchdog.clock, None);
    world.exit(&first, json!({"code": 0})).unwrap();
    world.pass("59999ms");
    assert!(world.warnings(&id).is_empty());
    world.pass("1ms");
    assert!(world.record(&id).watchdog.warned);
}

#[test]
fn a_bridge_lingers_for_as_long_as_any_kind_of_contact_comes() {
    let contacts: [fn(&mut World, &RunId); 3] = [
        |world, id| drop(world.heartbeat(id)),
        |world, id| drop(world.send(id, text("late"))),
        |world, id| world.notify(id, RunInput::BridgeRequest),
    ];
    for contact in contacts {
        let mut world = World::new(&[]);
        let id = world.active(json!({}));
        world.send(&id, finished());
        for _ in 0..4 {
            contact(&mut world, &id);
            world.pass("50m");
        }
        assert_eq!(world.call_and_return(&id), ok());
        world.pass("1h");
        assert_eq!(world.record(&id).bridge.state, BridgeState::Closed);
    }
}

#[test]
fn a_bridge_lingers_while_a_call_is_unanswered() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"tools": [{"name": "publish"}]}));
    let call = world.call(&id, "publish");
    world.send(&id, finished());
    world.pass("3h");
    world.decide(&id, call, Decision::Answer(ok())).unwrap();
    assert_eq!(world.answers[&(id.clone(), call)], ok());
    world.pass("1h");
    assert_eq!(world.record(&id).bridge.state, BridgeState::Closed);
}

#[test]
fn the_next_run_waits_for_as_long_as_a_detached_agent_is_heard() {
    let mut world = World::new(&[]);
    let first = world.active(json!({"onStall": "detach"}));
    let next = world.create(json!({}));
    world.pass_beating(&first, "3h");
    assert_eq!(world.wire(&first)["error"]["code"], "stalled");
    assert_eq!(world.record(&next).phase, Phase::Queued);
    world.pass("1h");
    assert_eq!(world.record(&next).phase, Phase::Starting);
    assert_eq!(world.record(&first).bridge.state, BridgeState::Closed);
}

#[test]
fn a_launch_whose_answers_are_lost_is_repeated_only_until_first_contact() {
    let mut world = World::new(&RUNNER);
    let id = world.create(json!({}));
    for is_heard in [false, true] {
        let Some((_, Task::Launch { attempt })) = world.tasks.pop() else {
            panic!("no launch")
        };
        if is_heard {
            world.heartbeat(&id);
        }
        world.answer_launch(&id, attempt, RunnerAnswer::NoAnswer("reset".into()));
        world.pass("30s");
    }
    assert_eq!(world.started.len(), 2);
    assert_eq!(world.record(&id).phase, Phase::Active);
}

#[test]
fn events_send_nothing_to_the_index() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    let before = world.delivered.len();
    for _ in 0..30 {
        world.send(&id, text("more"));
        world.pass("1s");
    }
    assert_eq!(world.delivered.len(), before);
    world.send(&id, finished());
    assert!(world.delivered.len() > before);
}
