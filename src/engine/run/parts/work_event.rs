//! An event about a tool call, a step or a subagent, read once for all the parts that follow those.

use crate::{
    engine::{
        json,
        log::{AgentEvent, EventKind},
    },
    protocol::ag_ui::{Edge, SUBAGENT_KEY, Span},
};

/// Its members are JSON text, and `None` where they are absent or `null`.
pub(super) struct WorkEvent<'a> {
    pub span: Span,
    pub edge: Edge,
    pub id: Option<&'a str>,
    pub subagent: Option<&'a str>,
    pub name: Option<&'a str>,
    /// A piece of a call's arguments.
    pub delta: Option<&'a str>,
    /// A call's result.
    pub content: Option<&'a str>,
    pub timestamp: Option<&'a str>,
    metadata: Option<&'a str>,
}

impl<'a> WorkEvent<'a> {
    pub fn read(event: &AgentEvent<'a>) -> Option<Self> {
        let (span, edge) = match event.kind {
            EventKind::Work(span, edge) => (span, edge),
            EventKind::Args => (Span::Tool, Edge::Content),
            _ => return None,
        };
        let name_key = if span == Span::Subagent {
            "name"
        } else {
            "toolCallName"
        };
        // Some runners write `toolName`.
        let keys = [
            span.key(),
            SUBAGENT_KEY,
            name_key,
            "toolName",
            "delta",
            "content",
            "timestamp",
            "metadata",
        ];
        let [
            id,
            subagent,
            name,
            other_name,
            delta,
            content,
            timestamp,
            metadata,
        ] = json::members(event.text, keys).map(|text| text.filter(|text| *text != "null"));
        Some(Self {
            span,
            edge,
            id,
            subagent,
            name: name.or(other_name),
            delta,
            content,
            timestamp,
            metadata,
        })
    }

    /// Whether its `delta` only describes the arguments, as by naming the file of an edit.
    pub fn is_summary(&self) -> bool {
        self.metadata
            .is_some_and(|metadata| json::members(metadata, ["isSummary"]) == [Some("true")])
    }
}
