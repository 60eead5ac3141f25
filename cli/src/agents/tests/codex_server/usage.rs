//! When Codex's tokens are reported.

use serde_json::{Value, json};

use super::{command, in_turn, notice, turn_completed};
use crate::agents::{Permissions, tests::stand_in::reports};

fn tokens(thread: &str, total: u32, last: u32) -> Value {
    let counts = json!({"total": {"inputTokens": total}, "last": {"inputTokens": last}});
    notice(
        "thread/tokenUsage/updated",
        json!({"threadId": thread, "tokenUsage": counts}),
    )
}

fn says(phase: Option<&str>) -> Value {
    let item = json!({"type": "agentMessage", "id": "m", "text": "Words.", "phase": phase});
    notice("item/completed", json!({"item": item}))
}

#[test]
fn a_request_is_done_if_it_ends_with_an_answer() {
    let poll = notice("item/commandExecution/terminalInteraction", json!({}));
    for (lines, is_done) in [
        (vec![says(None)], true),
        (vec![says(Some("final_answer"))], true),
        (vec![says(Some("commentary"))], false),
        (
            vec![says(None), command("item/started", "inProgress")],
            false,
        ),
        (vec![says(None), poll], false),
        (vec![], false),
    ] {
        let mut agent = in_turn(Permissions::Deny);
        agent.prints(lines.clone());
        let events = agent.prints([tokens("t", 10, 10), tokens("t", 10, 10)]);
        assert_eq!(reports(&events), json!([[10, null, is_done]]), "{lines:?}");
    }
}

#[test]
fn done_is_taken_back_if_the_turn_goes_on_and_stands_once_it_is_over() {
    let mut agent = in_turn(Permissions::Deny);
    let events = agent.prints([
        says(None),
        tokens("t", 10, 10),
        command("item/started", "inProgress"),
        turn_completed("completed"),
        command("item/started", "inProgress"),
        tokens("t", 20, 10),
    ]);
    assert_eq!(
        reports(&events),
        json!([
            [10, null, true],
            [10, null, false],
            [10, null, true],
            [20, null, true]
        ])
    );
}

#[test]
fn a_subagents_tokens_count_under_its_model_without_those_that_it_inherits() {
    let started = |thread| {
        notice(
            "turn/started",
            json!({"threadId": thread, "turn": {"id": "2"}}),
        )
    };
    let spawn =
        json!({"type": "collabAgentToolCall", "model": "small", "receiverThreadIds": ["a"]});
    let mut agent = in_turn(Permissions::Deny);
    agent.prints([
        tokens("t", 100, 100),
        notice("item/completed", json!({"item": spawn})),
        started("a"),
        tokens("a", 110, 10),
        tokens("a", 130, 20),
        tokens("b", 500, 50),
        started("b"),
        tokens("b", 501, 1),
    ]);
    let usage = &agent.ends()["usage"];
    assert_eq!(usage[0]["totalTokens"], 101);
    assert_eq!(
        json!([usage[1]["model"], usage[1]["totalTokens"]]),
        json!(["small", 30])
    );
}
