//! The content of the model's messages: text, thinking and tool calls.

use std::collections::{BTreeMap, VecDeque};

use runwarden::protocol::{ag_ui::Span, scan::Node};

use super::{REMEMBERED, name};
use crate::events::{Events, ToolStatus};

const THINKING: &str = "thinking";

/// A block's place: the call that started its subagent (empty for the main agent), and its index.
pub type Place = (String, u64);

#[derive(Default)]
pub struct Blocks {
    streaming: BTreeMap<Place, Block>,
    /// The ids of the messages that were streamed. `assistant` lines repeat their content.
    streamed: VecDeque<String>,
}

struct Block {
    span: Span,
    id: String,
    is_empty: bool,
}

impl Blocks {
    pub fn start_message(&mut self, message: Node<'_>, parent: &str, events: &mut Events) {
        self.break_off(parent, events);
        self.streamed.truncate(REMEMBERED);
        self.streamed.push_front(name(message.get("id")));
    }

    pub fn start(&mut self, place: Place, block: Node<'_>, events: &mut Events) -> Option<()> {
        if self.streaming.len() >= REMEMBERED {
            return None;
        }
        let [kind, id, tool, text] = block.pick(["type", "id", "name", "text"]);
        let (span, id) = match &*kind.text() {
            "text" => (Span::Text, events.new_id()),
            "thinking" | "redacted_thinking" => (Span::ReasoningText, events.new_id()),
            "tool_use" => (Span::Args, events.start_call(&name(id), &tool.text())),
            _ => return None,
        };
        match span {
            // The model may think for minutes and show none of it.
            Span::ReasoningText => events.start_step(THINKING),
            Span::Text => events.add(span, &id, &text.text()),
            _ => {}
        }
        let block = Block {
            span,
            id,
            is_empty: true,
        };
        self.streaming.insert(place, block);
        Some(())
    }

    pub fn add(&mut self, place: &Place, delta: Node<'_>, events: &mut Events) -> Option<()> {
        let block = self.streaming.get_mut(place)?;
        let texts = delta.pick(["text", "thinking", "partial_json"]);
        for text in texts.map(Node::text) {
            events.add(block.span, &block.id, &text);
            block.is_empty &= text.is_empty();
        }
        Some(())
    }

    pub fn stop(&mut self, place: &Place, events: &mut Events) {
        if let Some(block) = self.streaming.remove(place) {
            // A whole call without deltas has no arguments. Those of one that broke off are unknown.
            if block.is_empty && events.is_taking_arguments(&block.id) {
                events.add(Span::Args, &block.id, "{}");
            }
            block.end(events);
        }
    }

    /// Closes the blocks of a message that broke off. Its tool calls will never run.
    pub fn break_off(&mut self, parent: &str, events: &mut Events) {
        self.streaming.retain(|(owner, _), block| {
            if owner == parent {
                block.end(events);
                if events.latest_call(&block.id).is_some() {
                    let why = "The model's reply broke off.";
                    events.tool_result(&block.id, why, ToolStatus::Failed);
                }
            }
            owner != parent
        });
    }

    /// Writes the message of an `assistant` line, unless it was streamed.
    pub fn whole_message(&self, message: Node<'_>, events: &mut Events) -> Option<()> {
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
}

impl Block {
    fn end(&self, events: &mut Events) {
        events.end(self.span, &self.id);
        if self.span == Span::ReasoningText {
            events.end_step(THINKING);
        }
    }
}
