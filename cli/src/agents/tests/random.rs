//! Seeded tests: whatever an agent prints, the log is valid.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{FIXTURES, translate};
use crate::agents::{Format, session::shrink::Shrinker};

const SEEDS: u64 = 150;
const AG_UI_TYPES: &str = "RUN_STARTED RUN_FINISHED RUN_ERROR CUSTOM STEP_STARTED STEP_FINISHED \
    TEXT_MESSAGE_START TEXT_MESSAGE_CONTENT TEXT_MESSAGE_END TOOL_CALL_START TOOL_CALL_ARGS \
    TOOL_CALL_END TOOL_CALL_RESULT TOOL_CALL_CHUNK REASONING_START REASONING_END \
    REASONING_MESSAGE_START REASONING_MESSAGE_CONTENT REASONING_MESSAGE_END \
    TEXT_MESSAGE_CHUNK REASONING_MESSAGE_CHUNK SUBAGENT_STARTED SUBAGENT_FINISHED SUBAGENT_ERROR";

fn odd_value(random: &mut Rng) -> Value {
    match random.u8(..9) {
        0 => Value::Null,
        1 => json!(u64::MAX),
        2 => json!(-1.5),
        3 => json!(""),
        4 => json!("\0\"\\\n😀".repeat(random.usize(..400))),
        5 => json!("runwarden.warning"),
        6 => json!([null, {"type": 1}]),
        7 => (0..random.usize(115..135)).fold(json!(0), |inner, _| Value::Array(vec![inner])),
        _ => json!({"a": true}),
    }
}

pub fn damage(value: &mut Value, random: &mut Rng) {
    match value {
        _ if random.u8(..25) == 0 => *value = odd_value(random),
        Value::Array(items) => items.iter_mut().for_each(|item| damage(item, random)),
        Value::Object(members) => members.retain(|_, member| {
            damage(member, random);
            random.u8(..30) > 0
        }),
        _ => {}
    }
}

/// Lines of a format, with values changed, and lines dropped, repeated and moved.
pub fn damaged(lines: &[Value], random: &mut Rng) -> Vec<u8> {
    let mut stdout = Vec::new();
    for in_order in lines {
        let mut line = if random.u8(..4) == 0 {
            &lines[random.usize(..lines.len())]
        } else {
            in_order
        }
        .clone();
        if random.bool() {
            damage(&mut line, random);
        }
        stdout.extend(format!("{line}\n").bytes());
    }
    for _ in 0..random.usize(..6) {
        let at = random.usize(..stdout.len());
        stdout[at] = random
            .choice([0, 0xff, 0xc3, b'\n', b'\r', b'"', b'{', b']', b','])
            .unwrap();
    }
    stdout
}

fn check(format: Format, stdout: &[u8], random: &mut Rng) {
    let whole = translate(format, [stdout]);
    let in_chunks = translate(format, stdout.chunks(random.usize(1..200)));
    assert!(whole == in_chunks, "where a read ends changed the log");
}

#[test]
fn damaged_output_of_real_agents_makes_a_valid_log() {
    for (format, stdout) in FIXTURES {
        let lines: Vec<Value> = stdout.lines().map(|line| line.parse().unwrap()).collect();
        for seed in 0..SEEDS {
            println!("{format:?}, seed {seed}");
            let random = &mut Rng::with_seed(seed);
            check(format, &damaged(&lines, random), random);
        }
    }
}

#[test]
fn ag_ui_in_any_order_makes_a_valid_log() {
    let types: Vec<_> = AG_UI_TYPES.split_whitespace().collect();
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        let event = |_| {
            let (kind, id) = (random.choice(&types), random.choice(["a", "b"]));
            if kind.is_some_and(|kind| kind.starts_with("SUBAGENT")) {
                return json!({"type": kind, "subagentRunId": id});
            }
            let usage = json!([{"model": id, "inputTokens": random.u8(..3)}]);
            if random.u8(..100) == 0 {
                let value = json!({"usage": usage, "costUsd": 0.5, "done": random.bool()});
                return json!({"type": "CUSTOM", "name": "supervisor.usage", "value": value});
            }
            json!({"type": kind, "messageId": id, "toolCallId": id, "stepName": id, "name": id, "delta": "x", "content": "y",
                "timestamp": 1, "usage": usage})
        };
        let lines: Vec<_> = (0..80).map(event).collect();
        check(Format::AgUi, &damaged(&lines, random), random);
    }
}

#[test]
fn noise_makes_a_valid_log_in_every_format() {
    let formats = <Format as clap::ValueEnum>::value_variants().iter();
    for format in formats.filter(|format| format.driver().is_some()) {
        for seed in 0..SEEDS {
            let random = &mut Rng::with_seed(seed);
            let byte = |_| {
                if random.bool() {
                    random.u8(..)
                } else {
                    random.choice(*b"{}[]\":,\\\n").unwrap()
                }
            };
            let noise: Vec<_> = (0..500).map(byte).collect();
            check(*format, &noise, random);
        }
    }
}

#[test]
fn json_of_any_size_is_still_json_once_shrunk() {
    fn grow(bytes: usize, random: &mut Rng) -> Value {
        let parts = random.usize(1..40);
        match random.u8(..4) {
            _ if bytes < 50 => json!(random.i64(..)),
            0 => json!("é\u{1}\\\"]😀"[random.choice([0, 2, 3]).unwrap()..].repeat(bytes / 16)),
            1 => (0..parts)
                .map(|n| (n.to_string(), grow(bytes / parts, random)))
                .collect(),
            _ => (0..parts).map(|_| grow(bytes / parts, random)).collect(),
        }
    }
    for seed in 0..8 {
        let random = &mut Rng::with_seed(seed);
        let line = json!({"a": grow(3_000_000, random), "z": "last"}).to_string();
        let mut shrinker = Shrinker::default();
        line.as_bytes()
            .chunks(random.usize(1..9000))
            .for_each(|chunk| shrinker.push(chunk));
        let (short, bytes) = shrinker.finish();
        assert_eq!(short.parse::<Value>().unwrap()["z"], "last", "seed {seed}");
        assert!(bytes == line.len() as u64 && short.len() < line.len());
    }
}
