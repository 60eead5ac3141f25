//! An agent that hands in files is waited for, whatever the outcome.

use serde_json::{Value, json};

use crate::{
    engine::message::Abilities,
    protocol::{AgentState, BridgeState, Phase, RunId, Status},
    tests::world::*,
};

/// A run whose agent has declared `collect`, and one that waits behind it.
fn collector(body: Value) -> (World, RunId, RunId) {
    let mut world = World::new(&WEBHOOKS);
    world.abilities = Abilities::read("collect");
    let id = world.active(body);
    world.heartbeat(&id);
    let next = world.create(json!({"timeouts": {"connect": "none"}}));
    (world, id, next)
}

fn assert_waiting(world: &World, id: &RunId, next: &RunId) {
    let record = world.record(id);
    assert!(record.collecting);
    assert_eq!(record.bridge.state, BridgeState::Lingering);
    assert!(record.bridge.closes_at > Some(world.now));
    assert_eq!(world.record(next).phase, Phase::Queued);
    assert!(world.webhooks("run.settled").is_empty());
}

#[test]
fn every_outcome_waits_for_the_exit() {
    let endings: [fn(&mut World, &RunId); 4] = [
        |world, id| drop(world.send(id, finished())),
        |world, id| drop(world.send(id, json!({"type": "RUN_ERROR"}))),
        |world, id| world.pass_beating(id, "7m"),
        |world, id| world.cancel(id, json!({})).unwrap(),
    ];
    for end in endings {
        let (mut world, id, next) = collector(json!({"timeouts": {"linger": "1s"}}));
        end(&mut world, &id);
        world.pass_beating(&id, "2m");
        world.reload();
        world.pass_beating(&id, "2m");
        assert_ne!(world.record(&id).status, Status::Running);
        assert_waiting(&world, &id, &next);
        assert_eq!(world.call_and_return(&id), ok());
        world.exit(&id, json!({"code": 0})).unwrap();
        assert!(!world.record(&id).collecting);
        assert_eq!(world.record(&next).phase, Phase::Starting);
        assert_eq!(world.webhooks("run.settled").len(), 1);
    }
}

#[test]
fn the_collect_limit_ends_the_wait_and_closes_only_a_cancelled_bridge() {
    for (is_cancelled, bridge) in [(false, BridgeState::Lingering), (true, BridgeState::Closed)] {
        let (mut world, id, next) = collector(json!({}));
        if is_cancelled {
            world.cancel(&id, json!({})).unwrap();
        }
        world.send(&id, json!({"type": "RUN_ERROR"}));
        world.pass_beating(&id, "299s");
        assert_waiting(&world, &id, &next);
        world.pass("1s");
        assert_eq!(world.record(&id).bridge.state, bridge);
        assert_eq!(world.record(&next).phase, Phase::Starting);
    }
}

#[test]
fn an_outage_past_the_limit_does_not_cut_the_wait_short() {
    let (mut world, id, next) = collector(json!({}));
    world.send(&id, finished());
    world.outage("1h");
    world.pass_beating(&id, "4m");
    assert_waiting(&world, &id, &next);
}

#[test]
fn a_forced_cancel_ends_the_wait_and_tells_the_agent() {
    let (mut world, id, next) = collector(json!({}));
    world.send(&id, finished());
    world.cancel(&id, json!({"force": true})).unwrap();
    assert!(world.heartbeat(&id).forced);
    assert_eq!(world.record(&id).status, Status::Completed);
    assert_eq!(world.record(&next).phase, Phase::Starting);
}

#[test]
fn an_agent_that_is_lost_before_or_after_the_end_is_not_waited_for() {
    for finishes in [false, true] {
        let (mut world, id, next) = collector(json!({"timeouts": {"collect": "2h"}}));
        if finishes {
            world.send(&id, finished());
        }
        world.pass("209s");
        assert_eq!(world.record(&next).phase, Phase::Queued);
        world.pass("1s");
        assert_eq!(world.record(&id).agent.state, AgentState::Lost);
        assert_eq!(world.record(&next).phase, Phase::Starting);
    }
}

#[test]
fn a_detached_agent_that_is_cancelled_hours_later_still_gets_its_time() {
    let (mut world, id, next) = collector(json!({"onStall": "detach"}));
    world.pass_beating(&id, "2h");
    world.cancel(&id, json!({})).unwrap();
    world.pass_beating(&id, "4m");
    assert_waiting(&world, &id, &next);
}

#[test]
fn the_output_of_finish_is_late_but_fires_no_webhook() {
    let (mut world, id, _) = collector(json!({}));
    world
        .append(&id, None, &[finished(), text("pushed")])
        .unwrap();
    assert_eq!(world.record(&id).late_events, 1);
    assert!(world.webhooks("run.late_output").is_empty());
}

#[test]
fn a_detached_agent_that_finishes_hours_later_collects_from_then() {
    let (mut world, id, next) = collector(json!({"onStall": "detach"}));
    world.pass_beating(&id, "2h");
    world.send(&id, finished());
    world.cancel(&id, json!({})).unwrap();
    world.pass_beating(&id, "4m");
    assert_waiting(&world, &id, &next);
}
