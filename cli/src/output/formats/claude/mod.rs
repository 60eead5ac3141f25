//! Claude Code's `stream-json`, with or without partial messages.

mod result;

use std::collections::{BTreeMap, VecDeque};

use result::Results;

use super::{Findings, Translator, content_text};
use crate::{
    json::Node,
    output::{Events, clip, events::NAME_BYTES, span::Span},
};

/// The most blocks, tasks or message ids that are remembered.
const REMEMBERED: usize = 256;
const THINKING: &str = "thinking";
const COMPACTING: &str = "compacting";

#[derive(Default)]
pub struct Claude {
    /// Blocks that are streaming, by subagent and index.
    blocks: BTreeMap<(String, u64), Block>,
    /// Messages that were streamed, and that `assistant` lines will repeat.
    streamed: VecDeque<String>,
    /// The step of each task that has started and not been reported.
    tasks: BTreeMap<String, String>,
    results: Results,
}

struct Block {
    span: Span,
    id: String,
    is_empty: bool,
}

impl Translator for Claude {
    fn translate(
        &mut self,
        line: &str,
        events: &mut Events,
        findings: &mut Findings,
    ) -> Option<()> {
        let line = Node::parse(line)?;
        let [kind, event, message, parent] =
            line.pick(["type", "event", "message", "parent_tool_use_id"]);
        match &*kind.text() {
            "stream_event" => self.stream(event, &name(parent), events)?,
            "assistant" => self.assistant(message, events)?,
            "user" => tool_results(message, events)?,
            "system" => self.system(line, events, findings)?,
            "result" => findings.verdict = Some(self.results.read(line)),
            // Timer ticks would hide a hung tool.
            "tool_progress" | "keep_alive" => {}
            _ => return None,
        }
        Some(())
    }
}

impl Claude {
    fn stream(&mut self, event: Node<'_>, parent: &str, events: &mut Events) -> Option<()> {
        let [kind, index, delta] = event.pick(["type", "index", "delta"]);
        let place = (parent.to_owned(), index.count());
        match &*kind.text() {
            "message_start" => {
                self.abandon(parent, events);
                self.streamed.truncate(REMEMBERED);
                self.streamed
                    .push_front(name(event.get("message").get("id")));
            }
            "content_block_start" if self.blocks.len() < REMEMBERED => {
                let block = Block::start(event.get("content_block"), events)?;
                self.blocks.insert(place, block);
            }
            "content_block_delta" => {
                let block = self.blocks.get_mut(&place)?;
                for text in delta
                    .pick(["text", "thinking", "partial_json"])
                    .map(Node::text)
                {
                    events.add(block.span, &block.id, &text);
                    block.is_empty &= text.is_empty();
                }
            }
            "content_block_stop" => {
                if let Some(block) = self.blocks.remove(&place) {
                    block.end(events);
                }
            }
            "message_delta" | "message_stop" | "ping" => {}
            _ => return None,
        }
        Some(())
    }

    /// Closes the blocks of a message that broke off. Its tool calls will never run.
    fn abandon(&mut self, parent: &str, events: &mut Events) {
        self.blocks.retain(|(owner, _), block| {
            if owner == parent {
                block.end(events);
                if events.is_open(Span::Tool, &block.id) {
                    events.tool_result(&block.id, "The model's reply broke off.");
                }
            }
            owner != parent
        });
    }

    fn assistant(&mut self, message: Node<'_>, events: &mut Events) -> Option<()> {
        let [id, content] = message.pick(["id", "content"]);
        if self.streamed.contains(&name(id)) {
            return Some(());
        }
        for block in content.is_array().then(|| content.items())? {
            let [kind, id, tool, input] = block.pick(["type", "id", "name", "input"]);
            match &*kind.text() {
                "text" => events.message(Span::Text, &block.get("text").text()),
                "thinking" => events.message(Span::ReasoningText, &block.get("thinking").text()),
                "tool_use" => events.tool_call(&name(id), &tool.text(), &input.text()),
                _ => events.output("stdout", block.raw(), false),
            }
        }
        Some(())
    }

    fn system(
        &mut self,
        line: Node<'_>,
        events: &mut Events,
        findings: &mut Findings,
    ) -> Option<()> {
        let [subtype, task] = line.pick(["subtype", "task_id"]);
        match &*subtype.text() {
            // It starts each turn, such as the one that follows a task's end, so a result is to come.
            "init" => {
                findings.verdict = None;
                findings.note_conversation(line.get("session_id"), events);
            }
            "task_started" if self.tasks.len() < REMEMBERED => {
                let (task, what) = (name(task), line.get("description").text());
                let step = format!("task {task}: {}", clip(&what, 200));
                events.start_step(self.tasks.entry(task).or_insert(step));
            }
            "task_notification" => {
                let step = self.tasks.remove(&name(task))?;
                if let Some(summary) = line.get("summary").string() {
                    events.output("stdout", &summary, false);
                }
                events.end_step(&step);
            }
            "status" if line.get("status").text() == COMPACTING => events.start_step(COMPACTING),
            "status" => events.end_step(COMPACTING),
            // Ticks, and what the steps already show.
            "thinking_tokens" | "task_progress" | "task_updated" | "background_tasks_changed" => {}
            _ => return None,
        }
        Some(())
    }
}

impl Block {
    fn start(block: Node<'_>, events: &mut Events) -> Option<Self> {
        let [kind, id, tool] = block.pick(["type", "id", "name"]);
        let (span, id) = match &*kind.text() {
            "text" => (Span::Text, events.new_id()),
            "thinking" | "redacted_thinking" => (Span::ReasoningText, events.new_id()),
            "tool_use" => (Span::Args, name(id)),
            _ => return None,
        };
        match span {
            Span::Args => events.start(span, &id, &tool.text()),
            // The model may think for minutes and show none of it.
            Span::ReasoningText => events.start_step(THINKING),
            _ => events.add(span, &id, &block.get("text").text()),
        }
        Some(Self {
            span,
            id,
            is_empty: true,
        })
    }

    fn end(&self, events: &mut Events) {
        if self.is_empty && events.is_open(Span::Args, &self.id) {
            events.add(Span::Args, &self.id, "{}");
        }
        events.end(self.span, &self.id);
        if self.span == Span::ReasoningText {
            events.end_step(THINKING);
        }
    }
}

fn tool_results(message: Node<'_>, events: &mut Events) -> Option<()> {
    let mut found = None;
    for block in message.get("content").items() {
        let [kind, id, content] = block.pick(["type", "tool_use_id", "content"]);
        if kind.text() == "tool_result" {
            events.tool_result(&name(id), &content_text(content));
            found = Some(());
        }
    }
    found
}

fn name(node: Node<'_>) -> String {
    clip(&node.text(), NAME_BYTES).into_owned()
}
