mod check;
mod formats;
mod random;

use serde_json::Value;

use super::{Events, Format, Reader, Stream, Verdict};

/// What real agents printed, as `scripts/test-agents --record` keeps it.
const FIXTURES: [(Format, &str); 7] = [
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
];

/// The whole log that this stdout makes, checked to be valid.
fn translate<'a>(format: Format, chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<Value> {
    let (mut reader, mut events) = (Reader::for_agent(format, None), Events::new("id"));
    for chunk in chunks {
        reader.push(Stream::Stdout, chunk, &mut events);
    }
    reader.finish(&mut events);
    let unfinished = Verdict::failure("agent_exited", "no final event");
    reader
        .verdict()
        .unwrap_or(&unfinished)
        .conclude("t", "r", &mut events);
    check::log(&events.take())
}
