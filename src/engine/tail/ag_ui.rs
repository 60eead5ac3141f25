//! Presents any log as one AG-UI run that the official client accepts.

use std::rc::Rc;

use crate::{
    engine::json,
    protocol::{
        Json, Record,
        ag_ui::{Event, Mended, Span, Writer},
        scan::Node,
    },
};

/// Each method gives events as lines of JSON. The same log always gives the same events.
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

    /// Calls the run by a client's own id. The ids that are made for messages stay as they are.
    pub fn known_as(self, run_id: String) -> Self {
        Self { run_id, ..self }
    }

    /// `None` while a message or a call's arguments are open. Otherwise it is all that another
    /// presenter needs in order to give the same messages from here on.
    pub fn bookmark(&self) -> Option<u64> {
        let mut open = self.writer.open_spans();
        let is_speaking =
            open.any(|(span, ..)| matches!(span, Span::Text | Span::Args | Span::ReasoningText));
        (!is_speaking).then(|| self.writer.made_ids())
    }

    pub fn go_on_from(&mut self, bookmark: u64) {
        self.writer.skip_ids(bookmark);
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
