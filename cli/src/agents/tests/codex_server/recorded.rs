//! Replays what the real app server printed in `tests/agents/codex.test.js`.

use fastrand::Rng;
use runwarden::protocol::Json;
use serde_json::{Value, json};

use super::codex;
use crate::agents::{
    Answer, Permissions, Prompt, PromptChange,
    tests::{
        random::damage,
        stand_in::{StandIn, each, receipts, warnings},
    },
};

const FIXTURE: &str = include_str!("../fixtures/codex-server.jsonl");

/// Does as the person in the recording did. Returns the log, and the names of the prompts.
fn replay(mut change: impl FnMut(&mut Value)) -> (Vec<Value>, Vec<String>) {
    let mut agent = StandIn::two_way(&codex(&[]), Permissions::Ask, None);
    let mut names = Vec::new();
    let mut input_id = Value::Null;
    for line in FIXTURE.lines() {
        let mut line: Value = line.parse().unwrap();
        for written in agent.stdin() {
            if written["method"] == "turn/start" {
                input_id = written["params"]["clientUserMessageId"].clone();
            }
        }
        let client_id = line.pointer_mut("/params/item/clientId");
        if let Some(id) = client_id.filter(|id| id.is_string()) {
            id.clone_from(&input_id);
        }
        change(&mut line);
        agent.prints([line]);
        for change in agent.prompts() {
            let PromptChange::Ask(id, prompt) = change else {
                continue;
            };
            let name = match prompt {
                Prompt::Permission { name, .. } => name,
                Prompt::Question { .. } => "question".to_owned(),
            };
            let answer = match &*name {
                "file_change" => Answer::Deny("No.".to_owned()),
                "question" => Answer::Reply(Json::of("teal")),
                _ => Answer::Allow,
            };
            agent.answers(&id, answer);
            if name == "command_execution" {
                agent.sends("m1", "Be brief.", false);
                agent.sends("m2", "Skip the tests.", true);
            }
            names.push(name);
        }
    }
    (agent.exits(), names)
}

#[test]
fn a_real_conversation_is_translated() {
    let (log, prompts) = replay(|_| {});
    let [edit, paint, command] = ["file_change", "mcp__paints__paint", "command_execution"];
    assert_eq!(prompts, [edit, paint, "question", "question", command]);
    let calls = each(&log, "TOOL_CALL_START", "/toolCallName");
    assert_eq!(calls, [edit, paint, command]);
    assert_eq!(
        json!(each(&log, "TOOL_CALL_RESULT", "/metadata/isError")),
        json!([true, null, true])
    );
    let thoughts = each(&log, "REASONING_MESSAGE_CONTENT", "/delta");
    assert_eq!(thoughts, ["A note first."]);
    assert_eq!(receipts(&log), ["m1", "m2"]);
    assert!(warnings(&log).is_empty());
    assert_eq!(each(&log, "RUN_FINISHED", "/result"), ["Skipped them."]);
    assert_eq!(each(&log, "RUN_FINISHED", "/usage/0/inputTokens"), [500]);
}

#[test]
fn a_damaged_conversation_makes_a_valid_log() {
    let lines: Vec<Value> = FIXTURE.lines().map(|line| line.parse().unwrap()).collect();
    let mut completed = 0;
    for seed in 0..150 {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        let (log, _) = replay(|line| match random.u8(..10) {
            0 => line.clone_from(&lines[random.usize(..lines.len())]),
            1..4 => damage(line, random),
            _ => {}
        });
        completed += each(&log, "RUN_FINISHED", "").len();
    }
    assert!(completed > 0, "the damage let no replay get far");
}
