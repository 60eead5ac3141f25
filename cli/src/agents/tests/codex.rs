use serde_json::{Value, json};

use super::stand_in::{StandIn, each, is_activity, warnings};
use crate::{agents::Format, process::Stream};

fn in_turn() -> StandIn {
    let mut agent = StandIn::new(Format::Codex);
    agent.prints([json!({"type": "turn.started"})]);
    agent
}

fn command(phase: &str, status: &str, code: Option<i32>) -> Value {
    let item = json!({"id": "i", "type": "command_execution", "aggregated_output": "", "status": status, "exit_code": code});
    json!({"type": phase, "item": item})
}

#[test]
fn a_turn_is_open_work_and_its_retries_are_not_activity() {
    let mut agent = in_turn();
    let events = agent.prints(
        ["Reconnecting... 1/5", "high demand"]
            .map(|text| json!({"type": "error", "message": text})),
    );
    assert!(agent.is_busy() && !is_activity(&events));
    assert_eq!(warnings(&events), ["model.retry", "model.error"]);
}

#[test]
fn an_item_that_is_open_at_the_end_of_the_turn_gets_a_result() {
    for end in ["turn.completed", "turn.failed"] {
        let mut agent = in_turn();
        let events = agent.prints([
            command("item.started", "in_progress", None),
            json!({"type": end}),
        ]);
        assert_eq!(each(&events, "TOOL_CALL_RESULT", "/toolCallId"), ["id-i"]);
        assert!(agent.is_done());
    }
}

#[test]
fn a_failed_turn_stays_failed() {
    let mut agent = in_turn();
    agent.prints([
        json!({"type": "turn.failed"}),
        json!({"type": "turn.completed"}),
    ]);
    assert_eq!(agent.ends()["code"], "agent_error");
}

#[test]
fn failures_and_refusals_are_marked() {
    let mut agent = in_turn();
    agent.prints([
        command("item.completed", "completed", Some(0)),
        command("item.completed", "failed", Some(3)),
        command("item.completed", "declined", None),
    ]);
    agent.writes(
        Stream::Stderr,
        "ERROR codex_core::tools::router: error=approval request failed\n",
    );
    let log = agent.exits();
    assert_eq!(
        json!(each(&log, "TOOL_CALL_RESULT", "/metadata")),
        json!([null, {"isError": true, "exitCode": 3}, {"isError": true}])
    );
    assert_eq!(warnings(&log), ["permission.denied"; 2]);
    let ids = each(&log, "TOOL_CALL_START", "/toolCallId");
    assert!(ids[0] != ids[1] && ids[1] != ids[2]);
}

#[test]
fn a_result_with_only_structured_content_is_kept() {
    let result = json!({"content": [], "structured_content": {"a": 1}});
    let item = json!({"id": "i", "type": "mcp_tool_call", "result": result});
    let events = in_turn().prints([json!({"type": "item.completed", "item": item})]);
    assert_eq!(
        each(&events, "TOOL_CALL_RESULT", "/content"),
        [r#"{"a":1}"#]
    );
}

#[test]
fn a_lost_conversation_is_noticed() {
    let mut agent = StandIn::resuming(Format::Codex, Some("t"));
    agent.writes(
        Stream::Stderr,
        "Error: thread/resume failed: no rollout found for thread id t\n",
    );
    assert!(agent.has_lost_conversation());
}
