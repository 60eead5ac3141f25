use serde_json::{Value, json};

use super::{Peer, command, permission, result, text, update};
use crate::agents::{
    Answer, Permissions, Prompt, PromptChange, PromptId, tests::stand_in::warnings,
};

fn choice(agent: &mut Peer) -> Value {
    let outcome = agent.reads().pop().unwrap()["result"]["outcome"].take();
    outcome
        .get("optionId")
        .unwrap_or(&outcome["outcome"])
        .clone()
}

fn asks(agent: &mut Peer) -> (PromptId, Prompt) {
    agent.prints([command("c"), permission(json!({"toolCallId": "c"}))]);
    match agent.prompts().pop() {
        Some(PromptChange::Ask(id, prompt)) => (id, prompt),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_person_sees_the_announced_call_and_answers_for_it_alone() {
    for (answer, expected) in [
        (Answer::Allow, "allow_once"),
        (Answer::Deny("No.".to_owned()), "reject_once"),
    ] {
        let mut agent = Peer::prompted("any", Permissions::Ask);
        let (id, Prompt::Permission { name, args }) = asks(&mut agent) else {
            panic!("it asked a question");
        };
        assert_eq!([&name, args.as_str()], ["bash", r#"{"command":"ls"}"#]);
        agent.answers(&id, answer);
        assert_eq!(choice(&mut agent), expected);
    }
}

#[test]
fn an_interrupt_or_the_end_of_the_turn_withdraws_a_request() {
    let mut agent = Peer::prompted("any", Permissions::Ask);
    let (id, _) = asks(&mut agent);
    agent.sends("m", "Stop", true);
    assert_eq!(choice(&mut agent), "cancelled");
    assert_eq!(agent.prompts(), [PromptChange::Withdraw(id)]);
    agent.stops("cancelled");

    let (id, _) = asks(&mut agent);
    agent.stops("end_turn");
    assert_eq!(choice(&mut agent), "cancelled");
    assert_eq!(agent.prompts(), [PromptChange::Withdraw(id)]);
}

#[test]
fn only_the_bridges_tools_are_always_allowed() {
    let titled = |title: &str| json!({"title": title, "kind": "other"});
    let of_server = |server: &str| json!({"title": "runwarden_publish", "_meta": {"gemini-cli": {"mcp": {"server_name": server}}}});
    let bridge = "runwarden_publish";
    for (name, announced, asked, is_allowed) in [
        ("any", titled(bridge), json!({}), true),
        ("any", titled("mcp_runwarden_publish"), json!({}), true),
        ("any", json!({}), titled("mcp__runwarden__publish"), true),
        ("any", titled("runwarden-publish"), json!({}), true),
        (
            "any",
            json!({"title": "Publish", "name": bridge}),
            json!({}),
            true,
        ),
        (
            "gemini-cli",
            titled("publish"),
            of_server("runwarden"),
            true,
        ),
        ("gemini-cli", titled(bridge), of_server("another"), false),
        ("gemini-cli", titled(bridge), titled(bridge), false),
        ("any", titled("runwarden_publish; rm x"), json!({}), false),
        ("any", titled("runwarden_db_read"), json!({}), true),
        ("any", titled("runwarden_db_drop"), json!({}), false),
        ("any", titled("runwarden-admin_publish"), json!({}), false),
        ("any", titled("runwarden_"), json!({}), false),
        ("any", titled("my_runwarden_publish"), json!({}), false),
        (
            "any",
            json!({"title": bridge, "kind": "execute"}),
            json!({}),
            false,
        ),
        (
            "any",
            json!({"title": bridge, "name": "shell"}),
            json!({}),
            false,
        ),
        ("OpenCode", titled("bash"), titled(bridge), false),
        ("any", json!({}), json!({}), false),
    ] {
        let mut agent = Peer::prompted(name, Permissions::Deny);
        let [announced, asked] = [announced, asked].map(|mut call| {
            call["toolCallId"] = "c".into();
            call
        });
        let case = format!("{name}: {announced} {asked}");
        let log = agent.prints([update("tool_call", announced), permission(asked)]);
        assert_eq!(choice(&mut agent) == "allow_once", is_allowed, "{case}");
        assert_eq!(warnings(&log).is_empty(), is_allowed, "{case}");
    }
}

#[test]
fn a_refusal_that_ends_the_turn_gives_three_more_and_then_fails() {
    for reason in ["end_turn", "cancelled"] {
        let mut agent = Peer::prompted("any", Permissions::Deny);
        for turn in 0..4 {
            assert!(turn == 0 || agent.prompt().contains("not allowed"));
            agent.prints([command("c"), permission(json!({"toolCallId": "c"}))]);
            agent.prints([result("c", "failed", "Rejected.")]);
            agent.stops(reason);
        }
        assert!(agent.reads().is_empty());
        assert_eq!(agent.ends()["code"], "permission_denied");
    }
}

#[test]
fn an_agent_that_goes_on_after_a_refusal_gets_no_other_turn() {
    let mut agent = Peer::prompted("any", Permissions::Deny);
    agent.prints([
        command("c"),
        permission(json!({"toolCallId": "c"})),
        text("I could not."),
    ]);
    agent.stops("end_turn");
    assert!(agent.reads().is_empty());
    assert_eq!(agent.ends()["result"], "I could not.");
}

#[test]
fn always_is_chosen_only_where_every_later_request_would_be_allowed_too() {
    for (permissions, expected, warned) in [
        (Permissions::Allow, "allow_always", 0),
        (Permissions::Ask, "reject_once", 1),
    ] {
        let mut agent = Peer::prompted("any", permissions);
        let mut request = permission(json!({"toolCallId": "c"}));
        request["params"]["options"]
            .as_array_mut()
            .unwrap()
            .remove(1);
        let log = agent.prints([command("c"), request]);
        assert_eq!(choice(&mut agent), expected);
        assert_eq!(warnings(&log), vec!["permission.denied"; warned]);
    }
}
