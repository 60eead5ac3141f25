use serde_json::json;

use crate::{
    protocol::{ErrorCode, Exit, Seq, Status},
    tests::world::*,
};

#[test]
fn a_retried_create_makes_one_run_and_a_retried_append_stores_each_event_once() {
    let mut world = World::new(&[]);
    let id = world
        .try_create(json!({"metadata": {"n": 1}}), Some("k"))
        .unwrap();
    world.append(&id, Some(0), &[text("a"), text("b")]).unwrap();
    world.outage("1s");
    assert_eq!(
        world.try_create(json!({"metadata": {"n": 1}}), Some("k")),
        Ok(id.clone())
    );
    assert_eq!(
        world
            .try_create(json!({"metadata": {"n": 2}}), Some("k"))
            .unwrap_err()
            .code,
        ErrorCode::IdempotencyConflict
    );
    let updated_at = world.record(&id).updated_at;
    world.append(&id, Some(0), &[text("a"), text("b")]).unwrap();
    assert_eq!(world.record(&id).updated_at, updated_at);
    world.append(&id, Some(1), &[text("b"), text("c")]).unwrap();
    assert_eq!(
        world.append(&id, Some(4), &[text("e")]).unwrap_err().offset,
        Some(3)
    );
    assert_eq!(world.events(&id, true), ["a", "b", "c"].map(text));
}

#[test]
fn an_append_that_storage_refuses_leaves_no_trace() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    let before = world.record(&id);
    world.store.0.failing.set(true);
    assert_eq!(
        world
            .append(&id, Some(1), &[text("a"), finished()])
            .unwrap_err()
            .code,
        ErrorCode::Unavailable
    );
    assert_eq!(world.record(&id), before);
}

#[test]
fn events_after_a_terminal_one_in_its_batch_are_late() {
    let mut world = World::new(&[]);
    let id = world.create(json!({}));
    let ack = world
        .append(
            &id,
            None,
            &[finished(), text("late"), json!({"type": "RUN_ERROR"})],
        )
        .unwrap();
    assert_eq!(
        (ack.last_seq, ack.offset, ack.status),
        (Seq(0), 3, Status::Completed)
    );
    assert_eq!(world.record(&id).late_events, 2);
}

#[test]
fn an_exit_before_a_terminal_event_decides_the_outcome() {
    for (exit, code) in [
        (json!({"code": 0}), json!(null)),
        (json!({"code": 2}), json!("agent_exited")),
        (json!({"signal": "SIGKILL"}), json!("agent_exited")),
        (json!({}), json!("agent_exited")),
        (
            json!({"code": 0, "error": {"message": "m", "code": "setup_timeout"}}),
            json!("setup_timeout"),
        ),
    ] {
        let mut world = World::new(&[]);
        let id = world.active(json!({}));
        world.exit(&id, exit).unwrap();
        assert_eq!(world.wire(&id)["error"]["code"], code);
        assert_eq!(
            world.events(&id, false)[1]["type"],
            if code.is_null() {
                "RUN_FINISHED"
            } else {
                "RUN_ERROR"
            }
        );
        assert_eq!(
            world.append(&id, None, &[text("x")]).unwrap_err().code,
            ErrorCode::Closed
        );
    }
}

#[test]
fn the_logs_limit_fails_the_run_and_still_lets_the_agent_exit() {
    let mut world = World::new(&[("MAX_LOG_BYTES", "200")]);
    let id = world.active(json!({}));
    assert_eq!(
        world
            .append(&id, Some(1), &[text(&"x".repeat(200))])
            .unwrap_err()
            .code,
        ErrorCode::LogLimit
    );
    assert_eq!(world.heartbeat(&id).stop.unwrap().reason, "log_limit");
    world.exit(&id, json!({"code": 1, "offset": 2})).unwrap();
    assert_eq!(world.wire(&id)["agent"]["state"], "exited");
}

#[test]
fn no_row_of_several_events_is_over_the_platforms_size() {
    let mut world = World::new(&[]);
    let id = world.create(json!({}));
    let events = [900_000, 899_000, 10, 2_500_000, 10].map(|size| text(&"x".repeat(size)));
    world.append(&id, None, &events).unwrap();
    let key = world.thread.run(&id).unwrap().key();
    let counts = world.store.with_run(key, |run| {
        run.log.iter().map(|(row, _)| row.count).collect::<Vec<_>>()
    });
    assert_eq!(counts, [3, 1, 1]);
}

#[test]
fn a_message_cut_inside_a_surrogate_pair_still_reports_the_exit() {
    let exit: Exit =
        crate::engine::json::request(br#"{"error": {"message": "\ud83d\ude00 cut \ud83d"}}"#)
            .unwrap();
    assert!(exit.error.unwrap().message.starts_with("😀 cut \u{fffd}"));
}
