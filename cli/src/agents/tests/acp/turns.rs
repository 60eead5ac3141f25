use serde_json::{Value, json};

use super::{Peer, command, result, says, text, update};
use crate::agents::{
    Permissions,
    tests::stand_in::{each, receipts, warnings},
};

fn prompted(name: &str) -> Peer {
    Peer::prompted(name, Permissions::Deny)
}

#[test]
fn a_turn_is_open_work_until_its_response_and_its_last_message_is_the_result() {
    let mut agent = prompted("any");
    assert!(agent.is_busy());
    agent.prints([
        text("Look"),
        text("ing."),
        command("a"),
        command("b"),
        command("c"),
    ]);
    agent.prints([
        result("a", "completed", "fine"),
        result("b", "failed", "no"),
    ]);
    agent.prints([text("All "), text("done.")]);
    agent.stops("end_turn");
    assert!(agent.is_done());
    let log = agent.exits();
    assert_eq!(each(&log, "TEXT_MESSAGE_START", "/role").len(), 2);
    assert_eq!(
        each(&log, "TOOL_CALL_ARGS", "/delta"),
        [r#"{"command":"ls"}"#; 3]
    );
    assert_eq!(
        json!(each(&log, "TOOL_CALL_RESULT", "/metadata/isError")),
        json!([null, true, true])
    );
    assert_eq!(each(&log, "RUN_FINISHED", "/result"), ["All done."]);
}

#[test]
fn only_end_turn_is_a_success() {
    for reason in [
        "max_tokens",
        "max_turn_requests",
        "refusal",
        "cancelled",
        "new",
    ] {
        let mut agent = prompted("any");
        agent.prints([text("Half")]);
        agent.stops(reason);
        assert!(agent.is_done() && says(&agent.ends(), reason), "{reason}");
    }
    let mut agent = prompted("any");
    agent.fails(400, "the model refused");
    assert!(says(&agent.ends(), "the model refused"));

    let mut gemini = prompted("gemini-cli");
    gemini.stops("end_turn");
    assert!(says(&gemini.ends(), "no reply"));
}

#[test]
fn a_message_waits_for_the_next_turn_and_its_receipt_for_the_model() {
    let mut agent = prompted("any");
    agent.prints([command("c")]);
    agent.sends("m", "More", false);
    assert!(agent.reads().is_empty());
    assert!(receipts(&agent.stops("end_turn")).is_empty());
    assert_eq!(agent.prompt(), "More");
    let commands = update("available_commands_update", json!({}));
    assert!(agent.prints([commands]).is_empty());
    assert_eq!(receipts(&agent.prints([text("Yes.")])), ["m"]);
}

#[test]
fn an_interrupt_fails_the_command_and_keeps_the_earlier_message() {
    for reason in ["cancelled", "end_turn"] {
        let mut agent = prompted("any");
        agent.prints([command("killed"), command("left open")]);
        agent.sends("a", "Earlier", false);
        agent.sends("b", "Stop", true);
        assert_eq!(agent.reads_one()["method"], "session/cancel");
        agent.prints([result("killed", "completed", "")]);
        agent.stops(reason);
        assert_eq!(agent.prompt(), "Earlier\n\nStop");
        agent.stops("end_turn");
        let log = agent.exits();
        assert_eq!(
            each(&log, "TOOL_CALL_RESULT", "/metadata/isError"),
            [true, true]
        );
        assert_eq!(receipts(&log), ["a", "b"]);
        assert_eq!(log.last().unwrap()["type"], "RUN_FINISHED");
    }
}

#[test]
fn a_prompt_that_was_cancelled_before_any_output_is_written_again() {
    for reason in ["cancelled", "end_turn"] {
        let mut agent = prompted("any");
        agent.sends("m", "Stop", true);
        agent.stops(reason);
        assert_eq!(agent.prompt(), "Go\n\nStop");
    }
}

#[test]
fn gemini_hears_again_the_prompt_that_it_rolled_back() {
    let mut agent = prompted("gemini-cli");
    agent.prints([command("c"), result("c", "completed", ""), text("Thinking")]);
    agent.sends("a", "Stop", true);
    agent.stops("cancelled");
    assert_eq!(agent.prompt(), "Go|Stop");
    agent.sends("b", "Again", true);
    agent.stops("cancelled");
    assert_eq!(agent.prompt(), "Go|Stop\n\nAgain");

    // A cancel that stops a command leaves the conversation as it is.
    agent.prints([command("d")]);
    agent.sends("c", "Last", true);
    agent.prints([result("d", "completed", "Command cancelled by user.")]);
    agent.stops("cancelled");
    assert_eq!(agent.prompt(), "Last");

    // This command ended by itself, so the cancel met the next request to the model.
    agent.prints([command("e")]);
    agent.sends("d", "Late", true);
    agent.prints([result("e", "completed", "its output")]);
    agent.stops("cancelled");
    assert_eq!(agent.prompt(), "Last|Late");
}

#[test]
fn each_agents_usage_is_read_in_its_own_way() {
    let counts = |total: u64| json!({"inputTokens": 100, "outputTokens": 20, "cachedReadTokens": 30, "thoughtTokens": 5, "totalTokens": total});
    for (name, total, input, output) in [
        ("any", 120, 200, 40),
        ("any", 155, 260, 50),
        ("gemini-cli", 120, 200, 50),
        ("Copilot", 120, 100, 20),
    ] {
        let mut agent = prompted(name);
        agent.sends("m", "More", false);
        for _ in 0..2 {
            agent.prints([text("Yes.")]);
            agent.returns(json!({"stopReason": "end_turn", "usage": counts(total)}));
        }
        let usage: &Value = &agent.ends()["usage"][0];
        assert_eq!(
            [&usage["inputTokens"], &usage["outputTokens"]],
            [input, output],
            "{name}"
        );
    }
}

#[test]
fn an_unknown_request_is_refused_and_an_unknown_line_is_kept() {
    let mut agent = prompted("any");
    let log = agent.prints([json!({"id": 7, "method": "fs/read_text_file"})]);
    assert_eq!(warnings(&log), ["agent.protocol"]);
    assert_eq!(agent.reads_one()["error"]["code"], -32601);
    let log = agent.prints([update("plan", json!({})), json!({"id": 99, "result": {}})]);
    assert_eq!(each(&log, "CUSTOM", "/name"), ["agent.output"; 2]);
}

#[test]
fn a_message_that_looks_like_a_command_reaches_the_model() {
    for name in ["OpenCode", "any"] {
        let mut agent = prompted(name);
        agent.sends("m", "/etc is full", false);
        agent.stops("end_turn");
        assert_eq!(agent.prompt(), "user: /etc is full");
    }
}

#[test]
fn copilots_last_chunk_may_be_the_models_error() {
    for (name, last, end) in [
        ("Copilot", "Error: 400 no such model", "RUN_ERROR"),
        ("Copilot", "It is mended.", "RUN_FINISHED"),
        ("any", "Error: is what the test prints", "RUN_FINISHED"),
    ] {
        let mut agent = Peer::prompted(name, Permissions::Deny);
        agent.prints([text("Error: that was the fault. "), text(last)]);
        agent.stops("end_turn");
        assert_eq!(agent.ends()["type"], end, "{name}: {last}");
    }
}
