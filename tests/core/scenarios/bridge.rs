use serde_json::json;

use crate::{
    engine::{
        bridge::Decision,
        run::{RunInput, Task},
        thread::Joined,
    },
    protocol::{BridgeState, ErrorCode, Status},
    tests::world::*,
};

#[test]
fn a_slow_host_tool_gives_its_result_and_pauses_the_stall_clock() {
    let mut world = World::new(&[("STALL_TIMEOUT", "10s")]);
    let id = world.active(json!({}));
    let call = world.call(&id, "once");
    world.pass("75s");
    world.finish_call(&id, call);
    assert_eq!(world.answers[&(id.clone(), call)], ok());
    assert!(world.warnings(&id).is_empty());
}

#[test]
fn each_wait_of_a_call_has_its_own_limit_and_the_run_goes_on() {
    let tools = json!([{"name": "ask"}, {"name": "soon", "timeout": "1m"}, {"name": "gate", "timeout": "1m", "approval": true}]);
    for (name, limit) in [
        ("once", "10m"),
        ("ask", "24h"),
        ("soon", "1m"),
        ("gate", "24h"),
    ] {
        let mut world = World::new(&[]);
        let id = world.active(json!({"tools": tools}));
        let call = world.call(&id, name);
        world.pass(limit);
        assert!(world.error_of(&id, call).contains(limit), "{name}");
        assert_eq!(
            (world.record(&id).status, world.record(&id).updated_at),
            (Status::Running, world.now)
        );
    }
}

#[test]
fn a_key_joins_its_call_or_gets_its_stored_result_even_from_a_closed_bridge() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"tools": [{"name": "ask"}]}));
    let Ok(Joined::Waiting(call)) = world.try_call(&id, "ask", Some("k")) else {
        panic!()
    };
    world.outage("1s");
    assert_eq!(
        world.try_call(&id, "ask", Some("k")),
        Ok(Joined::Waiting(call))
    );
    assert_eq!(
        world.try_call(&id, "once", Some("k")).unwrap_err().code,
        ErrorCode::IdempotencyConflict
    );
    world.decide(&id, call, Decision::Answer(ok())).unwrap();
    world.exit(&id, json!({"code": 0})).unwrap();
    assert_eq!(
        world.try_call(&id, "ask", Some("k")),
        Ok(Joined::Answered(ok()))
    );
    assert_eq!(
        world.try_call(&id, "ask", Some("new")).unwrap_err().code,
        ErrorCode::Closed
    );
}

#[test]
fn a_restart_repeats_only_idempotent_calls() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    let (once, again) = (world.call(&id, "once"), world.call(&id, "again"));
    world.outage("1s");
    assert!(world.error_of(&id, once).contains("outcome is unknown"));
    assert!(matches!(world.tasks[..], [(_, Task::Execute { call, .. })] if call == again));
}

#[test]
fn a_waiting_call_that_nobody_is_connected_to_is_cancelled_counting_afresh_after_a_restart() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"tools": [{"name": "ask"}]}));
    let call = world.call(&id, "ask");
    world.notify(&id, RunInput::CallerLeft(call));
    assert!(world.thread.must_stay_awake());
    world.pass("4m");
    world.outage("10m");
    // The limit, and five seconds in which to reconnect.
    world.pass("304s");
    assert_eq!(world.record(&id).waiting_calls, 1);
    world.pass("1s");
    assert!(world.error_of(&id, call).contains("nobody was connected"));
    assert!(!world.thread.must_stay_awake());
}

#[test]
fn contact_renews_a_lingering_bridge_for_a_day_at_most() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.send(&id, finished());
    for _ in 0..28 {
        world.pass("50m");
        assert_eq!(world.call_and_return(&id), ok());
    }
    world.pass("40m");
    assert!(
        world
            .try_call(&id, "once", None)
            .unwrap_err()
            .message
            .contains("24h")
    );
}

#[test]
fn a_late_alarm_listens_before_it_closes_a_lingering_bridge() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.send(&id, finished());
    world.outage("2h");
    world.pass("124s");
    assert_eq!(world.record(&id).bridge.state, BridgeState::Lingering);
    world.pass("1s");
    assert_eq!(world.record(&id).bridge.state, BridgeState::Closed);
    assert_eq!(world.send(&id, text("the log is still open")).offset, 3);
}

#[test]
fn a_cancelled_agent_keeps_its_tools_for_the_stop_window() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.cancel(&id, json!({"reason": "enough"})).unwrap();
    world.pass("49s");
    assert_eq!(world.call_and_return(&id), ok());
    world.pass("1s");
    assert_eq!(
        world.wire(&id)["error"],
        json!({"code": "aborted", "message": "enough"})
    );
    assert_eq!(
        world.try_call(&id, "once", None).unwrap_err().code,
        ErrorCode::Closed
    );
}

#[test]
fn closing_gives_executing_calls_two_seconds() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"tools": [{"name": "ask"}]}));
    let [quick, slow, waiting] = ["once", "once", "ask"].map(|name| world.call(&id, name));
    world.exit(&id, json!({"code": 0})).unwrap();
    world.pass("1999ms");
    world.finish_call(&id, quick);
    world.pass("1ms");
    assert_eq!(world.answers[&(id.clone(), quick)], ok());
    for call in [slow, waiting] {
        assert_eq!(
            world.error_of(&id, call),
            "the bridge is closed: the agent has exited"
        );
    }
}

#[test]
fn a_late_alarm_does_not_lift_the_days_limit_on_lingering() {
    let mut world = World::new(&[("LINGER_TIMEOUT", "48h")]);
    let id = world.active(json!({}));
    world.send(&id, finished());
    world.outage("25h");
    world.pass_beating(&id, "121s");
    assert_eq!(world.record(&id).bridge.state, BridgeState::Closed);
}

#[test]
fn a_runs_calls_cannot_fill_its_threads_storage() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.heartbeat(&id);
    for run in world.store.0.data.borrow_mut().runs.values_mut() {
        let [.., progress] = &mut run.json;
        *progress = progress.replace(r#""call_bytes":0"#, r#""call_bytes":1073741823"#);
    }
    world.reload();
    assert_eq!(world.call_and_return(&id), ok());
    assert_eq!(
        world.try_call(&id, "once", None).unwrap_err().code,
        ErrorCode::TooLarge
    );
}

#[test]
fn a_call_that_is_rejoined_after_its_bridges_last_moment_gets_its_answer() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.try_call(&id, "once", Some("k")).unwrap();
    world.cancel(&id, json!({"force": true})).unwrap();
    // The alarm is due, and has not rung yet.
    world.now = world.now + duration("2s");
    let Ok(Joined::Answered(outcome)) = world.try_call(&id, "once", Some("k")) else {
        panic!("the caller would wait for ever")
    };
    assert!(outcome.error().unwrap().contains("the bridge is closed"));
}
