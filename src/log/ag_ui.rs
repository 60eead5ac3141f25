//! Presents any log as one well-formed AG-UI run.

use crate::{
    json::{self, Object},
    protocol::Record,
};

/// Events that open something which AG-UI clients want closed before `RUN_FINISHED`: the opening
/// type, the closing type, and the member that names it.
const PAIRS: [(&str, &str, &str); 5] = [
    ("TEXT_MESSAGE_START", "TEXT_MESSAGE_END", "messageId"),
    (
        "REASONING_MESSAGE_START",
        "REASONING_MESSAGE_END",
        "messageId",
    ),
    ("REASONING_START", "REASONING_END", "messageId"),
    ("TOOL_CALL_START", "TOOL_CALL_END", "toolCallId"),
    ("STEP_STARTED", "STEP_FINISHED", "stepName"),
];
const MOST_OPEN: usize = 1024;
const LONGEST_ID: usize = 1024;

/// Speaks in the client's own thread and run ids.
pub(crate) struct Presenter {
    thread_id: String,
    run_id: String,
    /// The event that would close each thing that is open.
    closers: Vec<String>,
    /// The last terminal event so far. A runner's stream may hold several.
    terminal: String,
}

impl Presenter {
    pub fn new(thread_id: String, run_id: String) -> Self {
        Self {
            thread_id,
            run_id,
            closers: Vec::new(),
            terminal: String::new(),
        }
    }

    pub fn start(&self) -> String {
        self.lifecycle("RUN_STARTED").finish()
    }

    /// Whether an event goes to the client as it is.
    pub fn passes(&mut self, chunk: &str) -> bool {
        let [kind] = json::members(chunk, ["type"]);
        let kind = kind.and_then(json::string).unwrap_or_default();
        let pair = PAIRS
            .iter()
            .find(|(open, close, _)| *open == kind || *close == kind);
        if let Some(&(open, close, key)) = pair
            && let [Some(id)] = json::members(chunk, [key])
            && id.len() <= LONGEST_ID
        {
            let closer = Object::new()
                .with("type", close)
                .with(key, &*json::plain(id))
                .finish();
            self.closers.retain(|other| *other != closer);
            if kind == open && self.closers.len() < MOST_OPEN {
                self.closers.push(closer);
            }
        }
        let is_terminal = matches!(&*kind, "RUN_FINISHED" | "RUN_ERROR");
        if is_terminal {
            chunk.clone_into(&mut self.terminal);
        }
        !is_terminal && kind != "RUN_STARTED"
    }

    /// The last events, once the run has ended and all of its log has been seen.
    pub fn finish(&mut self, record: &Record) -> Vec<String> {
        let (mut events, mut last) = match &record.error {
            Some(error) => {
                let event = Object::new().with("type", "RUN_ERROR");
                (
                    Vec::new(),
                    event
                        .with("message", &error.message)
                        .with("code", &error.code),
                )
            }
            None => (
                self.closers.drain(..).rev().collect(),
                self.lifecycle("RUN_FINISHED"),
            ),
        };
        // Each is passed on only in the shape that AG-UI gives it.
        let [result, outcome, usage] =
            json::members(&self.terminal, ["result", "outcome", "usage"]);
        let completed = record.error.is_none();
        for (key, value) in [
            (
                "result",
                result.filter(|result| completed && *result != "null"),
            ),
            (
                "outcome",
                outcome.filter(|outcome| completed && outcome.starts_with('{')),
            ),
            ("usage", usage.filter(|usage| usage.starts_with('['))),
        ] {
            if let Some(value) = value {
                last = last.with_json(key, value);
            }
        }
        events.push(last.finish());
        events
    }

    fn lifecycle(&self, kind: &str) -> Object {
        Object::new()
            .with("type", kind)
            .with("threadId", &self.thread_id)
            .with("runId", &self.run_id)
    }
}
