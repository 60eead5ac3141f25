//! How an agent says that it did, and the terminal event that follows from it.

use std::collections::BTreeMap;

use runwarden::protocol::{Json, RunError, limits::RESULT_BYTES};
use serde::Serialize;

use super::{
    Events,
    events::{NAME_BYTES, clip, fit},
};

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// `None` for a success.
    pub error: Option<RunError>,
    /// The terminal event's other keys, such as `result` and `usage`.
    pub(super) fields: BTreeMap<String, Json>,
}

impl Verdict {
    pub(super) fn success(answer: Option<&str>) -> Self {
        let result = answer.map(|text| ("result".to_owned(), Json::of(&fit(text))));
        Self {
            error: None,
            fields: result.into_iter().collect(),
        }
    }

    pub fn failure(code: &str, message: &str) -> Self {
        let error = RunError::new(clip(code, NAME_BYTES), clip(message, RESULT_BYTES / 8));
        Self {
            error: Some(error),
            fields: BTreeMap::new(),
        }
    }

    pub(super) fn with_usage(mut self, usage: &[Usage]) -> Self {
        if !usage.is_empty() {
            self.fields.insert("usage".to_owned(), Json::of(usage));
        }
        self
    }

    /// This verdict, with the tokens that the agent reported in another.
    pub fn with_usage_of(mut self, other: Option<&Self>) -> Self {
        let usage = other.and_then(|other| other.fields.get_key_value("usage"));
        self.fields
            .extend(usage.map(|(key, value)| (key.clone(), value.clone())));
        self
    }

    /// Closes all that is open, and writes `RUN_FINISHED` or `RUN_ERROR`.
    pub fn conclude(&self, thread_id: &str, run_id: &str, events: &mut Events) {
        let (kind, own) = match &self.error {
            None => ("RUN_FINISHED", [("threadId", thread_id), ("runId", run_id)]),
            Some(error) => (
                "RUN_ERROR",
                [("message", &*error.message), ("code", &error.code)],
            ),
        };
        let own = own.map(|(key, value)| (key, Json::of(value)));
        let others = self
            .fields
            .iter()
            .map(|(key, value)| (&**key, value.clone()));
        events.end_all();
        events.object(kind, own.into_iter().chain(others));
    }
}

/// Token counts as AG-UI has them: the last three are parts of the first two.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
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

/// AG-UI allows no count that JavaScript cannot hold.
fn add(sum: &mut u64, tokens: u64) {
    *sum = sum.saturating_add(tokens).min((1 << 53) - 1);
}
