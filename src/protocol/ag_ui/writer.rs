//! Writes AG-UI events, and keeps track of what they leave open.

use std::collections::VecDeque;

use serde::Serialize;

use super::{SUBAGENT_KEY, Span};

/// The longest id or name.
pub const NAME_BYTES: usize = 1024;
/// Past this many, the oldest open span is closed, so that memory stays bounded.
const MOST_OPEN: usize = 1024;

#[derive(Clone)]
pub(super) struct Open {
    pub span: Span,
    pub id: String,
    /// The subagent that it belongs to.
    pub owner: Option<String>,
    /// Whether a chunk opened it, so that no event of the agent's will end it.
    pub is_chunked: bool,
}

/// Events as lines of JSON, waiting to be taken.
#[derive(Clone)]
pub struct Writer {
    out: Vec<u8>,
    /// Oldest first.
    pub(super) open: Vec<Open>,
    /// The latest subagents to have started. A client lets each start only once.
    subagents: VecDeque<String>,
    /// Keeps the ids that are made here apart from those of other runs on the thread.
    prefix: String,
    ids: u64,
}

impl Writer {
    pub fn new(prefix: impl Into<String>) -> Self {
        Self {
            out: Vec::new(),
            open: Vec::new(),
            subagents: VecDeque::new(),
            prefix: prefix.into(),
            ids: 0,
        }
    }

    /// Takes the lines written since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.out)
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn new_id(&mut self) -> String {
        self.ids += 1;
        format!("{}-{}", self.prefix, self.ids)
    }

    /// How many ids have been made so far.
    pub(crate) fn made_ids(&self) -> u64 {
        self.ids
    }

    /// Goes on from where another writer had made this many ids.
    pub(crate) fn skip_ids(&mut self, made: u64) {
        self.ids = made;
    }

    /// Writes an event that is already one line of JSON.
    pub fn raw(&mut self, line: &str) {
        self.out.extend_from_slice(line.as_bytes());
        self.out.push(b'\n');
    }

    /// Writes an event from its type and its other members.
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

    pub fn custom(&mut self, name: &str, value: impl Serialize) {
        self.out.extend_from_slice(br#"{"type":"CUSTOM","name":"#);
        self.value(name);
        self.out.extend_from_slice(br#","value":"#);
        self.value(value);
        self.out.extend_from_slice(b"}\n");
    }

    fn value(&mut self, value: impl Serialize) {
        // Writing to memory cannot fail, and every caller's values have a JSON form.
        let _ = serde_json::to_writer(&mut self.out, &value);
    }

    /// Each open span with its id and the subagent that it belongs to, oldest first.
    pub fn open_spans(&self) -> impl DoubleEndedIterator<Item = (Span, &str, Option<&str>)> {
        let spans = self.open.iter();
        spans.map(|open| (open.span, &*open.id, open.owner.as_deref()))
    }

    /// Whether a tool call, a step or a subagent is open.
    pub fn is_busy(&self) -> bool {
        self.open.iter().any(|open| open.span.is_work())
    }

    pub fn is_open(&self, span: Span, id: &str, owner: Option<&str>) -> bool {
        self.find(span, id, owner).is_some()
    }

    pub fn has_started(&self, subagent: &str) -> bool {
        self.subagents.iter().any(|known| known == subagent)
    }

    fn find(&self, span: Span, id: &str, owner: Option<&str>) -> Option<usize> {
        self.open.iter().rposition(|open| {
            open.span == span
                && open.id == id
                && (!span.is_per_subagent() || open.owner.as_deref() == owner)
        })
    }

    /// Notes that a span is open, for a caller that writes the start itself. False if it already was.
    pub fn mark_open(&mut self, span: Span, id: &str, owner: Option<&str>) -> bool {
        if self.is_open(span, id, owner) {
            return false;
        }
        match span {
            Span::Args => drop(self.mark_open(Span::Tool, id, owner)),
            Span::Subagent => {
                self.subagents.truncate(MOST_OPEN);
                self.subagents.push_front(id.to_owned());
            }
            _ => {}
        }
        if self.open.len() >= MOST_OPEN {
            let oldest = self.open.remove(0);
            self.write_end(&oldest);
        }
        self.open.push(Open {
            span,
            id: id.to_owned(),
            owner: owner.filter(|_| span != Span::Subagent).map(str::to_owned),
            is_chunked: false,
        });
        true
    }

    /// Notes that a span is closed, for a caller that writes the end itself. False if it was not open.
    pub fn mark_closed(&mut self, span: Span, id: &str, owner: Option<&str>) -> bool {
        self.remove(span, id, owner).is_some()
    }

    /// Ends a span if it is open.
    pub fn end(&mut self, span: Span, id: &str, owner: Option<&str>) {
        if let Some(open) = self.remove(span, id, owner) {
            self.write_end(&open);
        }
    }

    /// Ends everything, newest first, as a client requires before `RUN_FINISHED`.
    pub fn end_all(&mut self) {
        self.end_each(|_| true);
    }

    pub(super) fn end_each(&mut self, is_over: impl Fn(&Open) -> bool) {
        while let Some(index) = self.open.iter().rposition(&is_over) {
            let open = self.open.remove(index);
            self.write_end(&open);
        }
    }

    fn remove(&mut self, span: Span, id: &str, owner: Option<&str>) -> Option<Open> {
        let removed = self.open.remove(self.find(span, id, owner)?);
        if span == Span::Subagent {
            self.end_each(|open| open.owner.as_deref() == Some(id));
        }
        Some(removed)
    }

    fn write_end(&mut self, open: &Open) {
        if let [.., Some(kind)] = open.span.types() {
            let owner = open.owner.as_deref().map(|id| (SUBAGENT_KEY, id));
            let fields = [(open.span.key(), &*open.id)].into_iter().chain(owner);
            self.object(kind, fields);
        }
    }
}
