//! Splits a body into events, without copying or changing them.

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny},
};

use crate::{
    engine::{
        fault::{Fault, Result},
        json::{self, Pick},
        text::quote,
    },
    protocol::{
        ErrorCode, PROCESSES_EVENT, RECEIPT_EVENT, RunError, USAGE_EVENT,
        ag_ui::{self, Edge, Span},
        agent_error, limits,
    },
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct AgentEvent<'a> {
    /// Valid JSON: an object with a string `type`.
    pub text: &'a str,
    pub kind: EventKind,
}

impl AgentEvent<'_> {
    /// The id of the message that this event is the receipt for.
    pub fn receipt(&self) -> Option<String> {
        if self.kind != EventKind::Receipt {
            return None;
        }
        let [id] = self.value(["messageId"]);
        json::string(id?).map(String::from)
    }

    /// Members of a `CUSTOM` event's `value`, as JSON text.
    pub fn value<const N: usize>(&self, names: [&str; N]) -> [Option<&str>; N] {
        let [value] = json::members(self.text, ["value"]);
        json::members(value.unwrap_or_default(), names)
    }

    /// The error of a `RUN_ERROR`, in AG-UI's shape or with the error nested as some runners send it.
    pub fn error(&self) -> RunError {
        let [message, code, nested] = json::members(self.text, ["message", "code", "error"]);
        let [nested_message, nested_code] =
            json::members(nested.unwrap_or_default(), ["message", "code"]);
        let text = |candidates: &[Option<&str>]| {
            let mut given = candidates
                .iter()
                .flatten()
                .filter(|text| !matches!(**text, "null" | r#""""#));
            given.next().map(|text| json::plain(text).into_owned())
        };
        RunError::new(
            text(&[code, nested_code]).unwrap_or_else(agent_error),
            text(&[message, nested_message, nested])
                .unwrap_or_else(|| "the agent reported an error".into()),
        )
        .bounded()
    }
}

/// What an event means to the coordinator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EventKind {
    Output,
    /// From the supervisor rather than the agent: a heartbeat, not activity.
    Supervisor,
    /// The supervisor's report of the run's totals.
    Usage,
    /// The supervisor's report of whether the agent's commands are busy.
    Processes,
    /// A piece of a tool call's arguments.
    Args,
    /// It opens or closes a tool call, a step or a subagent.
    Work(Span, Edge),
    /// The agent has taken a message into its conversation.
    Receipt,
    RunFinished,
    RunError,
}

/// Reads JSON objects one after another, or one array of them. Any bad event refuses them all.
pub(crate) fn parse_batch(body: &[u8]) -> Result<Vec<AgentEvent<'_>>> {
    let body = json::utf8(body).map_err(|fault| ErrorCode::InvalidEvent.because(fault.message))?;
    let not_json = |error: serde_json::Error| {
        let cause = error.to_string();
        ErrorCode::InvalidEvent.because(format!(
            "line {}: not a JSON object: {}",
            error.line(),
            crate::engine::text::cut(&cause, 256)
        ))
    };
    let mut events = Vec::new();
    let mut push = |text, head: Option<Head<'_>>| -> Result<()> {
        let kind = classify(text, head).map_err(|fault| locate(fault, body, text, events.len()))?;
        events.push(AgentEvent { text, kind });
        Ok(())
    };
    if body.trim_ascii_start().starts_with('[') {
        for text in json::items(body).map_err(not_json)? {
            push(text, serde_json::from_str(text).ok())?;
        }
    } else {
        let mut heads = serde_json::Deserializer::from_str(body).into_iter::<Head<'_>>();
        let mut start = 0;
        while let Some(head) = heads.next() {
            let end = heads.byte_offset();
            let text = body.get(start..end).unwrap_or_default().trim_ascii_start();
            push(text, Some(head.map_err(not_json)?))?;
            start = end;
        }
    }
    Ok(events)
}

/// An event's `type` and `name`, as JSON text.
struct Head<'a> {
    members: [Option<&'a str>; 2],
    is_checked: bool,
}

impl<'de> Deserialize<'de> for Head<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut members = [None; 2];
        let is_checked = Pick {
            names: &["type", "name"],
            found: &mut members,
        }
        .deserialize(deserializer)?;
        Ok(Self {
            members,
            is_checked,
        })
    }
}

fn classify(text: &str, head: Option<Head<'_>>) -> Result<EventKind> {
    if text.len() > limits::EVENT_BYTES {
        return Err(Fault::too_large("the event", limits::EVENT_BYTES));
    }
    json::check_nesting(text).map_err(|fault| ErrorCode::InvalidEvent.because(fault.message))?;
    let head =
        head.filter(|head| head.is_checked || serde_json::from_str::<IgnoredAny>(text).is_ok());
    let [kind, name] = head.map(|head| head.members).unwrap_or_default();
    let kind = kind.and_then(json::string).ok_or_else(|| {
        ErrorCode::InvalidEvent.because("an event must be a JSON object with a string `type`")
    })?;
    Ok(match &*kind {
        "RUN_FINISHED" => EventKind::RunFinished,
        "RUN_ERROR" => EventKind::RunError,
        "CUSTOM" => match name.and_then(json::string) {
            Some(name) if name.starts_with("runwarden.") => {
                return Err(ErrorCode::InvalidEvent.because(format!(
                    "the name {} is reserved: `runwarden.` events are the coordinator's",
                    quote(&name)
                )));
            }
            Some(name) if name == USAGE_EVENT => EventKind::Usage,
            Some(name) if name == PROCESSES_EVENT => EventKind::Processes,
            Some(name) if name.starts_with("supervisor.") => EventKind::Supervisor,
            Some(name) if name == RECEIPT_EVENT => EventKind::Receipt,
            _ => EventKind::Output,
        },
        "TOOL_CALL_ARGS" => EventKind::Args,
        other => ag_ui::edge(other)
            .and_then(|(span, edge)| Some(EventKind::Work(span.work(edge)?, edge)))
            .unwrap_or(EventKind::Output),
    })
}

fn locate(fault: Fault, body: &str, event: &str, index: usize) -> Fault {
    let offset = event.as_ptr().addr().saturating_sub(body.as_ptr().addr());
    let line = json::line_at(body.as_bytes(), offset);
    fault.code.because(format!(
        "line {line}, event {}: {}",
        index + 1,
        fault.message
    ))
}
