//! Seeded: however messages, interrupts and turns interleave, the agent reads each message once and
//! in order, and each has one receipt, which never comes before it is read.

use std::collections::VecDeque;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    stand_in::{StandIn, receipts},
    toy::Toy,
};
use crate::agents::Permissions;

/// An agent, with a delay in each of its pipes.
#[derive(Default)]
struct Model {
    toy: Toy,
    stdin: VecDeque<Value>,
    stdout: VecDeque<Value>,
    is_in_turn: bool,
    /// Whether the turn has read any input.
    has_read: bool,
    unread: VecDeque<Value>,
    conversation: Vec<String>,
}

impl Model {
    fn take_line(&mut self) {
        let Some(line) = self.stdin.pop_front() else {
            return;
        };
        match line["do"].as_str().unwrap() {
            "interrupt" if self.is_in_turn => self.end_turn("failure"),
            "turn" => {
                assert!(!self.is_in_turn, "a turn was started within another");
                self.accept(line);
            }
            // An agent that does not hold input refuses a steer that comes after its turn.
            "steer" if self.is_in_turn || self.toy.holds => self.accept(line),
            _ => {}
        }
    }

    fn accept(&mut self, input: Value) {
        self.is_in_turn = true;
        self.unread.push_back(input);
    }

    fn read(&mut self) {
        if let Some(input) = self.unread.pop_front() {
            self.has_read = true;
            let texts = input["text"].as_str().unwrap().split("\n\n");
            self.conversation.extend(texts.map(str::to_owned));
            self.stdout
                .push_back(json!({"report": "consumed", "id": input["id"]}));
        }
    }

    fn finish_turn(&mut self, report: &str) {
        if self.has_read {
            self.end_turn(report);
        }
    }

    fn end_turn(&mut self, report: &str) {
        self.unread.retain(|_| self.toy.holds);
        self.is_in_turn = !self.unread.is_empty();
        self.has_read = false;
        self.stdout.push_back(json!({"report": report}));
    }
}

fn step(agent: &mut StandIn, model: &mut Model, random: &mut Rng) -> Vec<Value> {
    model.stdin.extend(agent.stdin());
    match random.u8(..9) {
        0 | 1 => model.take_line(),
        2 | 3 => model.read(),
        4 => model.finish_turn(random.choice(["success", "failure"]).unwrap()),
        5 => return agent.waits(random.u64(..20_000)),
        _ => return agent.prints(model.stdout.pop_front()),
    }
    Vec::new()
}

#[test]
fn each_message_is_read_once_in_order_and_has_one_receipt() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let toy = Toy {
            steers: random.bool(),
            holds: random.bool(),
        };
        let mut agent = toy.started(Permissions::Deny, r#"[{"role":"user","content":"Go"}]"#);
        agent.prints([json!({"report": "chatter"})]);
        let mut model = Model {
            toy,
            stdout: [json!({"report": "ready"})].into(),
            ..Model::default()
        };
        let mut sent = Vec::new();
        for round in 0..2000 {
            if round < 120 && random.u8(..6) == 0 {
                let id = format!("m{round}");
                agent.sends(&id, &*id, random.u8(..3) == 0);
                sent.push(id);
            }
            for id in receipts(&step(&mut agent, &mut model, random)) {
                assert!(
                    model.conversation.iter().any(|read| id == read),
                    "seed {seed}"
                );
            }
            if round >= 120 {
                agent.finish();
            }
            if agent.is_stdin_closed() {
                break;
            }
        }
        assert!(agent.is_stdin_closed() && agent.is_done(), "seed {seed}");
        assert_eq!(model.conversation[0], "Go", "seed {seed}");
        assert_eq!(model.conversation[1..], sent, "seed {seed}");
        assert_eq!(
            receipts(&agent.exits()),
            Vec::from_iter(sent.iter().map(String::as_str)),
            "seed {seed}"
        );
    }
}
