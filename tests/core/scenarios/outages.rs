//! A warning counts only time in which the agent could have been heard.

use serde_json::json;

use crate::{
    engine::run::AgentRequest,
    protocol::{BridgeState, ErrorCode, RunId, Status},
    tests::world::*,
};

/// A run that has just been warned of a silence.
fn warned() -> (World, RunId) {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.pass("5m");
    assert_eq!(world.warnings(&id), ["stalled"]);
    (world, id)
}

#[test]
fn an_outage_of_any_length_starts_the_warning_afresh_with_time_to_reconnect() {
    for outage in ["1ms", "8s", "9s", "10s", "11s", "18s", "1h"] {
        let (mut world, id) = warned();
        world.pass("111s");
        world.outage(outage);
        let deadline = world.now + duration("125s");
        assert_eq!(world.record(&id).watchdog.deadline, Some(deadline));
        world.pass("124999ms");
        assert_eq!(world.record(&id).status, Status::Running, "{outage}");
        world.pass("1ms");
        assert_eq!(world.wire(&id)["error"]["code"], "stalled", "{outage}");
    }
}

#[test]
fn a_crash_loop_of_any_length_fails_no_run() {
    let (mut world, id) = warned();
    for _ in 0..500 {
        world.outage("30s");
        world.pass("2s");
    }
    assert_eq!(world.send(&id, text("still here")).status, Status::Running);
    assert!(!world.record(&id).watchdog.warned);
}

#[test]
fn a_warning_given_on_return_from_an_outage_leaves_time_to_reconnect() {
    let mut world = World::new(&[("WARNING_TIMEOUT", "1s")]);
    let id = world.active(json!({}));
    world.outage("301s");
    world.pass("5s");
    assert_eq!(world.warnings(&id), ["stalled"]);
    assert_eq!(world.send(&id, text("back")).status, Status::Running);
}

#[test]
fn an_answer_that_storage_refused_starts_the_warning_afresh() {
    let (mut world, id) = warned();
    world.pass("119s");
    world.store.0.failing.set(true);
    world.append(&id, None, &[text("alive")]).unwrap_err();
    world.store.0.failing.set(false);
    world.pass("124s");
    assert_eq!(world.record(&id).status, Status::Running);
}

#[test]
fn the_object_stays_awake_through_a_warning_unless_a_link_would_show_a_restart() {
    let (mut world, id) = warned();
    assert!(world.thread.must_stay_awake());
    assert!(world.thread.deadline() <= Some(world.now + duration("1m")));
    world.open_link(&id).unwrap();
    assert!(world.record(&id).watchdog.warned && !world.thread.must_stay_awake());
}

#[test]
fn a_short_outage_across_the_end_of_linger_leaves_the_bridge_open() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.send(&id, finished());
    world.pass("3595s");
    world.outage("8s");
    world.pass("5s");
    assert_eq!(world.call_and_return(&id), ok());
}

#[test]
fn a_bridge_closes_on_time_though_its_object_hibernates_whenever_it_may() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.send(&id, finished());
    for _ in 0..720 {
        assert_eq!(world.record(&id).bridge.state, BridgeState::Lingering);
        if !world.thread.must_stay_awake() {
            world.reload();
        }
        world.pass("5s");
    }
    assert_eq!(world.record(&id).bridge.state, BridgeState::Closed);
}

#[test]
fn a_silence_with_output_on_its_way_is_agent_lost_and_lets_the_agent_finish() {
    for upload_broke in [false, true] {
        let mut world = World::new(&[]);
        let id = world.active(json!({}));
        let request = match upload_broke {
            true => missed(ErrorCode::InvalidRequest),
            false => AgentRequest::Heartbeat { written: 2 },
        };
        world.agent(&id, request).unwrap();
        world.pass_beating(&id, "7m");
        assert_eq!(world.warnings(&id), ["agent_lost"]);
        assert_eq!(world.wire(&id)["error"]["code"], "agent_lost");
        assert_eq!(world.send(&id, text("at last")).stop, None);
    }
}

#[test]
fn output_that_has_arrived_excuses_no_later_silence() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world
        .agent(&id, AgentRequest::Heartbeat { written: 2 })
        .unwrap();
    world.send(&id, text("here"));
    // A copy of that upload, which a proxy made and then cut off.
    world.agent(&id, missed(ErrorCode::InvalidRequest)).unwrap();
    world.pass_beating(&id, "7m");
    assert_eq!(world.wire(&id)["error"]["code"], "stalled");
}

fn missed(cause: ErrorCode) -> AgentRequest<'static> {
    let offset = Some(1);
    AgentRequest::AppendMissed { offset, cause }
}

#[test]
fn a_body_that_is_too_large_excuses_no_silence() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.agent(&id, missed(ErrorCode::TooLarge)).unwrap();
    world.pass_beating(&id, "7m");
    assert_eq!(world.wire(&id)["error"]["code"], "stalled");
}

#[test]
fn a_tools_answer_that_could_not_be_stored_is_stored_later() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    let call = world.call(&id, "once");
    world.store.0.failing.set(true);
    world.finish_call(&id, call);
    world.store.0.failing.set(false);
    world.heartbeat(&id);
    assert_eq!(world.answers[&(id, call)], ok());
}
