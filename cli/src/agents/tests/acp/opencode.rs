use serde_json::{Value, json};

use super::{
    Peer, command, introduction, opencode, permission, report, result, says, text, update,
};
use crate::agents::{
    Permissions,
    tests::stand_in::{each, receipts, warnings},
};

fn stored(id: &str) -> Value {
    report("stored", json!({"id": id}))
}

fn read(id: &str) -> Value {
    report("read", json!({"id": id}))
}

fn step(reason: Option<&str>) -> Value {
    report("step", json!({"reason": reason, "tokens": {"input": 100}}))
}

/// OpenCode in its first command, with a message that has been steered in and stored.
fn steered() -> Peer {
    let mut agent = Peer::prompted("OpenCode", Permissions::Deny);
    agent.prints([stored("1"), read("1")]);
    agent.sends("m", "More", false);
    assert!(agent.reads().is_empty());
    agent.prints([command("c")]);
    assert_eq!(agent.prompt(), "More");
    assert!(receipts(&agent.prints([stored("2")])).is_empty());
    agent
}

#[test]
fn a_message_joins_the_turn_and_is_delivered_when_the_model_reads_it() {
    let mut agent = steered();
    assert_eq!(
        receipts(&agent.prints([result("c", "completed", ""), read("2")])),
        ["m"]
    );
    agent.stops("end_turn");
    assert!(!agent.is_done());
    agent.stops("end_turn");
    assert!(agent.is_done() && agent.reads().is_empty());
}

#[test]
fn a_stored_message_survives_an_interrupt_and_is_not_written_twice() {
    let mut agent = steered();
    agent.sends("n", "Stop", true);
    assert_eq!(agent.reads_one()["method"], "session/cancel");
    // The cancel came too early for this request to the model.
    agent.prints([read("1")]);
    assert_eq!(agent.reads_one()["method"], "session/cancel");
    agent.stops("cancelled");
    assert_eq!(receipts(&agent.stops("cancelled")), ["m"]);
    assert_eq!(agent.prompt(), "Stop");
}

#[test]
fn a_message_that_came_too_late_for_the_model_is_pointed_out() {
    let mut agent = steered();
    agent.stops("end_turn");
    assert!(receipts(&agent.stops("end_turn")).is_empty());
    assert_eq!(agent.prompt(), "See my last message.");
    assert_eq!(receipts(&agent.prints([stored("3"), read("3")])), ["m"]);
}

#[test]
fn every_step_is_counted_and_the_last_finish_reason_decides() {
    for (reason, is_success) in [("stop", true), ("length", false), ("content-filter", false)] {
        let mut agent = Peer::prompted("OpenCode", Permissions::Deny);
        agent.prints([
            step(Some("tool-calls")),
            step(Some(reason)),
            step(None),
            text("Half"),
        ]);
        agent.returns(json!({"stopReason": "end_turn", "usage": {"inputTokens": 100}}));
        let end = agent.ends();
        assert_eq!(end["usage"][0]["inputTokens"], 300);
        assert_eq!(says(&end, reason), !is_success);
    }
}

#[test]
fn a_call_has_its_whole_arguments_its_exit_code_and_its_refusal_by_a_rule() {
    let mut agent = Peer::prompted("OpenCode", Permissions::Deny);
    let change = |fields| update("tool_call_update", fields);
    agent.prints([
        update("tool_call", json!({"toolCallId": "c", "title": "bash", "rawInput": {"cwd": "/"}})),
        change(json!({"toolCallId": "c", "title": "ls", "status": "in_progress", "rawInput": {"command": "ls"}})),
        change(json!({"toolCallId": "c", "status": "completed", "rawOutput": {"metadata": {"exit": 3}}})),
        command("d"),
        result("d", "failed", "The user has specified a rule which prevents you from this."),
    ]);
    let log = agent.exits();
    assert_eq!(each(&log, "TOOL_CALL_START", "/toolCallName")[0], "bash");
    assert_eq!(
        each(&log, "TOOL_CALL_ARGS", "/delta")[0],
        r#"{"command":"ls"}"#
    );
    assert_eq!(each(&log, "TOOL_CALL_RESULT", "/metadata/exitCode")[0], 3);
    // The first warning is that no plugin has reported.
    assert_eq!(warnings(&log), ["agent.protocol", "permission.denied"]);
}

#[test]
fn only_a_new_request_to_the_model_shows_that_a_refusal_did_not_end_the_turn() {
    for (after, gets_another) in [(command("parallel"), true), (read("1"), false)] {
        let mut agent = Peer::prompted("OpenCode", Permissions::Deny);
        agent.prints([
            stored("1"),
            read("1"),
            permission(json!({"toolCallId": "c"})),
            after,
        ]);
        agent.stops("end_turn");
        assert_eq!(!agent.reads().is_empty(), gets_another);
    }
}

/// The options that are set before the first prompt, and the warnings.
fn options(args: &str, models: Value) -> Value {
    let mut agent = Peer::new(&opencode(args), Permissions::Deny, None);
    agent.returns(introduction("OpenCode"));
    assert_eq!(agent.reads_one()["params"]["mcpServers"], json!([]));
    agent.prints([report("models", models)]);
    let current = [("model", "opencode/free"), ("mode", "build")];
    let current = current.map(|(id, value)| json!({"id": id, "currentValue": value}));
    let log = agent.returns(json!({"sessionId": "s", "configOptions": current}));
    let mut all = Vec::from_iter(warnings(&log).into_iter().cloned());
    while let Some(value) = agent.reads_one()["params"].get("value") {
        all.push(value.clone());
        agent.returns(json!({}));
    }
    all.into()
}

#[test]
fn the_model_is_the_one_that_opencode_run_would_use() {
    let named = || json!({"model": "p/general", "agents": {"plan": "p/planner"}});
    for (args, models, expected) in [
        (
            "--variant high -m p/m --agent=plan",
            named(),
            json!(["plan", "p/m", "high"]),
        ),
        ("--agent plan", named(), json!(["plan", "p/planner"])),
        ("", named(), json!(["p/general"])),
        ("", json!({"model": "opencode/free"}), json!([])),
        ("", json!({}), json!(["agent.option"])),
    ] {
        assert_eq!(options(args, models), expected, "{args}");
    }
}

#[test]
fn its_arguments_keep_their_meaning_or_choose_the_one_way_line() {
    for args in ["--title x", "--pure", "--continue", "-f notes.md", "Hello"] {
        assert!(!opencode(args).is_two_way(), "{args}");
    }
    let mut agent = Peer::new(&opencode("--auto --thinking"), Permissions::Deny, None);
    agent.returns(introduction("OpenCode"));
    agent.returns(json!({"sessionId": "s"}));
    agent.reads();
    agent.prints([permission(json!({"toolCallId": "c"}))]);
    assert_eq!(
        agent.reads_one()["result"]["outcome"]["optionId"],
        "allow_once"
    );
}
