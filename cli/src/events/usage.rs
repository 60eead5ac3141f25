//! Token counts.

use std::collections::BTreeMap;

use runwarden::protocol::Json;
use serde::{Deserialize, Serialize};

use super::cut::clip;

/// The tokens of any further models are counted together, under no name.
const MOST_MODELS: usize = 16;

/// Token counts in AG-UI's shape. The cached and cache-write tokens are included in the input
/// tokens, and the reasoning tokens in the output tokens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    input_tokens: u64,
    output_tokens: u64,
    total_tokens: u64,
    cached_input_tokens: u64,
    cache_write_input_tokens: u64,
    reasoning_tokens: u64,
}

impl Usage {
    /// The same counts, as those of this model.
    pub fn with_model(self, model: Option<&str>) -> Self {
        Self {
            model: model.map(|model| clip(model, 100).into_owned()),
            ..self
        }
    }

    /// The part of a running total that came after `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        let added = |count: fn(&Self) -> u64| count(self).saturating_sub(count(earlier));
        Self {
            model: self.model.clone(),
            input_tokens: added(|usage| usage.input_tokens),
            output_tokens: added(|usage| usage.output_tokens),
            total_tokens: added(|usage| usage.total_tokens),
            cached_input_tokens: added(|usage| usage.cached_input_tokens),
            cache_write_input_tokens: added(|usage| usage.cache_write_input_tokens),
            reasoning_tokens: added(|usage| usage.reasoning_tokens),
        }
    }

    /// Counts input tokens of three kinds that do not overlap.
    pub fn add_input(&mut self, fresh: u64, cache_read: u64, cache_write: u64) {
        add(&mut self.cached_input_tokens, cache_read);
        add(&mut self.cache_write_input_tokens, cache_write);
        for tokens in [fresh, cache_read, cache_write] {
            add(&mut self.input_tokens, tokens);
            add(&mut self.total_tokens, tokens);
        }
    }

    /// Counts output tokens, of which `reasoning` are a part.
    pub fn add_output(&mut self, all: u64, reasoning: u64) {
        add(&mut self.output_tokens, all);
        add(&mut self.total_tokens, all);
        add(&mut self.reasoning_tokens, reasoning);
    }
}

/// Token counts by model.
#[derive(Clone, Default)]
pub struct Tally(BTreeMap<Option<String>, Usage>);

impl Tally {
    pub fn add(&mut self, more: &Usage) {
        if more.total_tokens == 0 && more.input_tokens == 0 && more.output_tokens == 0 {
            return;
        }
        let has_room = self.0.len() < MOST_MODELS || self.0.contains_key(&more.model);
        let model = more.model.clone().filter(|_| has_room);
        let sum = self.0.entry(model.clone()).or_default();
        sum.model = model;
        add(&mut sum.input_tokens, more.input_tokens);
        add(&mut sum.output_tokens, more.output_tokens);
        add(&mut sum.cached_input_tokens, more.cached_input_tokens);
        add(
            &mut sum.cache_write_input_tokens,
            more.cache_write_input_tokens,
        );
        add(&mut sum.reasoning_tokens, more.reasoning_tokens);
        // AG-UI lets an agent leave the total out.
        let both = more.input_tokens.saturating_add(more.output_tokens);
        add(&mut sum.total_tokens, more.total_tokens.max(both));
    }

    pub fn merge(&mut self, other: &Self) {
        other.models().for_each(|usage| self.add(usage));
    }

    pub fn models(&self) -> impl Iterator<Item = &Usage> {
        self.0.values()
    }

    /// AG-UI's `usage`, unless nothing has been counted.
    pub fn to_json(&self) -> Option<Json> {
        (!self.0.is_empty()).then(|| Json::of(&Vec::from_iter(self.models())))
    }
}

/// Stops at the largest integer that JavaScript can hold, since AG-UI refuses more.
fn add(sum: &mut u64, tokens: u64) {
    *sum = sum.saturating_add(tokens).min((1 << 53) - 1);
}
