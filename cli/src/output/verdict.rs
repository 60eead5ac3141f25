//! How an agent says that it did, and the terminal event that follows from it.

use std::collections::BTreeMap;

use runwarden::protocol::{Json, RunError, limits::RESULT_BYTES};

use super::{
    Events,
    cut::{clip, fit},
    events::NAME_BYTES,
    usage::Usage,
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
