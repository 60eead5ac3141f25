//! Spells `…_CHUNK` events out as start, content and end. A client ends a chunked message at any
//! other event, and the log has others in between: stderr, warnings and bridge calls.

use super::{id, members, missing};
use crate::{
    json::Node,
    output::{Events, span::Span},
};

/// How many subagents may be in the middle of a chunked message.
const MOST_SPEAKERS: usize = 256;
/// The keys of a chunk that only a start has.
const START_KEYS: [&str; 4] = ["role", "name", "toolCallName", "parentMessageId"];

/// The spans that chunks have opened: one at most for the agent, and for each subagent.
#[derive(Default)]
pub struct Chunks(Vec<Chunked>);

struct Chunked {
    span: Span,
    id: String,
    subagent: Option<String>,
}

pub fn span_of(kind: &str) -> Option<Span> {
    match kind {
        "TEXT_MESSAGE_CHUNK" => Some(Span::Text),
        "REASONING_MESSAGE_CHUNK" => Some(Span::ReasoningText),
        "TOOL_CALL_CHUNK" => Some(Span::Args),
        _ => None,
    }
}

impl Chunks {
    /// `None` for a piece of a tool call that was never named.
    pub fn add(&mut self, span: Span, line: &str, events: &mut Events) -> Option<()> {
        let [Some(start), Some(content), _] = span.types() else {
            return None;
        };
        let [own, subagent, delta] = Node::pick_from(line, [span.key(), "subagentRunId", "delta"])?;
        let subagent = id(subagent);
        let subagent = subagent.as_deref();
        let own = match id(own) {
            Some(own) => own.into_owned(),
            None => self
                .continued(span, subagent)
                .or_else(|| (span != Span::Args).then(|| events.new_id()))?,
        };
        let mut fields = members(line);
        fields.retain(|(key, _)| key != span.key() && key != "delta");
        let own_json = serde_json::to_string(&own).ok()?;
        fields.insert(0, (span.key().into(), Node::parse(&own_json)?));

        if !events.is_open(span, &own) {
            self.end(subagent, None, events);
            events.mark_open(span, &own, None);
            super::write_members(start, &fields, missing(start, line), events);
            if self.0.len() >= MOST_SPEAKERS {
                let oldest = self.0.remove(0);
                events.end(oldest.span, &oldest.id);
            }
            self.0.push(Chunked {
                span,
                id: own,
                subagent: subagent.map(str::to_owned),
            });
        }
        if delta.is_string() {
            fields.retain(|(key, _)| !START_KEYS.contains(&&**key));
            fields.push(("delta".into(), delta));
            super::write_members(content, &fields, None, events);
        }
        Some(())
    }

    /// What a chunk without an id adds to: its own speaker's span, or else the latest.
    fn continued(&self, span: Span, subagent: Option<&str>) -> Option<String> {
        let mut open = self.0.iter().filter(|open| open.span == span);
        let own = open
            .clone()
            .find(|open| open.subagent.as_deref() == subagent);
        let found = own.or_else(|| open.next_back().filter(|_| subagent.is_none()));
        found.map(|open| open.id.clone())
    }

    /// Ends a speaker's chunked span because it has moved on, unless to that very span.
    pub fn end(&mut self, subagent: Option<&str>, next: Option<(Span, &str)>, events: &mut Events) {
        self.0.retain(|open| {
            let goes_on =
                open.subagent.as_deref() != subagent || next == Some((open.span, &open.id));
            if !goes_on {
                events.end(open.span, &open.id);
            }
            goes_on
        });
    }
}
