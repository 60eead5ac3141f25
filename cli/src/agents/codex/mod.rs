//! The driver for Codex. It reads the lines of `codex exec --json`.

mod command;

use std::{borrow::Cow, collections::BTreeMap};

pub use command::{PROGRAM, command_line};
use runwarden::protocol::{Json, ag_ui::Span, scan::Node};

use super::driver::{Driver, MODEL_ERROR, MODEL_RETRY, Outputs, PERMISSION_DENIED, content_text};
use crate::events::{Conclusion, Events, ToolStatus, Usage};

/// Codex prints nothing while it reasons or waits for the model, so the whole turn is a step.
const TURN: &str = "turn";

#[derive(Default)]
pub struct Codex {
    answer: Option<String>,
    usage: Option<Usage>,
}

impl Driver for Codex {
    fn handle_line(
        &mut self,
        line: &str,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Option<()> {
        let [kind, item, thread, usage, error, message] = Node::pick_from(
            line,
            ["type", "item", "thread_id", "usage", "error", "message"],
        )?;
        match &*kind.text() {
            "thread.started" => outputs.conversation.note(thread, events),
            "turn.started" => {
                outputs.start_turn();
                events.start_step(TURN);
            }
            "item.started" | "item.updated" => self.item(item, false, events)?,
            "item.completed" => self.item(item, true, events)?,
            "turn.completed" => {
                if let Some(total) = read_usage(usage) {
                    self.usage = Some(outputs.conversation.share_of(total));
                }
                end_turn(Conclusion::success(self.answer.as_deref()), events, outputs);
            }
            "turn.failed" => {
                let message = error.get("message").string();
                let message = message.as_deref().unwrap_or("codex failed");
                end_turn(Conclusion::failure("agent_error", message), events, outputs);
            }
            // These can repeat for ever, so they must not be activity. Only `turn.failed` is final.
            "error" => match message.string()? {
                text if text.starts_with("Reconnecting") => events.warn(MODEL_RETRY, &text),
                text => events.warn(MODEL_ERROR, &text),
            },
            _ => return None,
        }
        Some(())
    }

    fn handle_stderr(&mut self, line: &str, events: &mut Events, outputs: &mut Outputs) {
        if line.contains("no rollout found for thread id") {
            outputs.conversation.note_lost();
        }
        // On stdout a refused call looks like any other that failed.
        if let Some((_, why)) = line.split_once("codex_core::tools::router: error=")
            && [
                "approval request failed",
                "approval settings",
                "approval policy",
            ]
            .iter()
            .any(|sign| why.contains(sign))
        {
            let message = format!("codex was refused a command or an edit: {why}");
            events.warn(PERMISSION_DENIED, &message);
        }
    }

    fn usage(&self) -> Option<Json> {
        self.usage.as_ref().map(|usage| Json::of(&[usage]))
    }
}

impl Codex {
    fn item(&mut self, item: Node<'_>, completed: bool, events: &mut Events) -> Option<()> {
        let [kind, id, text, status] = item.pick(["type", "id", "text", "status"]);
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
                if events.latest_call(&id).is_none() {
                    events.tool_call(&id, &name, &args);
                }
                if completed {
                    events.tool_result(&id, &result_text(item), tool_status(item));
                }
                if completed && status.text() == "declined" {
                    let message = format!("codex was not allowed to use {name}: {args}");
                    events.warn(PERMISSION_DENIED, &message);
                }
            }
        }
        Some(())
    }
}

fn end_turn(conclusion: Conclusion, events: &mut Events, outputs: &mut Outputs) {
    // Codex never completes the item of a command that it leaves running, such as a server.
    events.abandon_calls(|_| true);
    events.end_step(TURN);
    outputs.end_turn_unless_failed(conclusion);
}

/// The name and arguments of an item that is a tool call. A `todo_list` is not treated as one,
/// because it stays open for the whole turn.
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

fn tool_status(item: Node<'_>) -> ToolStatus {
    let [status, error, code] = item.pick(["status", "error", "exit_code"]);
    let has_failed = !error.is_null() || matches!(&*status.text(), "failed" | "declined");
    ToolStatus::of(has_failed, code.raw())
}

fn result_text(item: Node<'_>) -> String {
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
        (None, _) => match content_text(result.get("content")) {
            text if text.is_empty() => result.get("structured_content").text().into_owned(),
            text => text,
        },
    }
}

fn read_usage(counts: Node<'_>) -> Option<Usage> {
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
