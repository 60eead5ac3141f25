//! Counts Claude Code's tokens and its cost.
//!
//! A turn's `result` has the exact counts, but a turn that is stopped has no `result`. So messages
//! are counted as they pass, and the `result` then replaces that estimate. Only a `result` has a cost.

use std::collections::VecDeque;

use runwarden::protocol::scan::Node;

use super::{REMEMBERED, name};
use crate::{
    agents::{
        driver::Outputs,
        meter::{Meter, Progress, dollars},
    },
    events::{Events, Tally, Usage},
};

const MESSAGE_KEYS: [&str; 5] = [
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "output_tokens",
    "thinking_tokens",
];
const MODEL_KEYS: [&str; 5] = [
    "inputTokens",
    "cacheReadInputTokens",
    "cacheCreationInputTokens",
    "outputTokens",
    "thinkingTokens",
];
/// Under `--json-schema`, the final answer is a call to this tool.
const ANSWER_TOOL: &str = "StructuredOutput";

/// In the order of the keys above.
type Counts = [u64; 5];

#[derive(Default)]
pub struct Tokens {
    /// What the results have reported.
    settled: Tally,
    /// What the main agent's messages have shown since the last result.
    own: Tally,
    /// What the messages of subagents have shown since the last result.
    delegated: Tally,
    /// The latest messages, newest first. Several lines give the counts of one message so far.
    messages: VecDeque<Message>,
}

struct Message {
    id: String,
    parent: String,
    model: Option<String>,
    counts: Counts,
    /// Whether a `message_delta` will end it.
    is_streamed: bool,
    calls_answer_tool: bool,
}

impl Tokens {
    /// Takes a `message_start`. Its tokens are not reported yet, since they could fail the run in
    /// the middle of its final answer.
    pub fn start_message(
        &mut self,
        message: Node<'_>,
        parent: &str,
        events: &mut Events,
        meter: &mut Meter,
    ) {
        let index = self.count(message, parent, events, meter);
        self.messages[index].is_streamed = true;
    }

    /// Takes the message of an `assistant` line, which has one of its blocks.
    pub fn note_message(
        &mut self,
        message: Node<'_>,
        parent: &str,
        events: &mut Events,
        meter: &mut Meter,
    ) {
        let index = self.count(message, parent, events, meter);
        let known = &mut self.messages[index];
        let mut calls = message.get("content").items();
        calls.retain(|block| block.get("type").text() == "tool_use");
        known.calls_answer_tool |= calls
            .iter()
            .any(|call| call.get("name").text() == ANSWER_TOOL);
        // Without a stream, nothing ends a message. If it calls no tool, a `result` follows.
        let awaits_result = calls.is_empty() && parent.is_empty();
        if !known.is_streamed && !awaits_result {
            meter.mark(Progress::of(parent.is_empty() && known.calls_answer_tool));
        }
    }

    /// Takes a `message_delta`, which ends its speaker's latest message.
    pub fn end_message(&mut self, event: Node<'_>, parent: &str, meter: &mut Meter) {
        let mut messages = self.messages.iter();
        let Some(index) = messages.position(|message| message.parent == parent) else {
            return;
        };
        let [usage, delta] = event.pick(["usage", "delta"]);
        self.raise(index, usage, meter);
        let is_answer = matches!(
            &*delta.get("stop_reason").text(),
            "end_turn" | "stop_sequence"
        ) || self.messages[index].calls_answer_tool;
        meter.mark(Progress::of(parent.is_empty() && is_answer));
    }

    /// Returns the message's index.
    fn count(
        &mut self,
        message: Node<'_>,
        parent: &str,
        events: &mut Events,
        meter: &mut Meter,
    ) -> usize {
        let [id, model, usage] = message.pick(["id", "model", "usage"]);
        let id = name(id);
        let known = self.messages.iter().position(|known| known.id == id);
        if known.is_none() {
            // Another request has begun, so the one before was not the last.
            meter.mark(Progress::Working);
            meter.report(events);
            self.messages.truncate(REMEMBERED);
            self.messages.push_front(Message {
                id,
                parent: parent.to_owned(),
                model: model.is_string().then(|| name(model)),
                counts: Counts::default(),
                is_streamed: false,
                calls_answer_tool: false,
            });
        }
        let index = known.unwrap_or(0);
        self.raise(index, usage, meter);
        index
    }

    fn raise(&mut self, index: usize, counts: Node<'_>, meter: &mut Meter) {
        let message = &mut self.messages[index];
        let mut added = counts.pick(MESSAGE_KEYS).map(Node::count);
        for (added, known) in added.iter_mut().zip(&mut message.counts) {
            *added = added.saturating_sub(*known);
            *known += *added;
        }
        let tally = if message.parent.is_empty() {
            &mut self.own
        } else {
            &mut self.delegated
        };
        tally.add(&usage(message.model.as_deref(), added));
        self.update(meter);
    }

    /// Takes the counts of a `result` line in place of the estimate.
    pub fn settle(&mut self, result: Node<'_>, outputs: &mut Outputs) {
        let meter = &mut outputs.meter;
        let own = std::mem::take(&mut self.own);
        let delegated = std::mem::take(&mut self.delegated);
        // `modelUsage` and `total_cost_usd` may include the earlier runs of a resumed conversation.
        let [by_model, of_turn, total_cost] =
            result.pick(["model_usage_since_last_result", "usage", "total_cost_usd"]);
        let has_models = Node::scan(by_model.raw(), |model, counts| {
            meter.add_cost(dollars(counts.get("costUSD")));
            let counts = counts.pick(MODEL_KEYS).map(Node::count);
            self.settled.add(&usage(Some(&model), counts));
        });
        if !has_models {
            // `usage` covers only the main agent.
            self.settled.merge(&delegated);
            match of_turn.pick(MESSAGE_KEYS).map(Node::count) {
                [0, 0, 0, 0, 0] => self.settled.merge(&own),
                counts => self.settled.add(&usage(None, counts)),
            }
            if !outputs.conversation.is_resumed() {
                meter.set_cost(dollars(total_cost));
            }
        }
        self.update(meter);
    }

    fn update(&self, meter: &mut Meter) {
        let mut all = self.settled.clone();
        all.merge(&self.own);
        all.merge(&self.delegated);
        meter.set_usage(all.to_json());
    }
}

fn usage(model: Option<&str>, [input, read, written, output, thinking]: Counts) -> Usage {
    let mut usage = Usage::default().with_model(model);
    usage.add_input(input, read, written);
    usage.add_output(output, thinking);
    usage
}
