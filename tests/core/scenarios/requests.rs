//! The six outgoing requests that an object may have open.

use serde_json::json;

use crate::{
    engine::{bridge::CallNumber, mail::Undelivered, run::Task},
    protocol::RunId,
    tests::world::*,
};

fn six_calls(variables: &[(&str, &str)]) -> (World, RunId, [CallNumber; 6]) {
    let mut world = World::new(&[&TOOLS, variables].concat());
    let id = world.active(json!({"tools": [{"name": "slow"}], "launch": false}));
    let calls = [(); 6].map(|()| world.call(&id, "slow"));
    (world, id, calls)
}

#[test]
fn http_tools_take_turns_and_no_limit_runs_while_one_waits() {
    let (mut world, id, calls) = six_calls(&[]);
    assert_eq!(world.started.len(), 4);
    world.pass("9m");
    world.finish_call(&id, calls[0]);
    assert!(matches!(world.started[4..], [(_, Task::Execute { call, .. })] if call == calls[4]));
    world.pass("599s");
    assert_eq!(world.answers.len(), 4);
    world.pass("1s");
    assert!(
        world
            .error_of(&id, calls[4])
            .contains("timed out after 10m")
    );
}

#[test]
fn a_call_that_was_still_waiting_its_turn_survives_a_restart() {
    let (mut world, _, calls) = six_calls(&[]);
    world.outage("1s");
    assert_eq!(world.answers.len(), 4);
    let sent = world.tasks.iter().map(|(_, task)| match task {
        Task::Execute { call, .. } => *call,
        other => panic!("{other:?}"),
    });
    assert!(sent.eq(calls[4..].iter().copied()));
}

#[test]
fn slow_tools_leave_room_for_a_launch_and_a_webhook() {
    let (mut world, ..) = six_calls(&[RUNNER, WEBHOOKS].concat());
    for _ in 0..3 {
        world.create(json!({"ifBusy": "parallel"}));
    }
    let alarms_set = world.alarms_set;
    world.pass("30s");
    assert!(matches!(world.started[4..], [(_, Task::Launch { .. })]));
    assert!(
        world.alarms_set - alarms_set < 3,
        "waiting launches spin the alarm"
    );
}

#[test]
fn retry_after_holds_back_every_webhook() {
    let mut world = World::new(&WEBHOOKS);
    let id = world.active(json!({}));
    world.mail_flows = false;
    world.exit(&id, json!({"code": 0})).unwrap();
    let (recipient, _) = world.deliveries[0];
    let busy = Undelivered {
        why: "HTTP 429".into(),
        retry_after: Some(duration("90s")),
    };
    world.deliver(0, Err(busy));
    let is_sending = |world: &World| world.deliveries.iter().any(|(to, _)| *to == recipient);
    world.pass("89s");
    assert!(!is_sending(&world));
    world.pass("1s");
    assert!(is_sending(&world));
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let now = crate::protocol::Timestamp(1_800_000_000_000);
    let waits = [
        " 120 ",
        "Fri, 15 Jan 2027 08:01:00 GMT",
        "Thu, 01 Jan 1970 00:00:00 GMT",
        "soon",
    ]
    .map(|header| crate::engine::retry::retry_after(header, now).map(|wait| wait.as_secs()));
    assert_eq!(waits, [Some(120), Some(60), Some(0), None]);
}
