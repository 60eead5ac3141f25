use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    engine::{
        log::StreamBuffer,
        run::{RunInput, RunnerAnswer, Task},
    },
    protocol::{BridgeState, RunId, Status, Timestamp},
    tests::world::*,
};

fn report(world: &mut World, result: RunnerAnswer) {
    let Some((id, Task::Launch { attempt })) = world.tasks.pop() else {
        panic!("no launch")
    };
    world.answer_launch(&id, attempt, result);
}

fn streaming(stream: &str) -> (World, RunId) {
    let mut world = World::new(&[RUNNER[0], RUNNER[1], ("RUNNER_MODE", "stream")]);
    let id = world.create(json!({}));
    report(&mut world, RunnerAnswer::Accepted);
    world.notify(&id, RunInput::Streamed(lines(stream)));
    (world, id)
}

#[test]
fn a_push_launch_that_a_restart_left_unclear_is_repeated_until_first_contact() {
    let mut world = World::new(&RUNNER);
    let id = world.create(json!({}));
    world.outage("1s");
    world.pass("1s");
    report(&mut world, RunnerAnswer::NoAnswer("reset".into()));
    world.heartbeat(&id);
    world.pass("1m");
    assert_eq!(world.started.len(), 2);
}

#[test]
fn a_stream_launch_that_a_restart_left_unclear_is_never_repeated() {
    let mut world = World::new(&[RUNNER[0], RUNNER[1], ("RUNNER_MODE", "stream")]);
    let id = world.create(json!({}));
    world.outage("1s");
    world.pass("1m");
    assert_eq!(
        (world.started.len(), &world.wire(&id)["error"]["code"]),
        (1, &json!("stream_lost"))
    );
}

#[test]
fn a_busy_runner_is_retried_within_connect_and_named_in_the_error() {
    let mut world = World::new(&RUNNER);
    let id = world.create(json!({}));
    while world.record(&id).status == Status::Running {
        report(&mut world, declined(503, ""));
        assert_eq!(
            world.wire(&id)["launch"]["error"],
            "the runner answered HTTP 503"
        );
        world.pass("10s");
    }
    let error = world.record(&id).error.unwrap();
    assert!(
        error.code == "connect_timeout" && error.message.contains("HTTP 503"),
        "{error:?}"
    );
}

#[test]
fn a_refused_launch_fails_the_run_and_frees_the_thread() {
    let mut world = World::new(&RUNNER);
    let (refused, next) = (
        world.create(json!({})),
        world.create(json!({"launch": false})),
    );
    report(&mut world, declined(400, ""));
    assert_eq!(world.wire(&refused)["error"]["code"], "launch_failed");
    assert_eq!(
        (&world.wire(&next)["phase"], world.tasks.len()),
        (&json!("starting"), 0)
    );
}

#[test]
fn a_stream_completes_its_run_only_by_ending_right_after_run_finished() {
    let (finished, more) = (r#"{"type":"RUN_FINISHED","result":7}"#, r#"{"type":"X"}"#);
    for (stream, broken, code, bridge) in [
        (
            format!("{finished}\n{more}\n{finished}\n"),
            None,
            Value::Null,
            BridgeState::Closed,
        ),
        (
            format!("{more}\n"),
            None,
            json!("stream_lost"),
            BridgeState::Closed,
        ),
        (
            format!("{finished}\n{more}\n"),
            None,
            json!("stream_lost"),
            BridgeState::Closed,
        ),
        (
            format!("{finished}\n{{\"ty\n"),
            None,
            json!("stream_lost"),
            BridgeState::Closed,
        ),
        (
            format!("{finished}\n"),
            Some("reset".to_owned()),
            json!("stream_lost"),
            BridgeState::Lingering,
        ),
    ] {
        let (mut world, id) = streaming(&stream);
        assert_eq!(world.record(&id).status, Status::Running);
        world.notify(
            &id,
            RunInput::StreamEnded {
                lines: Vec::new(),
                broken,
            },
        );
        assert_eq!(
            (
                &world.wire(&id)["error"]["code"],
                world.record(&id).bridge.state
            ),
            (&code, bridge),
            "{stream}"
        );
    }
}

#[test]
fn the_terminal_event_is_last_even_if_a_warning_came_before_the_streams_end() {
    let (mut world, id) = streaming("{\"type\":\"RUN_FINISHED\",\"result\":7}\n");
    world.pass("6m");
    world.notify(
        &id,
        RunInput::StreamEnded {
            lines: Vec::new(),
            broken: None,
        },
    );
    assert_eq!(
        world.events(&id, false).last().unwrap()["type"],
        "RUN_FINISHED"
    );
    assert_eq!(world.wire(&id)["result"], 7);
}

#[test]
fn runner_params_add_keys_and_replace_none_of_the_runs() {
    let mut world = World::new(&[
        RUNNER[0],
        RUNNER[1],
        ("RUNNER_PARAMS", r#"{"model":"m","runId":"forged"}"#),
    ]);
    let id = world.create(json!({"messages": [{"role": "user", "content": "hi"}]}));
    let body: Value = serde_json::from_str(&world.thread.launch_body(&id).unwrap()).unwrap();
    assert_eq!((&body["model"], &body["runId"]), (&json!("m"), &json!(id)));
    assert!(body["messages"][0]["id"].is_string());
}

#[test]
fn a_clean_up_waits_for_a_launch_that_is_under_way() {
    let mut world = World::new(&RUNNER);
    let id = world.create(json!({}));
    world.cancel(&id, json!({"force": true})).unwrap();
    assert_eq!(world.started.len(), 1);
    report(&mut world, RunnerAnswer::Accepted);
    assert!(matches!(world.started[1], (_, Task::CleanUp { .. })));
}

#[test]
fn a_runners_status_decides_whether_the_launch_is_repeated() {
    for (status, in_push_mode, in_stream_mode) in [
        (429, true, true),
        (503, true, true),
        (500, true, false),
        (302, false, false),
        (404, false, false),
    ] {
        for (mode, is_repeated) in [("push", in_push_mode), ("stream", in_stream_mode)] {
            let mut world = World::new(&[RUNNER[0], RUNNER[1], ("RUNNER_MODE", mode)]);
            let id = world.create(json!({}));
            report(&mut world, declined(status, ""));
            world.pass("1s");
            let has_failed = world.wire(&id)["error"]["code"] == "launch_failed";
            assert_eq!(
                (world.tasks.len() == 1, has_failed),
                (is_repeated, !is_repeated),
                "{status} in {mode}"
            );
        }
    }
}

#[test]
fn a_refusal_is_quoted_without_the_secrets_that_it_echoes() {
    let mut world = World::new(&[
        RUNNER[0],
        RUNNER[1],
        ("RUNNER_PARAMS", r#"{"key":"model-key-1234"}"#),
    ]);
    let id = world.create(json!({}));
    let token = world.thread.run(&id).unwrap().spec().tokens.agent.clone();
    report(
        &mut world,
        declined(400, &format!(" bad {token} and model-key-1234\n")),
    );
    assert_eq!(
        world.wire(&id)["error"]["message"],
        "the launch failed: the runner answered HTTP 400: bad [hidden] and [hidden]"
    );
}

#[test]
fn a_streams_first_line_is_stored_at_once_and_later_ones_together() {
    let mut buffer = StreamBuffer::default();
    assert_eq!(buffer.patience(Timestamp(1000), false), None);
    buffer.feed(b"a\n");
    assert_eq!(
        buffer.patience(Timestamp(1000), false),
        Some(Duration::ZERO)
    );
    assert_eq!(buffer.take(Timestamp(1000)).len(), 1);
    buffer.feed(b"b\nc\n");
    assert_eq!(
        buffer.patience(Timestamp(1020), false),
        Some(duration("30ms"))
    );
    buffer.feed(&[b'x'; 1 << 20]);
    assert_eq!(
        buffer.patience(Timestamp(1020), false),
        Some(Duration::ZERO)
    );
}

#[test]
fn a_streams_end_that_could_not_be_stored_still_ends_the_run() {
    for (last, status) in [
        ("", Status::Completed),
        ("{\"type\":\"RAW\"}\n", Status::Failed),
    ] {
        let (mut world, id) = streaming("{\"type\":\"RUN_FINISHED\"}\n");
        let lines = lines(last);
        world.store.0.failing.set(true);
        world.notify(
            &id,
            RunInput::StreamEnded {
                lines,
                broken: None,
            },
        );
        world.store.0.failing.set(false);
        world.pass("61s");
        assert_eq!(world.record(&id).status, status);
    }
}

#[test]
fn a_stream_whose_opening_could_not_be_stored_is_not_given_up() {
    let mut world = World::new(&[RUNNER[0], RUNNER[1], ("RUNNER_MODE", "stream")]);
    let id = world.create(json!({}));
    world.store.0.failing.set(true);
    report(&mut world, RunnerAnswer::Accepted);
    world.store.0.failing.set(false);
    world.pass("3m");
    assert_eq!(world.wire(&id)["phase"], "active");
}

#[test]
fn only_the_deltas_of_a_stream_that_nobody_watches_wait_a_second() {
    for (event, waits) in [
        (text("word"), true),
        (json!({"delta": "{", "type": "TOOL_CALL_ARGS"}), true),
        (
            json!({"type": "REASONING_MESSAGE_CHUNK", "delta": "hm"}),
            true,
        ),
        (custom("agent.output", json!({"text": "line"})), true),
        (
            json!({"type": "TOOL_CALL_CHUNK", "toolCallName": "Bash"}),
            false,
        ),
        (tool_result("c"), false),
        (usage(1), false),
        (json!("no event"), false),
    ] {
        let mut buffer = StreamBuffer::default();
        buffer.take(Timestamp(1000));
        buffer.feed(format!("{}\n{event}\n", text("first")).as_bytes());
        let is_due = |at, is_unwatched| {
            buffer
                .patience(Timestamp(at), is_unwatched)
                .unwrap()
                .is_zero()
        };
        assert_eq!(is_due(1999, true), !waits, "{event}");
        assert!(is_due(2000, true) && is_due(1050, false), "{event}");
    }
}
