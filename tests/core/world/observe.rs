//! What a test can see of a run.

use serde_json::Value;

use super::World;
use crate::protocol::{Record, RunId, RunVerdict, Seq};

impl World {
    pub fn record(&self, id: &RunId) -> Record {
        self.thread.record(id, self.now).unwrap()
    }

    pub fn verdict(&self, id: &RunId) -> RunVerdict {
        let record = self.thread.show(id, false, true, self.now).unwrap();
        record.verdict.unwrap()
    }

    /// The record as JSON, for assertions that read like the wire.
    pub fn wire(&self, id: &RunId) -> Value {
        serde_json::to_value(self.record(id)).unwrap()
    }

    pub fn events(&self, id: &RunId, late: bool) -> Vec<Value> {
        let page: Value =
            serde_json::from_str(&self.thread.event_page(id, Seq::NONE, late, 10_000).unwrap())
                .unwrap();
        page["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["chunk"].clone())
            .collect()
    }

    /// The codes of the run's warnings.
    pub fn warnings(&self, id: &RunId) -> Vec<Value> {
        let events = self.events(id, true);
        events
            .iter()
            .filter(|event| event["name"] == "runwarden.warning")
            .map(|event| event["value"]["code"].clone())
            .collect()
    }

    /// The `data` of each webhook of this type that has arrived.
    pub fn webhooks(&self, kind: &str) -> Vec<Value> {
        let bodies = self
            .delivered
            .iter()
            .map(|mail| serde_json::from_str::<Value>(&mail.body).unwrap());
        bodies
            .filter(|body| body["type"] == kind)
            .map(|body| body["data"].clone())
            .collect()
    }

    /// The code of the run's error, once it has one.
    pub fn code(&self, id: &RunId) -> Option<String> {
        self.record(id).error.map(|error| error.code)
    }
}
