//! A success or a failure, and the terminal event that it becomes.

use std::collections::BTreeMap;

use runwarden::protocol::{Json, RunError, ag_ui::NAME_BYTES, limits::RESULT_BYTES};

use super::{
    Events,
    cut::{clip, fit},
};

/// The most keys that a terminal event has, beside those that the supervisor writes itself.
const MOST_FIELDS: usize = 64;

/// How an agent's turn ended, or the whole run. The default is a success without a result.
#[derive(Clone, Debug, Default)]
pub struct Conclusion {
    error: Option<RunError>,
    /// The terminal event's other keys, such as `result`.
    fields: BTreeMap<String, Json>,
}

impl Conclusion {
    pub fn success(answer: Option<&str>) -> Self {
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

    /// Sets one more key of the terminal event.
    pub fn set(&mut self, key: &str, value: Json) {
        if self.fields.len() < MOST_FIELDS {
            self.fields.insert(key.to_owned(), value);
        }
    }

    /// Gives a failure another code. A success stays as it is.
    pub fn rename_error(&mut self, code: String) {
        if let Some(error) = &mut self.error {
            error.code = code;
        }
    }

    pub fn error(&self) -> Option<&RunError> {
        self.error.as_ref()
    }

    pub fn is_success(&self) -> bool {
        self.error.is_none()
    }
}

impl Events {
    /// Closes all that is open, and writes `RUN_FINISHED` or `RUN_ERROR`.
    pub fn conclude(
        &mut self,
        conclusion: &Conclusion,
        usage: Option<Json>,
        thread_id: &str,
        run_id: &str,
    ) {
        let (kind, own) = match &conclusion.error {
            None => ("RUN_FINISHED", [("threadId", thread_id), ("runId", run_id)]),
            Some(error) => (
                "RUN_ERROR",
                [("message", &*error.message), ("code", &error.code)],
            ),
        };
        let own = own.map(|(key, value)| (key, Json::of(value)));
        let others = conclusion
            .fields
            .iter()
            .map(|(key, value)| (&**key, value.clone()));
        let usage = usage.map(|usage| ("usage", usage));
        self.abandon_calls(|_| true);
        self.end_all();
        self.object(kind, own.into_iter().chain(others).chain(usage));
    }
}
