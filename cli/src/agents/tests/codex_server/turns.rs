use serde_json::{Value, json};

use super::{
    accept, command, consumed, in_turn, notice, ready, refuse, turn_completed, turn_started,
    written,
};
use crate::agents::{
    Permissions::Deny,
    tests::stand_in::{each, is_activity, receipts, warnings},
};

fn said(id: &str, text: &str) -> Value {
    let item = json!({"type": "agentMessage", "id": id, "text": text});
    notice("item/completed", json!({"item": item}))
}

#[test]
fn a_turn_is_open_work_and_its_retries_are_not_activity() {
    let mut agent = in_turn(Deny);
    let error = |will_retry| json!({"error": {"message": "busy"}, "willRetry": will_retry});
    let events = agent.prints([
        notice("error", error(true)),
        notice("account/rateLimits/updated", json!({})),
        notice("error", error(false)),
    ]);
    assert!(agent.is_busy() && !is_activity(&events));
    assert_eq!(warnings(&events), ["model.retry", "model.error"]);
}

#[test]
fn only_a_completed_turn_is_a_success() {
    for status in ["completed", "failed", "interrupted", "new"] {
        let mut agent = in_turn(Deny);
        let started = command("item/started", "inProgress");
        let events = agent.prints([started, turn_completed(status)]);
        assert_eq!(each(&events, "TOOL_CALL_RESULT", "/toolCallId"), ["id-c"]);
        assert!(agent.is_done());
        let is_success = agent.ends()["type"] == "RUN_FINISHED";
        assert_eq!(is_success, status == "completed");
    }
}

#[test]
fn streamed_text_is_written_once_even_if_a_message_is_cut_short() {
    let delta = |id, text| {
        let params = json!({"itemId": id, "delta": text});
        notice("item/agentMessage/delta", params)
    };
    let mut agent = in_turn(Deny);
    agent.prints([
        delta("a", "Cut"),
        delta("b", "Who"),
        delta("b", "le"),
        said("b", "Whole"),
        said("c", "Last"),
        turn_completed("completed"),
    ]);
    let log = agent.exits();
    let deltas = each(&log, "TEXT_MESSAGE_CONTENT", "/delta");
    assert_eq!(deltas, ["Cut", "Who", "le", "Last"]);
    assert_eq!(each(&log, "TEXT_MESSAGE_END", "").len(), 3);
    assert_eq!(each(&log, "RUN_FINISHED", "/result"), ["Last"]);
}

#[test]
fn neither_a_subagent_nor_a_goals_next_turn_decides_the_run() {
    let mut agent = in_turn(Deny);
    agent.prints([said("a", "Mine")]);
    agent.prints(
        [said("b", "Its"), turn_completed("failed")].map(|mut line| {
            line["params"]["threadId"] = "subagent".into();
            line
        }),
    );
    assert!(agent.is_busy());
    agent.prints([
        turn_completed("completed"),
        turn_started("2"),
        command("item/started", "inProgress"),
    ]);
    assert!(agent.is_done());
    assert_eq!(agent.ends()["result"], "Mine");
}

#[test]
fn a_steer_has_its_receipt_only_once_it_is_consumed() {
    let mut agent = in_turn(Deny);
    agent.sends("m", "More", false);
    let steer = written(&mut agent, "turn/steer");
    assert_eq!(steer["params"]["expectedTurnId"], "1");
    let events = agent.prints([json!({"id": steer["id"], "result": {}})]);
    assert!(receipts(&events).is_empty());
    assert_eq!(receipts(&agent.prints([consumed(&steer["params"])])), ["m"]);
}

#[test]
fn a_refused_steer_starts_the_next_turn_and_is_not_overtaken() {
    let mut agent = in_turn(Deny);
    agent.sends("m1", "One", false);
    let steer = written(&mut agent, "turn/steer");
    agent.sends("m2", "Two", false);
    agent.prints([json!({"id": steer["id"], "error": {"code": -32600, "message": "not now"}})]);
    assert!(agent.stdin().is_empty());
    agent.prints([turn_completed("completed")]);
    let input = accept(&mut agent, "turn/start", json!({}));
    assert_eq!(input["input"][0]["text"], "One\n\nTwo");
}

#[test]
fn an_interrupt_kills_the_command_before_the_dropped_steer_is_sent_again() {
    let mut agent = in_turn(Deny);
    agent.prints([command("item/started", "inProgress")]);
    agent.sends("m1", "One", false);
    accept(&mut agent, "turn/steer", json!({}));
    agent.sends("m2", "Two", true);
    accept(&mut agent, "turn/interrupt", json!({}));
    agent.prints([turn_completed("interrupted")]);
    accept(&mut agent, "thread/backgroundTerminals/clean", json!({}));
    let input = accept(&mut agent, "turn/start", json!({}));
    assert_eq!(input["input"][0]["text"], "One\n\nTwo");
    agent.prints([
        turn_started("2"),
        command("item/completed", "failed"),
        consumed(&input),
        turn_completed("completed"),
    ]);
    let log = agent.exits();
    assert_eq!(receipts(&log), ["m1", "m2"]);
    assert_eq!(each(&log, "TOOL_CALL_RESULT", "/toolCallId"), ["id-c"]);
    assert_eq!(log.last().unwrap()["type"], "RUN_FINISHED");
}

#[test]
fn an_interrupt_waits_for_the_turns_id() {
    let mut agent = ready(Deny);
    accept(&mut agent, "turn/start", json!({}));
    agent.sends("m", "Stop", true);
    assert!(agent.stdin().is_empty());
    agent.prints([turn_started("1")]);
    assert_eq!(
        written(&mut agent, "turn/interrupt")["params"]["turnId"],
        "1"
    );
}

#[test]
fn a_kill_that_fails_is_a_warning_and_the_run_goes_on() {
    let mut agent = in_turn(Deny);
    agent.sends("m", "Stop", true);
    refuse(&mut agent, "turn/interrupt", "no active turn to interrupt");
    agent.prints([turn_completed("completed")]);
    refuse(&mut agent, "thread/backgroundTerminals/clean", "unknown");
    written(&mut agent, "turn/start");
    assert_eq!(warnings(&agent.exits()), ["agent.protocol"]);
}
