//! Which events can be held back while nobody watches, since each batch that is stored costs a row.

use std::time::Duration;

use super::{Edge, edge};
use crate::protocol::scan::members;

/// How long such events may wait for more to join them.
pub const UNWATCHED_INTERVAL: Duration = Duration::from_secs(1);

/// Whether an event only adds to some text, reasoning or arguments, or is a line of output.
pub fn may_wait(event: &[u8]) -> bool {
    let text = std::str::from_utf8(event).unwrap_or_default();
    let [kind, name, tool] = members(text, ["type", "name", "toolCallName"]);
    let kind = kind.unwrap_or_default().trim_matches('"');
    match edge(kind) {
        Some((_, Edge::Content)) => true,
        // The chunk that names its tool opens the call.
        Some((_, Edge::Chunk)) => tool.is_none_or(|tool| tool == "null"),
        _ => kind == "CUSTOM" && name == Some(r#""agent.output""#),
    }
}
