//! Writes AG-UI events, and keeps track of what they leave open.

use serde::Serialize;
use serde_json::json;

use super::{
    cut::{clip, fit},
    lines::PIECE_BYTES,
    span::Span,
};

/// Past this many, the oldest open span is closed, so that memory stays bounded.
const MOST_OPEN: usize = 1024;
/// The longest id or name.
pub const NAME_BYTES: usize = 1024;

struct Open {
    span: Span,
    id: String,
    /// The subagent that a step belongs to.
    owner: Option<String>,
}

/// Events as lines of JSON, waiting to be taken.
pub struct Events {
    out: Vec<u8>,
    open: Vec<Open>,
    /// Keeps ids apart from those of other runs on the thread.
    prefix: String,
    ids: u64,
}

impl Events {
    pub fn new(prefix: impl Into<String>) -> Self {
        Self {
            out: Vec::new(),
            open: Vec::new(),
            prefix: prefix.into(),
            ids: 0,
        }
    }

    /// Takes the lines written since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.out)
    }

    /// Whether a tool call or step is open.
    pub fn is_busy(&self) -> bool {
        let is_work = |open: &Open| matches!(open.span, Span::Tool | Span::Step | Span::Subagent);
        self.open.iter().any(is_work)
    }

    pub fn new_id(&mut self) -> String {
        self.ids += 1;
        format!("{}-{}", self.prefix, self.ids)
    }

    /// An id of the agent's own that other runs on the thread may repeat, made unique.
    pub fn scoped_id(&self, id: &str) -> String {
        format!("{}-{}", self.prefix, clip(id, NAME_BYTES))
    }

    /// An event that is already one line of JSON.
    pub fn raw(&mut self, line: &str) {
        self.out.extend_from_slice(line.as_bytes());
        self.out.push(b'\n');
    }

    /// An event whose other values are all strings.
    pub fn plain(&mut self, kind: &str, fields: &[(&str, &str)]) {
        self.object(kind, fields.iter().copied());
    }

    pub fn object<'a, V: Serialize>(
        &mut self,
        kind: &str,
        fields: impl IntoIterator<Item = (&'a str, V)>,
    ) {
        self.out.extend_from_slice(b"{\"type\":");
        self.value(kind);
        for (key, value) in fields {
            self.out.push(b',');
            self.value(key);
            self.out.push(b':');
            self.value(value);
        }
        self.out.extend_from_slice(b"}\n");
    }

    fn value(&mut self, value: impl Serialize) {
        serde_json::to_writer(&mut self.out, &value).expect("an event's values are JSON");
    }

    pub fn custom(&mut self, name: &str, value: impl Serialize) {
        self.out.extend_from_slice(br#"{"type":"CUSTOM","name":"#);
        self.value(name);
        self.out.extend_from_slice(br#","value":"#);
        self.value(value);
        self.out.extend_from_slice(b"}\n");
    }

    pub fn warn(&mut self, code: &str, message: &str) {
        let message = clip(message, PIECE_BYTES);
        self.custom(
            "supervisor.warning",
            json!({"code": code, "message": message}),
        );
    }

    /// A line with no better translation.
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
            let partial = partial || !rest.is_empty();
            self.custom(
                "agent.output",
                Output {
                    stream,
                    text,
                    partial,
                },
            );
            if rest.is_empty() {
                return;
            }
        }
    }

    pub fn is_open(&self, span: Span, id: &str) -> bool {
        self.find(span, id, None).is_some()
    }

    fn find(&self, span: Span, id: &str, owner: Option<&str>) -> Option<usize> {
        let matches =
            |open: &Open| open.span == span && open.id == id && open.owner.as_deref() == owner;
        self.open.iter().rposition(matches)
    }

    /// Notes that a span is open, without writing its event. False if it already was.
    pub fn mark_open(&mut self, span: Span, id: &str, owner: Option<&str>) -> bool {
        if self.find(span, id, owner).is_some() {
            return false;
        }
        if span == Span::Args {
            self.mark_open(Span::Tool, id, None);
        }
        if self.open.len() >= MOST_OPEN {
            let oldest = self.open.remove(0);
            self.write_end(&oldest);
        }
        let (id, owner) = (id.to_owned(), owner.map(str::to_owned));
        self.open.push(Open { span, id, owner });
        true
    }

    /// Notes that a span is closed, without writing its event. False if it was not open.
    pub fn mark_closed(&mut self, span: Span, id: &str, owner: Option<&str>) -> bool {
        let index = self.find(span, id, owner);
        index.map(|index| self.open.remove(index)).is_some()
    }

    /// Opens a span unless it is open. `name` is for a tool call.
    pub fn start(&mut self, span: Span, id: &str, name: &str) {
        let (true, [Some(kind), ..]) = (self.mark_open(span, id, None), span.types()) else {
            return;
        };
        let name = clip(name, NAME_BYTES);
        let mut fields = vec![(span.key(), id)];
        fields.extend(match span {
            Span::Text => Some(("role", "assistant")),
            Span::ReasoningText => Some(("role", "reasoning")),
            Span::Args => Some(("toolCallName", &*name)),
            _ => None,
        });
        self.plain(kind, &fields);
    }

    pub fn start_step(&mut self, name: &str) {
        self.start(Span::Step, &clip(name, NAME_BYTES), "");
    }

    pub fn end_step(&mut self, name: &str) {
        self.end(Span::Step, &clip(name, NAME_BYTES));
    }

    /// Adds text to a message or arguments to a tool call, opening it if need be.
    pub fn add(&mut self, span: Span, id: &str, mut text: &str) {
        while let (false, [_, Some(kind), _]) = (text.is_empty(), span.types()) {
            self.start(span, id, "tool");
            let delta;
            (delta, text) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
            self.plain(kind, &[(span.key(), id), ("delta", delta)]);
        }
    }

    /// Closes a span if it is open.
    pub fn end(&mut self, span: Span, id: &str) {
        if let Some(index) = self.find(span, id, None) {
            let open = self.open.remove(index);
            self.write_end(&open);
        }
    }

    pub fn end_all(&mut self) {
        while let Some(open) = self.open.pop() {
            self.write_end(&open);
        }
    }

    fn write_end(&mut self, open: &Open) {
        if let [.., Some(kind)] = open.span.types() {
            let owner = open.owner.as_deref().map(|id| (Span::Subagent.key(), id));
            self.object(
                kind,
                [(open.span.key(), &*open.id)].into_iter().chain(owner),
            );
        }
    }

    /// A whole message.
    pub fn message(&mut self, span: Span, text: &str) {
        let id = self.new_id();
        self.add(span, &id, text);
        self.end(span, &id);
    }

    /// A tool call with all its arguments, unless it is already open.
    pub fn tool_call(&mut self, id: &str, name: &str, args: &str) {
        if !self.is_open(Span::Tool, id) {
            self.start(Span::Args, id, name);
            self.add(Span::Args, id, if args.is_empty() { "{}" } else { args });
            self.end(Span::Args, id);
        }
    }

    pub fn tool_result(&mut self, id: &str, content: &str) {
        self.end(Span::Args, id);
        self.end(Span::Tool, id);
        let message_id = self.new_id();
        let fields = [
            ("messageId", &*message_id),
            ("toolCallId", id),
            ("role", "tool"),
            ("content", &fit(content)),
        ];
        self.plain("TOOL_CALL_RESULT", &fields);
    }
}

/// The line of a `supervisor.warning` event.
pub fn warning(code: &str, message: &str) -> Vec<u8> {
    let mut events = Events::new("");
    events.warn(code, message);
    events.take()
}
