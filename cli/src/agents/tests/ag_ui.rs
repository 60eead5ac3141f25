use serde_json::{Value, json};

use super::stand_in::{StandIn, each};
use crate::agents::Format;

fn tool(kind: &str) -> Value {
    json!({"type": format!("TOOL_CALL_{kind}"), "toolCallId": "c", "toolCallName": "ls", "delta": "{}", "content": "x"})
}

fn after(lines: impl IntoIterator<Item = Value>) -> StandIn {
    let mut agent = StandIn::new(Format::AgUi);
    agent.prints(lines);
    agent
}

#[test]
fn an_error_stands_until_the_agent_starts_again() {
    let error = json!({"type": "RUN_ERROR", "message": "it threw"});
    let finished = json!({"type": "RUN_FINISHED", "usage": [{"totalTokens": 7}]});
    let end = after([error.clone(), finished.clone()]).ends();
    assert_eq!(end["message"], "it threw");
    assert_eq!(end["usage"][0]["totalTokens"], 7);
    let again = after([error, json!({"type": "RUN_STARTED"}), finished]);
    assert_eq!(again.ends()["type"], "RUN_FINISHED");
}

#[test]
fn a_subagent_and_reasoning_each_have_a_step_beside_them() {
    for (key, start, end) in [
        ("subagentRunId", "SUBAGENT_STARTED", "SUBAGENT_FINISHED"),
        ("subagentRunId", "SUBAGENT_STARTED", "SUBAGENT_ERROR"),
        ("messageId", "REASONING_START", "REASONING_END"),
    ] {
        let mut agent = StandIn::new(Format::AgUi);
        let opened = agent.prints([json!({"type": start, key: "a"})]);
        let closed = agent.prints([json!({"type": end, key: "a"})]);
        let steps = each(&opened, "STEP_STARTED", "/stepName");
        assert!(steps.len() == 1 && !agent.is_busy(), "{end}");
        assert_eq!(each(&closed, "STEP_FINISHED", "/stepName"), steps);
    }
}

#[test]
fn the_terminal_event_ends_all_work_and_only_an_error_answers_open_calls() {
    for (end, results) in [("RUN_FINISHED", 0), ("RUN_ERROR", 1)] {
        let step = json!({"type": "STEP_STARTED", "stepName": "s"});
        let agent = after([step, tool("START"), json!({"type": end})]);
        assert!(agent.is_done());
        assert_eq!(each(&agent.exits(), "TOOL_CALL_RESULT", "").len(), results);
    }
}

#[test]
fn calls_with_one_id_stay_apart() {
    for kinds in [
        "START ARGS END RESULT START ARGS END RESULT",
        "START ARGS END START ARGS END RESULT RESULT",
        "CHUNK RESULT CHUNK RESULT",
    ] {
        let log = after(kinds.split(' ').map(tool)).exits();
        let ids = each(&log, "TOOL_CALL_START", "/toolCallId");
        assert!(ids.len() == 2 && ids[0] == "c" && ids[1] != "c", "{kinds}");
        for kind in ["TOOL_CALL_ARGS", "TOOL_CALL_END", "TOOL_CALL_RESULT"] {
            assert_eq!(each(&log, kind, "/toolCallId"), ids, "{kinds}");
        }
    }
}
