//! The things that AG-UI events open and close.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    Text,
    Reasoning,
    ReasoningText,
    /// A tool call, until its arguments end.
    Args,
    /// A tool call, until its result.
    Tool,
    Step,
    Subagent,
}

impl Span {
    /// The key that holds its id.
    pub fn key(self) -> &'static str {
        match self {
            Self::Text | Self::Reasoning | Self::ReasoningText => "messageId",
            Self::Args | Self::Tool => "toolCallId",
            Self::Step => "stepName",
            Self::Subagent => "subagentRunId",
        }
    }

    /// The types of the events that start it, add to it and end it.
    pub fn types(self) -> [Option<&'static str>; 3] {
        let [start, content, end] = match self {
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
        [start, content, end].map(|kind| Some(kind).filter(|kind| !kind.is_empty()))
    }
}
