//! An agent that speaks AG-UI. Its events pass as they are, unless a client would refuse them.

mod chunks;

use std::borrow::Cow;

use chunks::Chunks;
use runwarden::protocol::{Json, limits::NESTING};

use super::{Findings, Translator};
use crate::{
    json::{self, Node},
    output::{Events, Verdict, events::NAME_BYTES, span::Span},
};

const SPANS: [Span; 6] = [
    Span::Text,
    Span::Args,
    Span::ReasoningText,
    Span::Reasoning,
    Span::Step,
    Span::Subagent,
];
/// The most keys that are carried over from the agent's terminal event.
const TERMINAL_KEYS: usize = 64;

/// How the types of AG-UI's events start, those of other versions included. A log line may have a
/// `type` too.
const FAMILIES: [&str; 11] = [
    "ACTIVITY",
    "MESSAGES",
    "RAW",
    "REASONING",
    "RUN",
    "STATE",
    "STEP",
    "SUBAGENT",
    "TEXT",
    "THINKING",
    "TOOL",
];
/// The keys that may be `null`. Serializers write it for any key that is unset, which AG-UI forbids.
const NULLABLE: [&str; 3] = ["value", "snapshot", "event"];

#[derive(Default)]
pub struct AgUi {
    chunks: Chunks,
}

impl Translator for AgUi {
    fn translate(
        &mut self,
        line: &str,
        events: &mut Events,
        findings: &mut Findings,
    ) -> Option<()> {
        let keys = [
            "type",
            "messageId",
            "toolCallId",
            "stepName",
            "subagentRunId",
            "delta",
            "name",
            "value",
        ];
        let [kind, message, tool, step, subagent, delta, name, value] =
            Node::pick_from(line, keys)?;
        let kind = kind.string()?;
        // One level is left for a batch that is sent as an array.
        if line.len() >= 2 * NESTING && json::depth(line) >= NESTING {
            return None;
        }
        if let Some(span) = chunks::span_of(&kind) {
            return self.chunks.add(span, line, events);
        }
        let speaker = id(subagent);
        match &*kind {
            // The supervisor has sent its own.
            "RUN_STARTED" => findings.verdict = None,
            "RUN_FINISHED" | "RUN_ERROR" => findings.verdict = Some(verdict(&kind, line)),
            "CUSTOM" => {
                let name = name.string()?;
                if name.starts_with("runwarden.") || name.starts_with("supervisor.") {
                    return None;
                }
                write(
                    &kind,
                    line,
                    value.is_null().then(|| ("value", Json::default())),
                    events,
                );
            }
            "TOOL_CALL_RESULT" => {
                self.chunks.end(speaker.as_deref(), None, events);
                tool_result(line, &id(tool)?, message, events);
            }
            _ => {
                let Some((span, edge)) = edge(&kind) else {
                    let is_ag_ui = FAMILIES.contains(&kind.split('_').next()?);
                    return is_ag_ui.then(|| write(&kind, line, None, events));
                };
                let (own, owner) = match span {
                    Span::Args => (tool, None),
                    Span::Step => (step, speaker.as_deref()),
                    Span::Subagent => (subagent, None),
                    _ => (message, None),
                };
                let id = id(own)?;
                self.chunks
                    .end(speaker.as_deref(), Some((span, &id)), events);
                let in_order = match edge {
                    Edge::Start => events.mark_open(span, &id, owner),
                    Edge::Content if delta.is_string() => {
                        events.start(span, &id, "tool");
                        true
                    }
                    Edge::Content => false,
                    Edge::End => events.mark_closed(span, &id, owner),
                };
                in_order.then(|| write(&kind, line, missing(&kind, line), events))?;
            }
        }
        Some(())
    }
}

enum Edge {
    Start,
    Content,
    End,
}

fn edge(kind: &str) -> Option<(Span, Edge)> {
    if kind == "SUBAGENT_ERROR" {
        return Some((Span::Subagent, Edge::End));
    }
    SPANS.into_iter().find_map(|span| {
        let mut edges = span
            .types()
            .into_iter()
            .zip([Edge::Start, Edge::Content, Edge::End]);
        let (_, edge) = edges.find(|(name, _)| *name == Some(kind))?;
        Some((span, edge))
    })
}

fn id(node: Node<'_>) -> Option<Cow<'_, str>> {
    node.string().filter(|id| id.len() <= NAME_BYTES)
}

/// A required key that the event lacks, with a value for it.
fn missing(kind: &str, line: &str) -> Option<(&'static str, Json)> {
    let (key, default) = match kind {
        "TOOL_CALL_START" => ("toolCallName", "tool"),
        "REASONING_MESSAGE_START" => ("role", "reasoning"),
        "SUBAGENT_STARTED" => ("name", "subagent"),
        "SUBAGENT_ERROR" => ("message", ""),
        _ => return None,
    };
    let [given] = Node::pick_from(line, [key])?;
    (!given.is_string()).then(|| (key, Json::of(default)))
}

fn tool_result(line: &str, tool: &str, message: Node<'_>, events: &mut Events) {
    events.end(Span::Args, tool);
    events.end(Span::Tool, tool);
    let [content] = Node::pick_from(line, ["content"]).unwrap_or_default();
    let is_parts = content.is_array()
        && content
            .items()
            .iter()
            .all(|part| part.get("type").is_string());
    if !content.is_string() && !is_parts {
        return events.tool_result(tool, &content.text());
    }
    let repair = (!message.is_string()).then(|| ("messageId", Json::of(&events.new_id())));
    write("TOOL_CALL_RESULT", line, repair, events);
}

/// Writes the event without its unset keys, and with one key set if it needs that.
fn write(kind: &str, line: &str, repair: Option<(&str, Json)>, events: &mut Events) {
    let mut has_unset = false;
    if line.contains("null") {
        Node::scan(line, |key, value| has_unset |= is_unset(&key, value));
    }
    if has_unset || repair.is_some() {
        write_members(kind, &members(line), repair, events);
    } else {
        events.raw(line);
    }
}

fn is_unset(key: &str, value: Node<'_>) -> bool {
    value.is_null() && !NULLABLE.contains(&key)
}

/// The keys of an event that are set, other than its `type`.
fn members(line: &str) -> Vec<(Cow<'_, str>, Node<'_>)> {
    let mut members = Vec::new();
    Node::scan(line, |key, value| {
        if key != "type" && !is_unset(&key, value) {
            members.push((key, value));
        }
    });
    members
}

fn write_members(
    kind: &str,
    members: &[(Cow<'_, str>, Node<'_>)],
    repair: Option<(&str, Json)>,
    events: &mut Events,
) {
    let repair = repair
        .as_ref()
        .and_then(|(key, value)| Some((*key, Node::parse(value.as_str())?)));
    let members = members.iter().map(|(key, value)| (&**key, *value));
    let kept = members.filter(|(key, _)| repair.is_none_or(|(repaired, _)| *key != repaired));
    events.object(kind, kept.chain(repair));
}

fn verdict(kind: &str, line: &str) -> Verdict {
    let mut verdict = Verdict::default();
    if kind == "RUN_ERROR" {
        let [code, message] = Node::pick_from(line, ["code", "message"]).unwrap_or_default();
        let message = Some(message.text()).filter(|text| !text.is_empty());
        verdict = Verdict::failure(
            code.string().as_deref().unwrap_or("agent_error"),
            message.as_deref().unwrap_or("the agent reported an error"),
        );
    }
    Node::scan(line, |key, value| {
        let is_ours = matches!(&*key, "type" | "threadId" | "runId" | "code" | "message");
        if !is_ours && !value.is_null() && verdict.fields.len() < TERMINAL_KEYS {
            verdict.fields.insert(key.into_owned(), Json::of(&value));
        }
    });
    verdict
}
