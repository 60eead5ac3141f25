use serde_json::json;

use crate::{
    engine::bridge::Decision,
    protocol::{AgentState, Clock, Status},
    tests::world::*,
};

#[test]
fn a_silent_tool_call_outlives_three_stall_windows() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.send(&id, tool_start("c1", "Bash"));
    world.send(&id, json!({"type": "TOOL_CALL_END", "toolCallId": "c1"}));
    world.pass_beating(&id, "15m");
    world
        .append(&id, None, &[tool_result("c1"), finished()])
        .unwrap();
    assert_eq!(world.record(&id).status, Status::Completed);
    assert!(world.warnings(&id).is_empty());
}

#[test]
fn bridge_calls_alone_keep_a_run_alive() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    for _ in 0..4 {
        world.pass("4m");
        world.call_and_return(&id);
        assert_eq!(world.record(&id).updated_at, world.now);
    }
    assert_eq!(world.record(&id).status, Status::Running);
    assert!(world.warnings(&id).is_empty());
}

#[test]
fn a_tool_call_that_never_returns_is_warned_of_and_then_fails_by_name() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.send(&id, tool_start("c1", "Bash"));
    world.pass_beating(&id, "61m 59s");
    assert_eq!(world.warnings(&id), ["tool_timeout"]);
    assert_eq!(
        world.record(&id).watchdog.deadline,
        Some(world.now + duration("1s"))
    );
    world.pass("1s");
    let error = world.record(&id).error.unwrap();
    assert_eq!(error.code, "tool_timeout");
    assert!(
        error.message.contains(r#"tool "Bash""#),
        "{}",
        error.message
    );
}

#[test]
fn a_wedged_agent_is_warned_and_then_stalls_in_spite_of_heartbeats() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    for _ in 0..41 {
        world.pass("10s");
        world.send(&id, json!({"type": "CUSTOM", "name": "supervisor.warning"}));
    }
    assert_eq!(
        (world.warnings(&id), world.record(&id).status),
        (vec![json!("stalled")], Status::Running)
    );
    world.pass("10s");
    assert_eq!(world.wire(&id)["error"]["code"], "stalled");
    assert_eq!(world.heartbeat(&id).stop.unwrap().reason, "stalled");
}

#[test]
fn a_failed_runs_agent_still_has_its_tools_and_its_last_message_is_kept() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"onStall": "detach"}));
    world.pass("7m");
    let failed = world.record(&id);
    assert_eq!(failed.status, Status::Failed);
    world.pass("30m");
    assert_eq!(world.call_and_return(&id), ok());
    assert_eq!(
        world
            .append(&id, None, &[text("done"), finished()])
            .unwrap()
            .stop,
        None
    );
    let after = world.record(&id);
    assert_eq!(
        (
            after.error,
            after.last_seq,
            after.updated_at,
            after.late_events
        ),
        (failed.error, failed.last_seq, failed.updated_at, 2)
    );
    assert!(world.events(&id, true).contains(&text("done")));
    assert!(!world.events(&id, false).contains(&text("done")));
}

#[test]
fn an_outage_of_the_coordinator_fails_no_run_whether_or_not_it_was_warned() {
    for silence in ["1s", "100s"] {
        let mut world = World::new(&[]);
        let id = world.active(json!({}));
        world.heartbeat(&id);
        world.pass(silence);
        world.outage("1h");
        world.pass("119s");
        world.send(&id, text("back"));
        world.pass_beating(&id, "4m");
        assert_eq!(world.record(&id).status, Status::Running);
        assert_eq!(world.call_and_return(&id), ok());
    }
}

#[test]
fn a_slow_approval_pauses_the_clock_which_restarts_at_the_answer() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"tools": [{"name": "publish", "approval": true}]}));
    let call = world.call(&id, "publish");
    world.pass("25m");
    world.decide(&id, call, Decision::Approve).unwrap();
    world.decide(&id, call, Decision::Answer(ok())).unwrap();
    assert!(world.warnings(&id).is_empty());
    assert_eq!(
        world.record(&id).watchdog.deadline,
        Some(world.now + duration("5m"))
    );
}

#[test]
fn the_watchdog_fires_again_after_storage_fails_inside_the_alarm() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.store.0.failing.set(true);
    world.pass("10m");
    assert!(!world.record(&id).watchdog.warned);
    world.store.0.failing.set(false);
    world.pass("126s");
    assert_eq!(world.warnings(&id), ["stalled"]);
    assert_eq!(world.record(&id).status, Status::Failed);
}

#[test]
fn each_clock_fails_with_its_own_code() {
    for (timeouts, contacts, after, code) in [
        (json!({}), false, "7m", "connect_timeout"),
        (json!({}), true, "210s", "agent_lost"),
        (json!({"run": "30s"}), true, "150s", "run_timeout"),
    ] {
        let mut world = World::new(&[]);
        let id = world.create(json!({"timeouts": timeouts}));
        if contacts {
            world.heartbeat(&id);
        }
        world.pass(after);
        assert_eq!(world.warnings(&id), [code]);
        assert_eq!(world.wire(&id)["error"]["code"], code);
        assert_eq!(world.wire(&id)["finishedAt"], world.now.0);
    }
}

#[test]
fn the_tool_limit_is_never_less_than_the_stall_limit() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"timeouts": {"stall": "3h"}}));
    world.send(&id, json!({"type": "STEP_STARTED", "stepName": "build"}));
    assert_eq!(
        world.record(&id).watchdog.deadline,
        Some(world.now + duration("3h"))
    );
}

#[test]
fn work_beyond_what_the_record_lists_still_counts_as_open() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    let ids: Vec<_> = (0..100)
        .map(|n| format!("{}{n}", "x".repeat(200)))
        .collect();
    world
        .append(
            &id,
            None,
            &ids.iter()
                .map(|id| tool_start(id, "Bash"))
                .collect::<Vec<_>>(),
        )
        .unwrap();
    world
        .append(
            &id,
            None,
            &ids[..99]
                .iter()
                .map(|id| tool_result(id))
                .collect::<Vec<_>>(),
        )
        .unwrap();
    assert_eq!(world.wire(&id)["watchdog"]["clock"], "tool");
    world.send(&id, tool_result(&ids[99]));
    assert_eq!(world.wire(&id)["watchdog"]["clock"], "stall");
}

#[test]
fn warn_only_warns_once_per_silence_and_leaves_the_other_clocks_running() {
    let mut world = World::new(&[("ON_STALL", "warn")]);
    let id = world.active(json!({}));
    world.pass_beating(&id, "1h");
    world.send(&id, text("still here"));
    world.pass_beating(&id, "1h");
    let watchdog = world.record(&id).watchdog;
    assert_eq!(
        (watchdog.clock, watchdog.deadline, watchdog.warned),
        (Some(Clock::Stall), None, true)
    );
    world.pass("210s");
    assert_eq!(world.warnings(&id), ["stalled", "stalled", "agent_lost"]);
    assert_eq!(world.wire(&id)["error"]["code"], "agent_lost");
}

#[test]
fn extending_a_warned_run_withdraws_the_warning_and_keeps_the_clocks_origin() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    let origin = world.now;
    world.pass("6m");
    world
        .patch(&id, json!({"timeouts": {"stall": "20m"}}))
        .unwrap();
    let watchdog = world.record(&id).watchdog;
    assert_eq!(
        (watchdog.warned, watchdog.deadline),
        (false, Some(origin + duration("20m")))
    );
    world
        .patch(&id, json!({"timeouts": {"stall": null}}))
        .unwrap();
    world.pass("119s");
    assert_eq!(
        (world.warnings(&id).len(), world.record(&id).status),
        (2, Status::Running)
    );
}

#[test]
fn one_ping_during_a_warning_withdraws_it_though_another_long_silence_follows() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"timeouts": {"stall": "none"}}));
    world.open_link(&id).unwrap();
    world.pass("91s");
    assert_eq!(world.record(&id).agent.state, AgentState::Lost);
    world.ping(&id);
    world.pass("2m");
    assert_eq!(
        (world.warnings(&id).len(), world.record(&id).status),
        (2, Status::Running)
    );
}

#[test]
fn a_link_that_a_restart_cut_gets_a_fresh_heartbeat_window_once() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"timeouts": {"stall": "none"}}));
    world.open_link(&id).unwrap();
    for _ in 0..60 {
        world.ping(&id);
        world.pass("10s");
    }
    world.outage("1s");
    world.pass("80s");
    assert!(world.warnings(&id).is_empty());
    world.outage("1s");
    world.pass("10s");
    assert_eq!(world.warnings(&id), ["agent_lost"]);
}

#[test]
fn a_wedged_agent_that_only_pings_stalls_though_the_object_hibernates() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.open_link(&id).unwrap();
    for _ in 0..42 {
        world.ping(&id);
        world.reload();
        world.pass("10s");
    }
    assert_eq!(
        (world.warnings(&id), world.record(&id).status),
        (vec![json!("stalled")], Status::Failed)
    );
}

#[test]
fn a_warning_stands_while_its_cause_holds_though_another_clock_turns_out_earlier() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.pass("6m");
    world
        .patch(&id, json!({"timeouts": {"run": "1m"}}))
        .unwrap();
    world.pass("1m");
    assert_eq!(world.wire(&id)["error"]["code"], "stalled");
}

#[test]
fn the_record_shows_each_running_clock_from_its_own_origin() {
    let mut world = World::new(&[("RUN_TIMEOUT", "2h")]);
    let (first, id) = (world.active(json!({})), world.create(json!({})));
    world.pass("1m");
    world.send(&first, finished());
    let start = world.now.0;
    world.pass("10s");
    world.heartbeat(&id);
    let clock = |clock, since: u64, limit: u64| json!({"clock": clock, "since": start + since * 1000, "deadline": start + (since + limit) * 1000});
    assert_eq!(
        world.wire(&id)["watchdog"]["clocks"],
        json!([
            clock("heartbeat", 10, 90),
            clock("stall", 10, 300),
            clock("run", 0, 7200)
        ])
    );
}

#[test]
fn an_old_ping_is_not_news_each_time_the_object_wakes() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    world.open_link(&id).unwrap();
    world.pass("10s");
    world.ping(&id);
    for _ in 0..21 {
        world.pass("10s");
        world.reload();
    }
    assert_eq!(world.warnings(&id), ["agent_lost"]);
    assert_eq!(
        (world.record(&id).status, world.record(&id).agent.state),
        (Status::Failed, AgentState::Lost)
    );
}

#[test]
fn a_subagent_is_open_work_and_its_end_closes_what_it_left_open() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    let of = |subagent: &str, mut event: serde_json::Value| {
        event["subagentRunId"] = subagent.into();
        event
    };
    let step = json!({"type": "STEP_STARTED", "stepName": "think"});
    let open = |world: &World| {
        let open = world.record(&id).watchdog.open;
        Vec::from_iter(open.into_iter().map(|work| work.name))
    };
    world.send(
        &id,
        of("a", json!({"type": "SUBAGENT_STARTED", "name": "Explore"})),
    );
    world.pass_beating(&id, "30m");
    assert!(world.warnings(&id).is_empty());
    let events = [
        of("a", step.clone()),
        step,
        of("a", tool_start("c", "Bash")),
    ];
    world.append(&id, None, &events).unwrap();
    assert_eq!(open(&world), ["Explore", "think", "think", "Bash"]);
    world.send(&id, of("a", json!({"type": "SUBAGENT_ERROR"})));
    assert_eq!(open(&world), ["think"]);
}
