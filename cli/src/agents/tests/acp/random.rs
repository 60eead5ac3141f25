//! Seeded tests: whatever the agent says, and whenever people speak, the log and the receipts hold.

use fastrand::Rng;
use serde_json::json;

use super::{Peer, any_agent, command, introduction, permission, report, result, text, update};
use crate::{
    agents::{
        Answer, Permissions, PromptChange,
        tests::{random::damaged, stand_in::receipts},
    },
    process::Stream,
};

#[test]
fn damaged_lines_make_a_valid_log_with_each_receipt_once() {
    let thought = json!({"messageId": "t", "content": {"type": "text", "text": "Hm"}});
    let usage = json!({"inputTokens": 1, "cachedReadTokens": 2, "totalTokens": 1});
    let lines = [
        report("models", json!({"model": "m", "agents": {"a": "m"}})),
        report("stored", json!({"id": "1"})),
        report("read", json!({"id": "1"})),
        update("agent_thought_chunk", thought),
        update(
            "usage_update",
            json!({"cost": {"amount": 0.5, "currency": "USD"}}),
        ),
        text("Look."),
        command("a"),
        command("b"),
        permission(json!({"toolCallId": "a", "title": "é", "content": [{"type": "diff"}]})),
        permission(json!({"toolCallId": "x", "rawInput": {"a": 1}})),
        result("a", "completed", "fine"),
        result("b", "failed", "no"),
        report(
            "step",
            json!({"reason": "stop", "tokens": {"input": 1}, "cost": 1, "model": "m"}),
        ),
    ];
    let mut delivered = 0;
    for seed in 0..300 {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        let name = random
            .choice(["any", "OpenCode", "gemini-cli", "Copilot"])
            .unwrap();
        let mut agent = Peer::new(&any_agent(), Permissions::Ask, None);
        let mut results = vec![json!({"sessionId": "s"}), introduction(name)];
        for round in 0..12 {
            agent.reads();
            if let Some(id) = agent.unanswered.pop() {
                let reason = random.choice(["end_turn", "cancelled", "refusal"]);
                let stop = json!({"stopReason": reason, "usage": usage});
                let response = [json!({"id": id, "result": results.pop().unwrap_or(stop)})];
                match random.u8(..8) {
                    0 => agent.writes(Stream::Stdout, damaged(&response, random)),
                    _ => agent.prints(response),
                };
            }
            let from = random.usize(..lines.len());
            agent.writes(Stream::Stdout, damaged(&lines[from..], random));
            agent.writes(Stream::Stdout, "\n");
            for change in agent.prompts() {
                if let (PromptChange::Ask(id, _), true) = (change, random.bool()) {
                    let answers = [Answer::Allow, Answer::Deny("No.".to_owned())];
                    agent.answers(&id, random.choice(answers).unwrap());
                }
            }
            agent.sends(&format!("{round:02}"), "More", random.bool());
        }
        let log = agent.exits();
        let ids = Vec::from_iter(receipts(&log).into_iter().map(|id| id.as_str()));
        assert!(
            ids.is_sorted_by(|earlier, later| earlier < later),
            "{ids:?}"
        );
        delivered += ids.len();
    }
    // Damage ends many runs early, but the check above must not be empty.
    assert!(delivered > 300, "{delivered}");
}
