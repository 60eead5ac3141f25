//! Calls that wait for a person with no request open: the agent's own prompts, and parked calls.

use serde_json::json;

use crate::{
    engine::{
        bridge::{CallNumber, Decision},
        message::Abilities,
        run::RunInput,
        thread::Joined,
    },
    protocol::{AgentCall, BridgeState, CallState, ErrorCode, Json, Parked, RunId, Status},
    tests::world::*,
};

const FIRST: CallNumber = CallNumber(1);

/// A run whose agent is on its link, with a host tool that needs approval and then the app's answer.
fn linked() -> (World, RunId) {
    let mut world = World::new(&[]);
    world.abilities = Abilities::read("message, interrupt");
    let id = world.active(json!({"tools": [{"name": "gate", "via": "app", "approval": true}]}));
    world.open_link(&id).unwrap();
    (world, id)
}

fn parked(wakeups: u32) -> Joined {
    Joined::Parked(Parked { wakeups })
}

/// The agent pings, and its object hibernates between one ping and the next.
fn hibernate(world: &mut World, id: &RunId, minutes: u32) {
    for _ in 0..minutes * 6 {
        assert!(!world.thread.must_stay_awake());
        world.ping(id);
        world.pass("10s");
        world.reload();
    }
}

#[test]
fn a_parked_call_waits_through_hibernation_and_a_restart_until_it_has_its_answer() {
    let (mut world, id) = linked();
    assert_eq!(world.offer_to_park(&id, "gate", "k"), parked(0));
    hibernate(&mut world, &id, 30);
    world.outage("20s");
    world.open_link(&id).unwrap();
    world.decide(&id, FIRST, Decision::Approve).unwrap();
    hibernate(&mut world, &id, 30);
    assert_eq!(world.heartbeat(&id).wakeups, Some(0));
    world.decide(&id, FIRST, Decision::Answer(ok())).unwrap();
    assert_eq!(world.heartbeat(&id).wakeups, Some(1));
    assert_eq!(
        world.offer_to_park(&id, "gate", "k"),
        Joined::Answered(ok())
    );
    assert!(world.warnings(&id).is_empty());
}

#[test]
fn a_call_stays_connected_if_it_executes_or_the_agent_has_no_link() {
    let (mut world, id) = linked();
    assert_eq!(
        world.offer_to_park(&id, "once", "k"),
        Joined::Waiting(FIRST)
    );
    world.outage("1s");
    assert_eq!(
        world.offer_to_park(&id, "gate", "other"),
        Joined::Waiting(CallNumber(2))
    );
}

#[test]
fn a_caller_that_rejoins_and_leaves_has_given_up_its_parked_call() {
    let (mut world, id) = linked();
    world.offer_to_park(&id, "gate", "k");
    world.try_call(&id, "gate", Some("k")).unwrap();
    world.notify(&id, RunInput::CallerLeft(FIRST));
    world.pass_beating(&id, "301s");
    assert!(world.error_of(&id, FIRST).contains("nobody was connected"));
}

#[test]
fn a_lost_agents_parked_call_is_cancelled_unless_it_comes_back() {
    for comes_back in [false, true] {
        let (mut world, id) = linked();
        world.offer_to_park(&id, "gate", "k");
        world.pass("4m");
        assert_eq!(world.wire(&id)["agent"]["state"], "lost");
        if comes_back {
            assert_eq!(world.heartbeat(&id).wakeups, Some(1));
            assert_eq!(world.offer_to_park(&id, "gate", "k"), parked(1));
            hibernate(&mut world, &id, 10);
        } else {
            world.pass("10m");
        }
        assert_eq!(world.record(&id).waiting_calls, usize::from(comes_back));
    }
}

#[test]
fn a_parked_call_does_not_hold_the_bridge_open_for_an_agent_that_died_after_the_end() {
    let (mut world, id) = linked();
    world.offer_to_park(&id, "gate", "k");
    world.send(&id, finished());
    world.pass("1h");
    assert_eq!(world.record(&id).bridge.state, BridgeState::Closed);
}

#[test]
fn a_permission_prompt_pauses_the_watchdog_and_is_approved_or_denied() {
    let denial = Decision::Deny(Some("not there".into()));
    for (decision, state, error) in [
        (Decision::Approve, "done", json!(null)),
        (denial, "failed", json!("the call was denied: not there")),
    ] {
        let (mut world, id) = linked();
        let asked = json!(world.prompt(&id, permission(), "k").unwrap().call);
        assert_eq!(
            [&asked["state"], &asked["origin"], &asked["name"]],
            ["approval", "agent", "Bash"]
        );
        hibernate(&mut world, &id, 20);
        assert_eq!(world.record(&id).status, Status::Running);
        world.decide(&id, FIRST, decision).unwrap();
        let answered = json!(world.prompt(&id, permission(), "k").unwrap());
        assert_eq!(answered["wakeups"], 1);
        assert_eq!(answered["call"]["state"], state);
        assert_eq!(answered["call"]["error"], error);
    }
}

#[test]
fn a_question_is_pending_until_it_has_a_result() {
    let (mut world, id) = linked();
    let question = || AgentCall::question(Json::of(&json!({"questions": []})));
    let call = world.prompt(&id, question(), "k").unwrap().call;
    assert_eq!((&*call.name, call.state), ("question", CallState::Pending));
    let approved = world.decide(&id, FIRST, Decision::Approve);
    assert_eq!(approved.unwrap_err().code, ErrorCode::NotWaiting);
    world.decide(&id, FIRST, Decision::Answer(ok())).unwrap();
    assert!(
        world
            .prompt(&id, question(), "k")
            .unwrap()
            .call
            .result
            .is_some()
    );
    let other = world.prompt(&id, permission(), "k");
    assert_eq!(other.unwrap_err().code, ErrorCode::IdempotencyConflict);
}

#[test]
fn an_interrupt_fails_the_waiting_calls_and_leaves_one_that_is_executing() {
    let (mut world, id) = linked();
    world.prompt(&id, permission(), "k").unwrap();
    // The bridge's keys are apart from the agent's, so this is a call of its own.
    world.offer_to_park(&id, "gate", "k");
    let executing = world.call(&id, "once");
    world.say(&id, json!({"content": "wait"}), None).unwrap();
    assert_eq!(world.record(&id).waiting_calls, 2);
    let interrupt = json!({"content": "stop", "interrupt": true});
    world.say(&id, interrupt, None).unwrap();
    for call in [FIRST, CallNumber(2)] {
        assert!(world.error_of(&id, call).contains("interrupted"));
    }
    assert!(!world.answers.contains_key(&(id, executing)));
}
