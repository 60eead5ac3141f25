use serde_json::{Value, json};

use super::{accept, command, in_turn, notice, turn_completed};
use crate::agents::{
    Answer,
    Permissions::{Ask, Deny},
    PromptChange, PromptId,
    tests::stand_in::{StandIn, warnings},
};

const COMMAND: &str = "item/commandExecution/requestApproval";
const FORM: &str = "mcpServer/elicitation/request";

fn request(method: &str, params: Value) -> Value {
    let mut request = notice(method, params);
    request["id"] = 0.into();
    request
}

fn asked(method: &str, params: Value) -> (StandIn, PromptId) {
    let mut agent = in_turn(Ask);
    agent.prints([request(method, params)]);
    let Some(PromptChange::Ask(id, _)) = agent.prompts().pop() else {
        panic!("{method} was not asked");
    };
    (agent, id)
}

fn result(method: &str, params: Value, answer: Answer) -> Value {
    let (mut agent, id) = asked(method, params);
    agent.answers(&id, answer);
    agent.stdin()[0]["result"].clone()
}

fn reply(value: Value) -> Answer {
    Answer::Reply(runwarden::protocol::Json::of(&value))
}

#[test]
fn each_refusal_is_one_warning() {
    let mut agent = in_turn(Deny);
    let declined = command("item/completed", "declined");
    let events = agent.prints([request(COMMAND, json!({"itemId": "c"})), declined.clone()]);
    assert_eq!(warnings(&events), ["permission.denied"]);
    assert_eq!(agent.stdin()[0]["result"], json!({"decision": "decline"}));
    assert_eq!(warnings(&agent.prints([declined])), ["permission.denied"]);
}

#[test]
fn the_bridge_is_always_allowed() {
    for (server, action) in [("runwarden", "accept"), ("other", "decline")] {
        let mut agent = in_turn(Deny);
        let meta = json!({"codex_approval_kind": "mcp_tool_call", "tool_name": "runwarden"});
        agent.prints([request(FORM, json!({"serverName": server, "_meta": meta}))]);
        assert_eq!(agent.stdin()[0]["result"]["action"], action);
    }
}

#[test]
fn an_unknown_request_is_refused_with_a_warning() {
    let mut agent = in_turn(Ask);
    let events = agent.prints([request("item/new", json!({}))]);
    assert_eq!(warnings(&events), ["agent.protocol"]);
    assert_eq!(agent.stdin()[0]["error"]["code"], -32601);
}

#[test]
fn a_persons_reason_goes_ahead_of_the_refusal() {
    let (mut agent, id) = asked(COMMAND, json!({}));
    agent.answers(&id, Answer::Deny("Not now.".to_owned()));
    let steer = accept(&mut agent, "turn/steer", json!({}));
    assert!(steer["input"].to_string().contains("Not now."));
    assert_eq!(agent.stdin()[0]["result"], json!({"decision": "decline"}));
}

#[test]
fn a_prompt_is_withdrawn_when_codex_no_longer_waits() {
    let resolved = notice("serverRequest/resolved", json!({"requestId": 0}));
    for line in [resolved, turn_completed("failed")] {
        let (mut agent, id) = asked(COMMAND, json!({}));
        agent.prints([line]);
        assert!(matches!(&agent.prompts()[..], [PromptChange::Withdraw(gone)] if *gone == id));
    }
}

#[test]
fn only_an_approval_grants_permissions() {
    let wanted = json!({"network": {"enabled": true}});
    for (answer, granted) in [(Answer::Allow, &wanted), (Answer::Cancel, &json!({}))] {
        let params = json!({"permissions": wanted});
        let result = result("item/permissions/requestApproval", params, answer);
        assert_eq!(result, json!({"permissions": granted, "scope": "turn"}));
    }
}

#[test]
fn every_form_of_reply_reaches_the_questions() {
    let questions = json!([{"id": "a", "question": "A?"}, {"id": "b", "question": "B?"}]);
    for (given, expected) in [
        (json!("Yes"), json!([["Yes"], ["Yes"]])),
        (
            json!({"a": 1, "B?": ["x", "y"]}),
            json!([["1"], ["x", "y"]]),
        ),
        (json!({"b": "x"}), json!([null, ["x"]])),
        (json!({"c": 1}), json!([["{\"c\":1}"], ["{\"c\":1}"]])),
    ] {
        let params = json!({"questions": questions});
        let result = result("item/tool/requestUserInput", params, reply(given));
        let answers = ["a", "b"].map(|id| &result["answers"][id]["answers"]);
        assert_eq!(json!(answers), expected);
    }
}

#[test]
fn a_form_takes_an_object_or_the_value_of_its_only_field() {
    let form = |fields| json!({"requestedSchema": {"properties": fields}});
    for (kind, given, expected) in [
        ("string", json!("7"), json!("7")),
        ("number", json!("7"), json!(7)),
        ("number", json!({"n": 7}), json!(7)),
        ("number", json!(r#"{"n": 7}"#), json!(7)),
    ] {
        assert_eq!(
            result(FORM, form(json!({"n": {"type": kind}})), reply(given)),
            json!({"action": "accept", "content": {"n": expected}})
        );
    }
    let (mut agent, id) = asked(FORM, form(json!({"a": {}, "b": {}})));
    let events = agent.answers(&id, reply(json!("Both")));
    assert_eq!(warnings(&events), ["answer.invalid"]);
    assert_eq!(agent.stdin()[0]["result"]["action"], "cancel");
}
