//! The lines of `codex exec --json`.

use std::{borrow::Cow, collections::BTreeMap};

use runwarden::protocol::Json;

use super::{Findings, Translator, content_text};
use crate::{
    json::Node,
    output::{Events, Verdict, span::Span, usage::Usage},
};

#[derive(Default)]
pub struct Codex {
    answer: Option<String>,
}

impl Translator for Codex {
    fn translate(
        &mut self,
        line: &str,
        events: &mut Events,
        findings: &mut Findings,
    ) -> Option<()> {
        let line = Node::parse(line)?;
        let [kind, item] = line.pick(["type", "item"]);
        match &*kind.text() {
            "thread.started" => findings.note_conversation(line.get("thread_id"), events),
            "turn.started" => findings.verdict = None,
            "item.started" | "item.updated" => self.item(item, false, events)?,
            "item.completed" => self.item(item, true, events)?,
            "turn.completed" => {
                let verdict = Verdict::success(self.answer.as_deref());
                let usage = usage(line.get("usage")).map(|total| findings.share_of(total));
                findings.verdict = Some(verdict.with_usage(usage.as_slice()));
            }
            "turn.failed" => {
                let message = line.get("error").get("message").string();
                let message = message.as_deref().unwrap_or("codex failed");
                findings.verdict = Some(Verdict::failure("agent_error", message));
            }
            // This may be only a retry.
            "error" => events.output("stdout", &line.get("message").string()?, false),
            _ => return None,
        }
        Some(())
    }
}

impl Codex {
    fn item(&mut self, item: Node<'_>, completed: bool, events: &mut Events) -> Option<()> {
        let [kind, id, text] = item.pick(["type", "id", "text"]);
        match &*kind.text() {
            "agent_message" | "reasoning" if !completed => {}
            "agent_message" => {
                let text = text.string()?;
                events.message(Span::Text, &text);
                self.answer = Some(text.into_owned());
            }
            "reasoning" => events.message(Span::ReasoningText, &text.string()?),
            "error" => events.output("stdout", &item.get("message").string()?, false),
            kind => {
                let (name, args) = call(kind, item)?;
                let id = events.scoped_id(&id.text());
                events.tool_call(&id, &name, &args);
                if completed {
                    events.tool_result(&id, &result(item));
                }
            }
        }
        Some(())
    }
}

/// The name and arguments of an item that is a tool call. A `todo_list` is none: it stays open
/// for the whole turn.
fn call<'a>(kind: &'a str, item: Node<'a>) -> Option<(Cow<'a, str>, Cow<'a, str>)> {
    let key = match kind {
        "command_execution" => "command",
        "file_change" => "changes",
        "web_search" => "query",
        "collab_tool_call" => "prompt",
        "mcp_tool_call" => {
            let [server, tool, args] = item.pick(["server", "tool", "arguments"]).map(Node::text);
            return Some((format!("mcp__{server}__{tool}").into(), args));
        }
        _ => return None,
    };
    let args = Json::of(&BTreeMap::from([(key, item.get(key))]));
    Some((kind.into(), args.as_str().to_owned().into()))
}

fn result(item: Node<'_>) -> String {
    let [output, code, result, error, status] = item.pick([
        "aggregated_output",
        "exit_code",
        "result",
        "error",
        "status",
    ]);
    if let Some(message) = error.get("message").string() {
        return message.into_owned();
    }
    match (output.string(), code.raw()) {
        (Some(output), "0") => output.into_owned(),
        (Some(output), "null") => format!("{output}[{}]", status.text()),
        (Some(output), code) => format!("{output}[exit code {code}]"),
        (None, _) if result.is_null() => status.text().into_owned(),
        (None, _) => content_text(result.get("content")),
    }
}

fn usage(counts: Node<'_>) -> Option<Usage> {
    let keys = [
        "input_tokens",
        "cached_input_tokens",
        "cache_write_input_tokens",
        "output_tokens",
        "reasoning_output_tokens",
    ];
    let [input, read, written, output, reasoning] =
        Node::pick_from(counts.raw(), keys)?.map(Node::count);
    let mut usage = Usage::default();
    usage.add_input(
        input.saturating_sub(read).saturating_sub(written),
        read,
        written,
    );
    usage.add_output(output, reasoning);
    Some(usage)
}
