use serde_json::json;

use super::{Peer, any_agent, command, introduction, says, text};
use crate::agents::{
    Permissions, Wiring,
    tests::stand_in::{each, warnings},
};

fn started(conversation: Option<&str>) -> Peer {
    Peer::new(&any_agent(), Permissions::Deny, conversation)
}

#[test]
fn a_new_session_gets_the_folder_and_the_relay() {
    let mut agent = started(None);
    assert_eq!(agent.reads_one()["params"]["protocolVersion"], 1);
    agent.returns(introduction("any"));
    let wiring = Wiring::example();
    let header =
        json!({"name": "Authorization", "value": format!("Bearer {}", wiring.relay_token)});
    let relay =
        json!({"type": "http", "name": "runwarden", "url": wiring.relay_url, "headers": [header]});
    assert_eq!(
        agent.reads_one()["params"],
        json!({"cwd": wiring.folder, "mcpServers": [relay]})
    );
}

#[test]
fn what_an_agent_has_not_declared_is_left_out_with_a_warning() {
    let mut agent = started(None);
    let source = json!({"type": "data", "value": "AAAA", "mimeType": "image/png"});
    agent.sends("m", json!([{"type": "image", "source": source}]), false);
    let log = agent.returns(json!({"protocolVersion": 1}));
    assert_eq!(warnings(&log), ["agent.protocol"]);
    assert_eq!(agent.reads_one()["params"]["mcpServers"], json!([]));
    let log = agent.returns(json!({"sessionId": "s"}));
    assert_eq!(warnings(&log), ["prompt.parts_dropped"]);
    assert!(!agent.reads_one().to_string().contains("AAAA"));
}

#[test]
fn a_loaded_session_does_not_log_its_history_again() {
    let mut agent = started(Some("s"));
    agent.returns(introduction("any"));
    assert_eq!(agent.reads_one()["method"], "session/load");
    assert!(agent.prints([text("Earlier."), command("c")]).is_empty());
    agent.returns(json!(null));
    assert_eq!(agent.prompt(), "Go");
    assert_eq!(agent.session.conversation().unwrap().id, "s");
    agent.prints([text("Now.")]);
    agent.stops("end_turn");
    assert_eq!(
        each(&agent.exits(), "TEXT_MESSAGE_CONTENT", "/delta"),
        ["Now."]
    );
}

#[test]
fn a_session_that_cannot_be_resumed_is_lost_unless_a_login_is_missing() {
    for (code, is_lost) in [(-32002, true), (-32603, true), (-32000, false)] {
        let mut agent = started(Some("s"));
        let mut resumes = introduction("any");
        resumes["agentCapabilities"]["sessionCapabilities"] = json!({"resume": {}});
        agent.returns(resumes);
        assert_eq!(agent.reads_one()["method"], "session/resume");
        agent.fails(code, "the cause");
        assert_eq!(agent.has_lost_conversation(), is_lost);
        assert!(agent.is_stdin_closed() && says(&agent.ends(), "the cause"));
    }
    let mut agent = started(Some("s"));
    agent.returns(json!({"protocolVersion": 1}));
    assert!(agent.has_lost_conversation());
}

#[test]
fn a_handshake_that_goes_wrong_names_the_cause() {
    for (responses, cause) in [
        (vec![json!({"protocolVersion": 2})], "speaks version 2"),
        (
            vec![introduction("any"), json!({})],
            "without a `sessionId`",
        ),
    ] {
        let mut agent = started(None);
        for response in responses {
            agent.returns(response);
        }
        assert!(agent.is_done() && agent.is_stdin_closed());
        assert!(says(&agent.ends(), cause), "{cause}");
    }
}

#[test]
fn gemini_is_told_to_use_its_key_only_once_that_has_worked() {
    for has_key in [true, false] {
        let mut agent = started(Some("s"));
        agent.returns(introduction("gemini-cli"));
        let load = agent.reads_one();
        agent.fails(-32000, "");
        assert_eq!(agent.reads_one()["method"], "session/new");
        if has_key {
            agent.returns(json!({"sessionId": "unused"}));
            assert_eq!(agent.reads_one()["method"], "authenticate");
            agent.returns(json!({}));
            assert_eq!(agent.reads_one()["params"], load["params"]);
        }
        agent.fails(-32000, "");
        assert!(agent.reads().is_empty() && !agent.has_lost_conversation());
        assert!(says(&agent.ends(), "no key or login"));
    }
}
