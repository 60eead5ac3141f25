use serde_json::{Value, json};

use super::stand_in::{StandIn, each, warnings};
use crate::{agents::Format, process::Stream};

fn start() -> Value {
    json!({"type": "step_start"})
}

fn text(text: &str) -> Value {
    json!({"type": "text", "part": {"text": text}})
}

fn tool(state: Value) -> Value {
    json!({"type": "tool_use", "part": {"tool": "bash", "callID": "c", "state": state}})
}

fn finish(reason: &str) -> Value {
    json!({"type": "step_finish", "part": {"reason": reason}})
}

fn overflow() -> Value {
    json!({"type": "error", "error": {"name": "ContextOverflowError", "data": {"message": "too long"}}})
}

fn after(lines: impl IntoIterator<Item = Value>) -> StandIn {
    let mut agent = StandIn::new(Format::Opencode);
    agent.prints(lines);
    agent
}

#[test]
fn the_wait_for_a_further_step_is_open_work_and_not_the_end() {
    let go_on = json!({"type": "text", "part": {"text": "Continue.", "synthetic": true}});
    for (lines, has_overflowed) in [
        (vec![start(), tool(json!({})), finish("tool-calls")], false),
        (
            vec![start(), text("Half."), tool(json!({})), finish("stop")],
            false,
        ),
        (vec![start(), text("Half."), finish("unknown")], false),
        (
            vec![start(), text("A summary."), finish("stop"), go_on],
            false,
        ),
        (vec![overflow()], true),
        (
            vec![overflow(), start(), text("A summary."), finish("stop")],
            true,
        ),
    ] {
        let mut agent = after(lines.clone());
        assert!(agent.is_busy(), "{lines:?}");
        if lines.last() == Some(&overflow()) {
            agent.prints([start(), finish("stop")]);
        }
        agent.prints([start(), text("Whole."), finish("stop")]);
        assert!(agent.is_done(), "{lines:?}");
        assert_eq!(agent.is_clean_exit(1), has_overflowed);
        assert_eq!(agent.ends()["result"], "Whole.");
    }
}

#[test]
fn an_exit_right_after_an_overflow_or_its_summary_is_a_failure() {
    assert_eq!(after([overflow()]).ends()["message"], "too long");
    let summarised = after([overflow(), start(), text("A summary."), finish("stop")]);
    assert_eq!(summarised.ends()["type"], "RUN_ERROR");
}

#[test]
fn a_reply_that_was_cut_off_fails_with_its_finish_reason() {
    for reason in ["length", "content-filter"] {
        let agent = after([start(), text("Half"), finish(reason)]);
        assert!(agent.is_done());
        assert!(agent.ends()["message"].as_str().unwrap().contains(reason));
    }
}

#[test]
fn failed_calls_are_marked_and_calls_with_one_id_stay_apart() {
    let states = [
        json!({"metadata": {"exit": 0}}),
        json!({"metadata": {"exit": 3}}),
        json!({"error": "no"}),
    ];
    let log = after(states.map(tool)).exits();
    assert_eq!(
        json!(each(&log, "TOOL_CALL_RESULT", "/metadata")),
        json!([null, {"isError": true, "exitCode": 3}, {"isError": true}])
    );
    let ids = each(&log, "TOOL_CALL_START", "/toolCallId");
    assert!(ids[0] != ids[1] && ids[1] != ids[2]);
}

#[test]
fn a_refusal_warns_once_in_either_order_and_fails_the_turn_that_it_ends() {
    let refused =
        tool(json!({"error": "The user rejected permission to use this specific tool call."}));
    let mut lines = [
        (Stream::Stdout, format!("{refused}\n")),
        (
            Stream::Stderr,
            "! permission requested: bash (ls); auto-rejecting\n".to_owned(),
        ),
    ];
    for _ in 0..2 {
        let mut agent = after([start()]);
        for (stream, line) in &lines {
            agent.writes(*stream, line);
        }
        agent.prints([finish("tool-calls")]);
        let log = agent.exits();
        assert_eq!(warnings(&log), ["permission.denied"]);
        assert_eq!(each(&log, "RUN_ERROR", "/code"), ["permission_denied"]);
        lines.reverse();
    }
}

#[test]
fn a_lost_conversation_is_noticed() {
    let mut agent = StandIn::resuming(Format::Opencode, Some("s"));
    agent.writes(
        Stream::Stderr,
        "\x1b[91m\x1b[1mError: \x1b[0mSession not found\n",
    );
    assert!(agent.has_lost_conversation());
}
