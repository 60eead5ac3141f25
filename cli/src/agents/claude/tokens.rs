//! Counts Claude Code's tokens.
//!
//! A turn's `result` has the exact counts, but a turn that is stopped has no `result`. So messages
//! are counted as they pass, and the `result` then replaces that estimate.

use std::collections::{BTreeMap, VecDeque};

use runwarden::protocol::scan::Node;

use super::{REMEMBERED, name};
use crate::events::Usage;

const MOST_MODELS: usize = 16;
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
}

/// Counts by model.
#[derive(Clone, Default)]
struct Tally(BTreeMap<Option<String>, Counts>);

impl Tokens {
    /// Counts a `message_start`, or an `assistant` line.
    pub fn note_message(&mut self, message: Node<'_>, parent: &str) {
        let [id, model, usage] = message.pick(["id", "model", "usage"]);
        let id = name(id);
        let known = self.messages.iter().position(|known| known.id == id);
        if known.is_none() {
            self.messages.truncate(REMEMBERED);
            self.messages.push_front(Message {
                id,
                parent: parent.to_owned(),
                model: model.is_string().then(|| name(model)),
                counts: Counts::default(),
            });
        }
        self.raise(known.unwrap_or(0), usage);
    }

    /// Counts a `message_delta`, which is about its speaker's latest message.
    pub fn note_update(&mut self, usage: Node<'_>, parent: &str) {
        let mut messages = self.messages.iter();
        if let Some(index) = messages.position(|message| message.parent == parent) {
            self.raise(index, usage);
        }
    }

    fn raise(&mut self, index: usize, usage: Node<'_>) {
        let message = &mut self.messages[index];
        let mut added = usage.pick(MESSAGE_KEYS).map(Node::count);
        for (added, known) in added.iter_mut().zip(&mut message.counts) {
            *added = added.saturating_sub(*known);
            *known += *added;
        }
        let tally = if message.parent.is_empty() {
            &mut self.own
        } else {
            &mut self.delegated
        };
        tally.add(message.model.as_deref(), added);
    }

    /// Takes the counts of a `result` line in place of the estimate.
    pub fn settle(&mut self, result: Node<'_>) {
        let own = std::mem::take(&mut self.own);
        let delegated = std::mem::take(&mut self.delegated);
        // `modelUsage` would include the earlier runs of a resumed conversation.
        let [by_model, of_turn] = result.pick(["model_usage_since_last_result", "usage"]);
        let has_models = Node::scan(by_model.raw(), |model, counts| {
            let counts = counts.pick(MODEL_KEYS).map(Node::count);
            self.settled.add(Some(&model), counts);
        });
        if has_models {
            return;
        }
        // `usage` covers only the main agent.
        self.settled.merge(&delegated);
        match of_turn.pick(MESSAGE_KEYS).map(Node::count) {
            [0, 0, 0, 0, 0] => self.settled.merge(&own),
            counts => self.settled.add(None, counts),
        }
    }

    pub fn by_model(&self) -> Vec<Usage> {
        let mut all = self.settled.clone();
        all.merge(&self.own);
        all.merge(&self.delegated);
        let usage = |(model, counts): (Option<String>, Counts)| {
            let [input, read, written, output, thinking] = counts;
            let mut usage = model
                .as_deref()
                .map_or_else(Usage::default, Usage::of_model);
            usage.add_input(input, read, written);
            usage.add_output(output, thinking);
            usage
        };
        all.0.into_iter().map(usage).collect()
    }
}

impl Tally {
    fn add(&mut self, model: Option<&str>, counts: Counts) {
        if counts == Counts::default() {
            return;
        }
        let model = model.filter(|_| self.0.len() < MOST_MODELS);
        let sums = self.0.entry(model.map(str::to_owned)).or_default();
        for (sum, count) in sums.iter_mut().zip(counts) {
            *sum = sum.saturating_add(count);
        }
    }

    fn merge(&mut self, other: &Self) {
        for (model, counts) in &other.0 {
            self.add(model.as_deref(), *counts);
        }
    }
}
