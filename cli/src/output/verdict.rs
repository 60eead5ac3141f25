//! How an agent says that it did, and the terminal event that follows from it.

use std::collections::BTreeMap;

use runwarden::protocol::{Json, RunError, ag_ui::NAME_BYTES, limits::RESULT_BYTES};

use super::{
    Events,
    cut::{clip, fit},
};

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// `None` for a success.
    pub error: Option<RunError>,
    /// An exit code other than 0 with which the agent may exit after this success.
    pub excused_exit_code: Option<i32>,
    /// The terminal event's other keys, such as `result`.
    pub(super) fields: BTreeMap<String, Json>,
}

impl Verdict {
    pub(super) fn success(answer: Option<&str>) -> Self {
        let result = answer.map(|text| ("result".to_owned(), Json::of(&fit(text))));
        Self {
            fields: result.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn failure(code: &str, message: &str) -> Self {
        let error = RunError::new(clip(code, NAME_BYTES), clip(message, RESULT_BYTES / 8));
        Self {
            error: Some(error),
            ..Self::default()
        }
    }

    pub fn with_usage(mut self, usage: Option<Json>) -> Self {
        self.fields
            .extend(usage.map(|usage| ("usage".to_owned(), usage)));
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
        events.abandon_calls(|_| true);
        events.end_all();
        events.object(kind, own.into_iter().chain(others));
    }
}
