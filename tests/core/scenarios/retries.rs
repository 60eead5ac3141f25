//! A run whose sandbox was lost is started again.

use serde_json::{Value, json};

use crate::{
    engine::message::Abilities,
    protocol::{ErrorCode, Phase, RunId, Status},
    tests::world::*,
};

fn world() -> World {
    let mut world = World::new(&[WEBHOOKS, RUNNER].concat());
    world.abilities = Abilities::read("message, interrupt, secrets");
    world
}

fn lose(world: &mut World, id: &RunId, code: &str) -> Option<RunId> {
    world
        .exit(id, json!({"error": {"code": code, "message": "gone"}}))
        .unwrap();
    world.record(id).retried_as
}

fn contents(world: &mut World, id: &RunId) -> Vec<Value> {
    let messages = world.thread.assignment(id, world.now).unwrap().messages;
    let messages: Vec<Value> = messages.parse().unwrap();
    messages
        .iter()
        .map(|message| message["content"].clone())
        .collect()
}

#[test]
fn a_lost_run_goes_on_ahead_of_the_queue_with_what_it_had() {
    let mut world = world();
    let body = json!({
        "retries": 2, "onLoop": "stop", "timeouts": {"stall": "1h"}, "metadata": {"a": 1},
        "budget": {"tokens": 1000, "usd": 0.5}, "secrets": {"TOKEN": "hunter2hunter2"},
        "tools": [{"name": "ask", "via": "app"}], "messages": [{"role": "user", "content": "begin"}],
    });
    let first = world.try_create(body.clone(), Some("key")).unwrap();
    world.send(
        &first,
        custom(
            "supervisor.usage",
            json!({"usage": [{"totalTokens": 300}], "costUsd": 0.2}),
        ),
    );
    world.heartbeat(&first);
    let waiting = world.create(json!({}));
    let taken = world.say(&first, json!({"content": "one"}), None).unwrap();
    world.send(&first, receipt(&taken.message_id));
    world.say(&first, json!({"content": "two"}), None).unwrap();
    world.pass("211s");

    assert_eq!(world.code(&first).unwrap(), "agent_lost");
    let second = world.record(&first).retried_as.unwrap();
    assert_eq!(
        world.webhooks("run.ended")[0]["run"]["retriedAs"],
        json!(second)
    );
    let record = world.wire(&second);
    let shown = [
        "phase", "retryOf", "retries", "onLoop", "budget", "metadata",
    ]
    .map(|key| record[key].clone());
    assert_eq!(
        json!(shown),
        json!(["starting", first, 1, "stop", {"tokens": 700, "usd": 0.3}, {"a": 1}])
    );
    assert_eq!(world.record(&waiting).phase, Phase::Queued);
    assert!(world.started.iter().any(|(id, _)| *id == second));
    let [old, new] =
        [&first, &second].map(|id| world.thread.run(id).unwrap().spec().tokens.clone());
    assert!(old.viewer == new.viewer && old.agent != new.agent && old.bridge != new.bridge);
    assert_eq!(contents(&mut world, &second), ["begin", "one", "two"]);
    assert_eq!(world.try_create(body, Some("key")).unwrap(), first);
    assert!(world.heartbeat(&first).stop.is_some());
    let refusal = world
        .say(&first, json!({"content": "x"}), None)
        .unwrap_err();
    assert_eq!(
        (refusal.code, refusal.retried_as),
        (ErrorCode::Ended, Some(second.clone()))
    );

    world.heartbeat(&second);
    world
        .say(&second, json!({"content": "three"}), None)
        .unwrap();
    let third = lose(&mut world, &second, "interrupted").unwrap();
    world.reload();
    world.heartbeat(&third);
    let assignment = world.thread.assignment(&third, world.now).unwrap();
    assert_eq!(
        json!(assignment.retry),
        json!({"firstRunId": first, "carried": 3})
    );
    assert!(assignment.tools.contains(&"ask".to_owned()));
    assert_eq!(
        contents(&mut world, &third),
        ["begin", "one", "two", "three"]
    );
    let secrets = world.thread.secrets(&third, Some("own")).unwrap();
    assert_eq!(
        json!(secrets),
        json!({"secrets": {"TOKEN": "hunter2hunter2"}})
    );
    assert_eq!(lose(&mut world, &third, "supervisor_lost"), None);
    assert_eq!(world.record(&waiting).phase, Phase::Starting);
}

#[test]
fn only_the_loss_of_a_launched_sandbox_is_retried() {
    let mut world = world();
    let mut fresh = |body: Value| {
        let mut body = body;
        body["retries"] = 1.into();
        body["ifBusy"] = "parallel".into();
        world.active(body)
    };
    let [own_fault, by_hand, cancelled] =
        [json!({}), json!({"launch": false}), json!({})].map(&mut fresh);
    let spent = fresh(json!({"budget": {"tokens": 10}}));
    assert_eq!(lose(&mut world, &own_fault, "agent_error"), None);
    assert_eq!(lose(&mut world, &by_hand, "interrupted"), None);
    world
        .cancel(&cancelled, json!({"reason": "interrupted"}))
        .unwrap();
    assert_eq!(lose(&mut world, &cancelled, "interrupted"), None);
    world
        .append(
            &spent,
            None,
            &[
                usage(10),
                json!({"type": "RUN_ERROR", "code": "interrupted"}),
            ],
        )
        .unwrap();
    assert_eq!(world.record(&spent).retried_as, None);
}

#[test]
fn cancelling_a_retried_run_cancels_the_one_that_is_live() {
    let mut world = world();
    let first = world.active(json!({"retries": 2}));
    let second = lose(&mut world, &first, "interrupted").unwrap();
    let third = lose(&mut world, &second, "interrupted").unwrap();
    let other = world.create(json!({}));
    world.cancel(&first, json!({"force": true})).unwrap();
    let statuses = [&first, &second, &third, &other].map(|id| world.record(id).status);
    assert_eq!(
        statuses,
        [
            Status::Failed,
            Status::Failed,
            Status::Aborted,
            Status::Running
        ]
    );
}

#[test]
fn a_retry_waits_for_the_last_checkpoint_and_is_stored_with_the_failure_or_not_at_all() {
    let mut world = world();
    world.abilities.collect = true;
    let first = world.active(json!({"retries": 1, "ifBusy": "parallel"}));
    let interrupted = [json!({"type": "RUN_ERROR", "code": "interrupted"})];
    world.store.0.failing.set(true);
    world.append(&first, None, &interrupted).unwrap_err();
    world.store.0.failing.set(false);
    assert_eq!(world.record(&first).retried_as, None);
    world.append(&first, None, &interrupted).unwrap();
    assert_eq!(world.store.0.data.borrow().runs.len(), 2);
    let second = world.record(&first).retried_as.unwrap();
    assert_eq!(world.record(&second).phase, Phase::Queued);
    world.exit(&first, json!({})).unwrap();
    assert_eq!(world.record(&second).phase, Phase::Starting);
}
