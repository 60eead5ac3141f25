mod acp;
mod ag_ui;
mod calls;
mod claude;
mod claude_live;
mod codex;
mod codex_server;
mod dialogue;
mod formats;
mod interleavings;
mod opencode;
mod random;
mod stand_in;
mod starting;
mod toy;
mod unfinished;
mod usage;

use serde_json::Value;

use super::Format;
use crate::process::Stream;

/// What real agents printed, as `scripts/test-agents --record` keeps it.
const FIXTURES: [(Format, &str); 8] = [
    (
        Format::Claude,
        include_str!("fixtures/claude-success.jsonl"),
    ),
    (
        Format::Claude,
        include_str!("fixtures/claude-failure.jsonl"),
    ),
    (
        Format::Claude,
        include_str!("fixtures/claude-background.jsonl"),
    ),
    (Format::Codex, include_str!("fixtures/codex-success.jsonl")),
    (Format::Codex, include_str!("fixtures/codex-failure.jsonl")),
    (
        Format::Opencode,
        include_str!("fixtures/opencode-success.jsonl"),
    ),
    (
        Format::Opencode,
        include_str!("fixtures/opencode-failure.jsonl"),
    ),
    (
        Format::Claude,
        include_str!("fixtures/claude-subagent.jsonl"),
    ),
];

/// The whole log that this stdout makes, checked to be valid.
fn translate<'a>(format: Format, chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<Value> {
    let mut agent = stand_in::StandIn::new(format);
    for chunk in chunks {
        agent.writes(Stream::Stdout, chunk);
    }
    agent.exits()
}
