//! Passes an agent's own AG-UI events on, changed only where a client would refuse them.

use std::borrow::Cow;

use super::{Edge, NAME_BYTES, SUBAGENT_KEY, Span, Writer, edge};
use crate::protocol::{Json, scan::Node};

/// How the types of AG-UI's events start, those of other versions included.
const FAMILIES: [&str; 12] = [
    "ACTIVITY",
    "CUSTOM",
    "MESSAGES",
    "RAW",
    "REASONING",
    "RUN",
    "STATE",
    "STEP",
    "SUBAGENT",
    "TEXT",
    "THINKING",
    "TOOL",
];
/// The keys that may be `null`. Serializers write `null` for any unset key, which AG-UI forbids.
const NULLABLE: [&str; 3] = ["value", "snapshot", "event"];
/// The keys of a chunk that belong on the start of its span, and not on the content.
const START_KEYS: [&str; 4] = ["role", "name", "toolCallName", "parentMessageId"];

/// One line of JSON with a string `type`, and the members that mending looks at.
pub struct Event<'a> {
    pub line: &'a str,
    pub kind: Cow<'a, str>,
    pub name: Node<'a>,
    message: Node<'a>,
    tool: Node<'a>,
    step: Node<'a>,
    subagent: Node<'a>,
    delta: Node<'a>,
    value: Node<'a>,
}

/// What became of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Mended {
    Written,
    /// It was not written, because its type is not one of AG-UI's.
    Foreign,
    /// It was not written, because no client would take it here: the end of something that is
    /// not open, for example.
    Misplaced,
}

/// A key to set in an event, or with `null` to remove.
type Repair = (&'static str, Json);

impl<'a> Event<'a> {
    pub fn read(line: &'a str) -> Option<Self> {
        let keys = [
            "type",
            "name",
            "messageId",
            "toolCallId",
            "stepName",
            SUBAGENT_KEY,
            "delta",
            "value",
        ];
        let [kind, name, message, tool, step, subagent, delta, value] =
            Node::pick_from(line, keys)?;
        Some(Self {
            line,
            kind: kind.string()?,
            name,
            message,
            tool,
            step,
            subagent,
            delta,
            value,
        })
    }

    fn id(&self, span: Span) -> Option<Cow<'a, str>> {
        let id = match span {
            Span::Text | Span::Reasoning | Span::ReasoningText => self.message,
            Span::Args | Span::Tool => self.tool,
            Span::Step => self.step,
            Span::Subagent => self.subagent,
        };
        id.string().filter(|id| id.len() <= NAME_BYTES)
    }

    fn member(&self, key: &str) -> Node<'a> {
        let [member] = Node::pick_from(self.line, [key]).unwrap_or_default();
        member
    }

    /// The members that are set, other than `type`.
    fn members(&self) -> Vec<(Cow<'a, str>, Node<'a>)> {
        let mut members = Vec::new();
        Node::scan(self.line, |key, value| {
            if key != "type" && !is_unset(&key, value) {
                members.push((key, value));
            }
        });
        members
    }

    /// A default for the key that an event of type `kind` requires, if this event lacks it.
    fn missing_key(&self, kind: &str) -> Option<Repair> {
        let (key, default) = match kind {
            "TOOL_CALL_START" => ("toolCallName", "tool"),
            "REASONING_MESSAGE_START" => ("role", "reasoning"),
            "SUBAGENT_STARTED" => ("name", "subagent"),
            "SUBAGENT_ERROR" => ("message", ""),
            _ => return None,
        };
        (!self.member(key).is_string()).then(|| (key, Json::of(default)))
    }
}

impl Writer {
    /// Writes an event, after whatever must come before it. `RUN_STARTED`, `RUN_FINISHED` and
    /// `RUN_ERROR` are for the caller to handle.
    pub fn mend(&mut self, event: &Event<'_>) -> Mended {
        let written = match edge(&event.kind) {
            Some((span, Edge::Chunk)) => self.spell_out(span, event),
            Some((span, edge)) => self.mend_span(span, edge, event),
            None if event.kind == "CUSTOM" => event.name.is_string().then(|| {
                let value = event.value.is_null().then(|| ("value", Json::default()));
                self.write(event, value.as_slice());
            }),
            None if FAMILIES.contains(&event.kind.split('_').next().unwrap_or_default()) => {
                if event.kind == "MESSAGES_SNAPSHOT" {
                    self.end_chunked();
                }
                self.write(event, &[]);
                Some(())
            }
            None => return Mended::Foreign,
        };
        written.map_or(Mended::Misplaced, |()| Mended::Written)
    }

    /// Ends every message and tool call that chunks have opened.
    pub fn end_chunked(&mut self) {
        self.end_each(|open| open.is_chunked);
    }

    fn mend_span(&mut self, span: Span, edge: Edge, event: &Event<'_>) -> Option<()> {
        let id = event.id(span)?;
        let speaker = event.id(Span::Subagent);
        let speaker = speaker.as_deref();
        // A speaker's chunked span is over once it moves on to anything else.
        self.end_each(|open| {
            let goes_on = edge != Edge::Start && open.span == span && open.id == id;
            open.is_chunked && open.owner.as_deref() == speaker && !goes_on
        });
        let mut repairs = Vec::from_iter(event.missing_key(&event.kind));
        let is_in_order = match (span, edge) {
            (Span::Tool, _) => {
                self.end(Span::Args, &id, None);
                self.end(Span::Tool, &id, None);
                self.repair_result(event, &mut repairs);
                true
            }
            (Span::Subagent, Edge::Start) => {
                const PARENT: &str = "parentSubagentRunId";
                let parent = event.member(PARENT).string();
                if parent.is_some_and(|parent| !self.has_started(&parent)) {
                    repairs.push((PARENT, Json::default()));
                }
                !self.has_started(&id) && self.mark_open(span, &id, None)
            }
            (_, Edge::Start) => self.mark_open(span, &id, speaker),
            (_, Edge::End) => self.mark_closed(span, &id, speaker),
            (_, Edge::Content | Edge::Chunk) => {
                if event.delta.is_string() && self.mark_open(span, &id, speaker) {
                    let is_kept = |key: &str| key == SUBAGENT_KEY;
                    self.write_start(span, &id, event, is_kept)?;
                }
                event.delta.is_string()
            }
        };
        is_in_order.then(|| self.write(event, &repairs))
    }

    /// A result needs a `messageId`, and `content` that is text or a list of parts.
    fn repair_result(&mut self, event: &Event<'_>, repairs: &mut Vec<Repair>) {
        if !event.message.is_string() {
            repairs.push(("messageId", Json::of(&self.new_id())));
        }
        let content = event.member("content");
        let is_part = |part: &Node<'_>| part.get("type").is_string();
        let is_parts = content.is_array() && content.items().iter().all(is_part);
        if !content.is_string() && !is_parts {
            repairs.push(("content", Json::of(&content.text())));
        }
    }

    /// Writes a chunk as a start and content. A client ends a chunked span at any other event and
    /// then refuses its next chunk, and a log has other events in between: stderr, warnings, calls.
    fn spell_out(&mut self, span: Span, event: &Event<'_>) -> Option<()> {
        let speaker = event.id(Span::Subagent);
        let speaker = speaker.as_deref();
        let id = match event.id(span) {
            Some(id) => id.into_owned(),
            // Text can go into a new message, but arguments are of no use without their call.
            None => self
                .continued(span, speaker)
                .or_else(|| (span != Span::Args).then(|| self.new_id()))?,
        };
        if !self.is_open(span, &id, speaker) {
            self.end_each(|open| open.is_chunked && open.owner.as_deref() == speaker);
            self.mark_open(span, &id, speaker);
            self.open.last_mut()?.is_chunked = true;
            self.write_start(span, &id, event, |key| key != "delta")?;
        }
        if let (true, [_, Some(kind), _]) = (event.delta.is_string(), span.types()) {
            let mut members = event.members();
            members.retain(|(key, _)| !START_KEYS.contains(&&**key));
            self.write_members(kind, &members, &[(span.key(), Json::of(&id))]);
        }
        Some(())
    }

    /// What a chunk without an id adds to: its own speaker's span, or else the latest.
    fn continued(&self, span: Span, speaker: Option<&str>) -> Option<String> {
        let mut chunked = self
            .open
            .iter()
            .filter(|open| open.is_chunked && open.span == span);
        let own = chunked
            .clone()
            .find(|open| open.owner.as_deref() == speaker);
        let found = own.or_else(|| chunked.next_back().filter(|_| speaker.is_none()));
        found.map(|open| open.id.clone())
    }

    /// Writes the start that `event` lacks, with those of its members that are kept.
    fn write_start(
        &mut self,
        span: Span,
        id: &str,
        event: &Event<'_>,
        is_kept: impl Fn(&str) -> bool,
    ) -> Option<()> {
        let [kind, ..] = span.types();
        let mut members = event.members();
        members.retain(|(key, _)| is_kept(key) || START_KEYS.contains(&&**key));
        let mut repairs = vec![(span.key(), Json::of(id))];
        repairs.extend(event.missing_key(kind?));
        self.write_members(kind?, &members, &repairs);
        Some(())
    }

    /// Writes the event without its unset keys. One that needs no change is copied as it is.
    fn write(&mut self, event: &Event<'_>, repairs: &[Repair]) {
        let mut has_unset = false;
        if event.line.contains("null") {
            Node::scan(event.line, |key, value| has_unset |= is_unset(&key, value));
        }
        if has_unset || !repairs.is_empty() {
            self.write_members(&event.kind, &event.members(), repairs);
        } else {
            self.raw(event.line);
        }
    }

    fn write_members(
        &mut self,
        kind: &str,
        members: &[(Cow<'_, str>, Node<'_>)],
        repairs: &[Repair],
    ) {
        let members = members.iter().map(|(key, value)| (&**key, *value));
        let kept = members.filter(|(key, _)| repairs.iter().all(|(repaired, _)| key != repaired));
        let repaired = repairs
            .iter()
            .filter_map(|(key, value)| Some((*key, Node::parse(value.as_str())?)))
            .filter(|(key, value)| !is_unset(key, *value));
        self.object(kind, repaired.chain(kept));
    }
}

fn is_unset(key: &str, value: Node<'_>) -> bool {
    value.is_null() && !NULLABLE.contains(&key)
}
