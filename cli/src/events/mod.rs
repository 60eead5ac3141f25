//! Writes the AG-UI events of one run. There is no I/O here.

mod calls;
#[cfg(test)]
pub mod check;
mod conclusion;
mod cut;
mod usage;

use std::collections::{HashSet, VecDeque};

pub use calls::ToolStatus;
pub use conclusion::Conclusion;
pub use cut::{OBJECT_BYTES, PIECE_BYTES, clip, cut_mark, is_continuation};
use runwarden::protocol::{
    Timestamp,
    ag_ui::{Event, Mended, NAME_BYTES, SUBAGENT_KEY, Span, Writer},
};
use serde::Serialize;
use serde_json::{Value, json};
pub use usage::{Tally, Usage};

/// A part of what has been written.
pub enum Written {
    /// Events, as lines of JSON.
    Lines(Vec<u8>),
    /// It is kept apart because it is not activity, and because a person must see it even when the
    /// log is not shown.
    Warning { code: String, message: String },
}

/// Events as lines of JSON, waiting to be taken. It knows what they have left open, so the methods
/// that start or end something do nothing if that has already happened.
pub struct Events {
    writer: Writer,
    /// What was written up to the latest warning. The rest is still in `writer`.
    earlier: VecDeque<Written>,
    /// The subagent that messages and tool calls belong to at present.
    speaker: Option<String>,
    /// A hash of each tool call id that the agent has used.
    used_call_ids: HashSet<u64>,
    has_renamed_calls: bool,
    has_spoken: bool,
    /// The `timestamp` for the starts and the results of tool calls. A backlog reaches the
    /// coordinator all at once, so only these tell it how long a call took.
    time: Option<Timestamp>,
}

impl Events {
    /// `prefix` keeps the ids that are made here apart from those of other runs on the thread.
    pub fn new(prefix: impl Into<String>) -> Self {
        Self {
            writer: Writer::new(prefix),
            earlier: VecDeque::new(),
            speaker: None,
            used_call_ids: HashSet::new(),
            has_renamed_calls: false,
            has_spoken: false,
            time: None,
        }
    }

    /// Says at what time the next events happen.
    pub fn set_time(&mut self, time: Timestamp) {
        self.time = Some(time);
    }

    pub fn time(&self) -> Option<Timestamp> {
        self.time
    }

    /// Whether a driver has written any text, reasoning or tool call.
    pub fn has_spoken(&self) -> bool {
        self.has_spoken
    }

    /// Takes the oldest part of what has been written.
    pub fn poll(&mut self) -> Option<Written> {
        self.earlier.pop_front().or_else(|| self.take_lines())
    }

    fn take_lines(&mut self) -> Option<Written> {
        let lines = self.writer.take();
        (!lines.is_empty()).then_some(Written::Lines(lines))
    }

    /// Takes all that has been written, as the log would have it.
    #[cfg(test)]
    pub fn take(&mut self) -> Vec<u8> {
        let parts = std::iter::from_fn(|| self.poll()).flat_map(|part| match part {
            Written::Lines(lines) => lines,
            Written::Warning { code, message } => warning(&code, &message),
        });
        parts.collect()
    }

    /// Whether a tool call, a step or a subagent is open.
    pub fn is_busy(&self) -> bool {
        self.writer.is_busy()
    }

    pub fn new_id(&mut self) -> String {
        self.writer.new_id()
    }

    /// Adds the run's prefix to an id that the agent repeats in every run, such as `item_1`.
    pub fn scoped_id(&self, id: &str) -> String {
        format!("{}-{}", self.writer.prefix(), clip(id, NAME_BYTES))
    }

    /// Passes on one of the agent's own AG-UI events.
    pub fn mend(&mut self, event: &Event<'_>) -> Mended {
        self.writer.mend(event)
    }

    /// Writes an event from its type and its other members, without noting what it opens or closes.
    pub fn object<'a, V: Serialize>(
        &mut self,
        kind: &str,
        fields: impl IntoIterator<Item = (&'a str, V)>,
    ) {
        self.writer.object(kind, fields);
    }

    pub fn custom(&mut self, name: &str, value: impl Serialize) {
        self.writer.custom(name, value);
    }

    /// Writes a `supervisor.warning`, which the watchdog does not count as activity.
    pub fn warn(&mut self, code: &str, message: &str) {
        let lines = self.take_lines();
        self.earlier.extend(lines);
        self.earlier.push_back(Written::Warning {
            code: code.to_owned(),
            message: clip(message, PIECE_BYTES).into_owned(),
        });
    }

    /// Writes text that has no better translation. With `partial`, the line goes on in the next one.
    pub fn output(&mut self, stream: &str, line: &str, partial: bool) {
        #[derive(Serialize)]
        struct Output<'a> {
            stream: &'a str,
            text: &'a str,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            partial: bool,
        }
        let mut rest = line;
        loop {
            let text;
            (text, rest) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
            let output = Output {
                stream,
                text,
                partial: partial || !rest.is_empty(),
            };
            self.custom("agent.output", output);
            if rest.is_empty() {
                return;
            }
        }
    }

    /// Runs `write` with its messages and tool calls marked as those of a subagent.
    pub fn speaking<T>(
        &mut self,
        subagent: Option<String>,
        write: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let before = std::mem::replace(&mut self.speaker, subagent);
        let written = write(self);
        self.speaker = before;
        written
    }

    /// Writes an event of the present speaker's, whose values are all strings.
    fn spoken<'a>(&mut self, kind: &str, fields: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let speaker = self.speaker.as_deref().map(|id| (SUBAGENT_KEY, id));
        let mut fields: Vec<(&str, &str)> = fields.into_iter().collect();
        fields.extend(speaker);
        self.writer.object(kind, fields);
    }

    /// Writes an event of the present speaker's, with its time.
    fn timed(&mut self, kind: &str, mut fields: Vec<(&str, Value)>) {
        fields.extend(self.speaker.as_deref().map(|id| (SUBAGENT_KEY, id.into())));
        fields.extend(self.time.map(|time| ("timestamp", time.0.into())));
        self.writer.object(kind, fields);
    }

    /// Opens a span of the present speaker's. `label` is its role, or the name of its tool.
    fn start(&mut self, span: Span, id: &str, label: (&str, &str)) {
        let is_new = self.writer.mark_open(span, id, self.speaker.as_deref());
        let (true, [Some(kind), ..]) = (is_new, span.types()) else {
            return;
        };
        self.has_spoken = true;
        let fields = [(span.key(), id), label];
        if span == Span::Args {
            self.timed(kind, fields.map(|(key, text)| (key, text.into())).into());
        } else {
            self.spoken(kind, fields);
        }
    }

    /// Adds text to a message or arguments to a tool call, and opens it first if need be.
    pub fn add(&mut self, span: Span, id: &str, mut text: &str) {
        let label = match span {
            Span::Args => ("toolCallName", "tool"),
            Span::ReasoningText => ("role", "reasoning"),
            _ => ("role", "assistant"),
        };
        while let (false, [_, Some(kind), _]) = (text.is_empty(), span.types()) {
            self.start(span, id, label);
            let delta;
            (delta, text) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
            self.spoken(kind, [(span.key(), id), ("delta", delta)]);
        }
    }

    /// Ends a message, or the arguments of a tool call.
    pub fn end(&mut self, span: Span, id: &str) {
        self.writer.end(span, id, None);
    }

    /// Writes a whole message.
    pub fn message(&mut self, span: Span, text: &str) {
        let id = self.new_id();
        self.add(span, &id, text);
        self.end(span, &id);
    }

    /// Opens a step. While one is open, the watchdog allows the `tool` limit instead of `stall`.
    pub fn start_step(&mut self, name: &str) {
        let name = clip(name, NAME_BYTES);
        if self
            .writer
            .mark_open(Span::Step, &name, self.speaker.as_deref())
        {
            self.spoken("STEP_STARTED", [(Span::Step.key(), &*name)]);
        }
    }

    pub fn end_step(&mut self, name: &str) {
        let name = clip(name, NAME_BYTES);
        self.writer.end(Span::Step, &name, self.speaker.as_deref());
    }

    /// Opens a subagent that the tool call `call` has started, and returns its id.
    pub fn start_subagent(&mut self, name: &str, call: &str) -> String {
        let id = self.new_id();
        self.writer.mark_open(Span::Subagent, &id, None);
        let name = clip(name, NAME_BYTES);
        let fields = [
            (SUBAGENT_KEY, &*id),
            ("name", &*name),
            ("parentToolCallId", call),
        ];
        self.object("SUBAGENT_STARTED", fields);
        id
    }

    /// Ends a subagent and all that it left open. `failure` says why it failed, if it did.
    pub fn end_subagent(&mut self, id: &str, failure: Option<&str>) {
        self.abandon_calls(|owner| owner == Some(id));
        let Some(why) = failure else {
            return self.writer.end(Span::Subagent, id, None);
        };
        if self.writer.mark_closed(Span::Subagent, id, None) {
            self.object("SUBAGENT_ERROR", [(SUBAGENT_KEY, id), ("message", why)]);
        }
    }

    /// Ends everything that is open. It gives tool calls no result: see [`Self::abandon_calls`].
    pub fn end_all(&mut self) {
        self.writer.end_all();
    }
}

/// The line of a `supervisor.warning` event.
pub fn warning(code: &str, message: &str) -> Vec<u8> {
    let message = clip(message, PIECE_BYTES);
    let mut writer = Writer::new("");
    writer.custom(
        "supervisor.warning",
        json!({"code": code, "message": message}),
    );
    writer.take()
}
