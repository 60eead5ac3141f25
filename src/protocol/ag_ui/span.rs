//! The things that AG-UI events open and close.

/// The key that says which subagent an event belongs to.
pub const SUBAGENT_KEY: &str = "subagentRunId";

/// Something that stays open over several events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    Text,
    Reasoning,
    ReasoningText,
    /// A tool call, until its arguments end.
    Args,
    /// A tool call, until its result. It opens together with its `Args`.
    Tool,
    Step,
    /// Its end also ends everything that the subagent left open.
    Subagent,
}

/// What an event does to its span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    Start,
    Content,
    End,
    /// A `…_CHUNK` event: it starts its span if need be, and adds to it. No event ends the span;
    /// it is over when its speaker goes on to something else.
    Chunk,
}

/// The span that events of this `type` belong to, and what they do to it.
pub fn edge(kind: &str) -> Option<(Span, Edge)> {
    Some(match kind {
        "TEXT_MESSAGE_START" => (Span::Text, Edge::Start),
        "TEXT_MESSAGE_CONTENT" => (Span::Text, Edge::Content),
        "TEXT_MESSAGE_END" => (Span::Text, Edge::End),
        "TEXT_MESSAGE_CHUNK" => (Span::Text, Edge::Chunk),
        "REASONING_START" => (Span::Reasoning, Edge::Start),
        "REASONING_END" => (Span::Reasoning, Edge::End),
        "REASONING_MESSAGE_START" => (Span::ReasoningText, Edge::Start),
        "REASONING_MESSAGE_CONTENT" => (Span::ReasoningText, Edge::Content),
        "REASONING_MESSAGE_END" => (Span::ReasoningText, Edge::End),
        "REASONING_MESSAGE_CHUNK" => (Span::ReasoningText, Edge::Chunk),
        "TOOL_CALL_START" => (Span::Args, Edge::Start),
        "TOOL_CALL_ARGS" => (Span::Args, Edge::Content),
        "TOOL_CALL_END" => (Span::Args, Edge::End),
        "TOOL_CALL_CHUNK" => (Span::Args, Edge::Chunk),
        "TOOL_CALL_RESULT" => (Span::Tool, Edge::End),
        "STEP_STARTED" => (Span::Step, Edge::Start),
        "STEP_FINISHED" => (Span::Step, Edge::End),
        "SUBAGENT_STARTED" => (Span::Subagent, Edge::Start),
        "SUBAGENT_FINISHED" | "SUBAGENT_ERROR" => (Span::Subagent, Edge::End),
        _ => return None,
    })
}

impl Span {
    /// The key that holds its id.
    pub fn key(self) -> &'static str {
        match self {
            Self::Text | Self::Reasoning | Self::ReasoningText => "messageId",
            Self::Args | Self::Tool => "toolCallId",
            Self::Step => "stepName",
            Self::Subagent => SUBAGENT_KEY,
        }
    }

    /// The types of the events that start it, add to it and end it. A `Tool` has none: its start
    /// is that of its `Args`, and AG-UI lets its result stay away.
    pub fn types(self) -> [Option<&'static str>; 3] {
        let types = match self {
            Self::Text => [
                "TEXT_MESSAGE_START",
                "TEXT_MESSAGE_CONTENT",
                "TEXT_MESSAGE_END",
            ],
            Self::Reasoning => ["REASONING_START", "", "REASONING_END"],
            Self::ReasoningText => [
                "REASONING_MESSAGE_START",
                "REASONING_MESSAGE_CONTENT",
                "REASONING_MESSAGE_END",
            ],
            Self::Args => ["TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_END"],
            Self::Tool => ["", "", ""],
            Self::Step => ["STEP_STARTED", "", "STEP_FINISHED"],
            Self::Subagent => ["SUBAGENT_STARTED", "", "SUBAGENT_FINISHED"],
        };
        types.map(|kind| Some(kind).filter(|kind| !kind.is_empty()))
    }

    /// Whether an agent may be silent for as long as this is open.
    pub fn is_work(self) -> bool {
        matches!(self, Self::Tool | Self::Step | Self::Subagent)
    }

    /// The work that an event opens or closes, if it does either.
    pub fn work(self, edge: Edge) -> Option<Self> {
        match (self, edge) {
            (Self::Args, Edge::Start | Edge::Chunk) => Some(Self::Tool),
            _ => self.is_work().then_some(self),
        }
    }

    /// Whether two subagents may each have one open under the same id. That is so only for steps.
    pub fn is_per_subagent(self) -> bool {
        self == Self::Step
    }
}
