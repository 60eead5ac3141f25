//! Token counts.

use serde::{Deserialize, Serialize};

use super::cut::clip;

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
    pub fn of_model(model: &str) -> Self {
        Self {
            model: Some(clip(model, 100).into_owned()),
            ..Self::default()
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

/// Stops at the largest integer that JavaScript can hold, since AG-UI refuses more.
fn add(sum: &mut u64, tokens: u64) {
    *sum = sum.saturating_add(tokens).min((1 << 53) - 1);
}
