//! Presents any log as one AG-UI run that the official client accepts.

use std::rc::Rc;

use crate::{
    engine::json,
    protocol::{
        Json, Record,
        ag_ui::{Event, Mended, Writer},
        scan::Node,
    },
};

/// Each method gives events as lines of JSON. It speaks in the client's own thread and run ids.
#[derive(Clone)]
pub(crate) struct Presenter {
    thread_id: String,
    run_id: String,
    writer: Writer,
    /// The last terminal event so far. A runner's stream may hold several.
    terminal: Rc<str>,
}

impl Presenter {
    pub fn new(thread_id: String, run_id: String) -> Self {
        Self {
            writer: Writer::new(&run_id),
            thread_id,
            run_id,
            terminal: Rc::default(),
        }
    }

    pub fn start(&mut self) -> String {
        let ids = [("threadId", &self.thread_id), ("runId", &self.run_id)];
        self.writer.object("RUN_STARTED", ids);
        self.take()
    }

    /// What the client gets for one event of the log.
    pub fn present(&mut self, chunk: &str) -> String {
        let mended = match Event::read(chunk) {
            Some(event) if matches!(&*event.kind, "RUN_STARTED" | "RUN_FINISHED" | "RUN_ERROR") => {
                if event.kind != "RUN_STARTED" {
                    self.terminal = chunk.into();
                }
                self.writer.end_chunked();
                Mended::Written
            }
            Some(event) => self.writer.mend(&event),
            None => Mended::Foreign,
        };
        match mended {
            Mended::Written => {}
            // Clients skip a type that they do not know.
            Mended::Foreign => self.writer.raw(chunk),
            Mended::Misplaced => self
                .writer
                .custom("runwarden.misplaced", Node::parse(chunk)),
        }
        self.take()
    }

    /// The last events, once the run has ended and all of its log has been presented.
    pub fn finish(&mut self, record: &Record) -> String {
        let (kind, own) = match &record.error {
            Some(error) => (
                "RUN_ERROR",
                [("message", &error.message), ("code", &error.code)],
            ),
            None => {
                self.writer.end_all();
                (
                    "RUN_FINISHED",
                    [("threadId", &self.thread_id), ("runId", &self.run_id)],
                )
            }
        };
        // Each is passed on only in the shape that AG-UI gives it.
        let [result, outcome, usage] =
            json::members(&self.terminal, ["result", "outcome", "usage"]);
        let completed = record.error.is_none();
        let passed_on = [
            (
                "result",
                result.filter(|result| completed && *result != "null"),
            ),
            (
                "outcome",
                outcome.filter(|outcome| completed && outcome.starts_with('{')),
            ),
            ("usage", usage.filter(|usage| usage.starts_with('['))),
        ];
        let passed_on = (passed_on.into_iter())
            .filter_map(|(key, value)| Some((key, serde_json::from_str(value?).ok()?)));
        let own = own.map(|(key, value)| (key, Json::of(value)));
        self.writer.object(kind, own.into_iter().chain(passed_on));
        self.take()
    }

    fn take(&mut self) -> String {
        String::from_utf8(self.writer.take()).unwrap_or_default()
    }
}
