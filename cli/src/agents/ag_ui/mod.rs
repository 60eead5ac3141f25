//! The driver for an agent that speaks AG-UI. Its events pass as they are, unless a client would
//! refuse them.

mod tokens;

use std::{borrow::Cow, collections::BTreeMap, ops::Range};

use runwarden::protocol::{
    Json, USAGE_EVENT,
    ag_ui::{Event, Mended, SUBAGENT_KEY},
    limits::NESTING,
    scan::{self, Node},
};
use tokens::Tokens;

use super::{
    driver::{Driver, Outputs},
    opening::{Opening, PromptSource},
};
use crate::events::{Conclusion, Events};

/// The keys of AG-UI's `RunAgentInput`. A launch has others too, and those include its tokens.
const INPUT_KEYS: [&str; 9] = [
    "threadId",
    "runId",
    "messages",
    "tools",
    "context",
    "state",
    "forwardedProps",
    "parentRunId",
    "resume",
];
/// Only the coordinator and the supervisor may write `CUSTOM` events whose names start like this.
const RESERVED_NAMES: [&str; 2] = ["runwarden.", "supervisor."];
/// The times from 2001 to 2286, in milliseconds. In any other unit, today is outside this range.
const MILLISECONDS: Range<u64> = 1_000_000_000_000..10_000_000_000_000;

#[derive(Default)]
pub struct AgUi {
    tokens: Tokens,
}

impl Driver for AgUi {
    fn handle_start(&mut self, opening: &Opening<'_>, events: &mut Events, outputs: &mut Outputs) {
        match opening.source {
            PromptSource::Launch(launch) => outputs.write_stdin(run_agent_input(launch)),
            _ => outputs.write_prompt(opening, events),
        }
        outputs.close_stdin();
    }

    fn handle_line(
        &mut self,
        line: &str,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Option<()> {
        let event = Event::read(line)?;
        // The link may send a batch as an array, which adds one level.
        if line.len() >= 2 * NESTING && scan::depth(line) >= NESTING {
            return None;
        }
        match &*event.kind {
            // The supervisor has written its own `RUN_STARTED`.
            "RUN_STARTED" => {
                self.tokens.start_run();
                outputs.start_turn();
            }
            "RUN_FINISHED" | "RUN_ERROR" => self.terminal(&event, events, outputs),
            "CUSTOM" if event.name.text() == USAGE_EVENT => {
                let [value] = Node::pick_from(line, ["value"])?;
                self.tokens.note_report(value, &mut outputs.meter)?;
            }
            "CUSTOM" if is_reserved(event.name) => return None,
            "SUBAGENT_STARTED" | "SUBAGENT_ERROR" | "REASONING_START" | "REASONING_END" => {
                pass_with_step(&event, events)?;
            }
            "TOOL_CALL_START" | "TOOL_CALL_CHUNK" | "TOOL_CALL_RESULT" => {
                match with_time(line, events) {
                    Some(line) => pass_tool_event(&Event::read(&line)?, events)?,
                    None => pass_tool_event(&event, events)?,
                }
            }
            kind if kind.starts_with("TOOL_CALL_") => pass_tool_event(&event, events)?,
            _ => pass(&event, events)?,
        }
        Some(())
    }
}

impl AgUi {
    /// Holds the terminal event back, since the run ends only when the agent exits.
    fn terminal(&mut self, event: &Event<'_>, events: &mut Events, outputs: &mut Outputs) {
        let mut conclusion = Conclusion::default();
        if event.kind == "RUN_ERROR" {
            let [code, message] =
                Node::pick_from(event.line, ["code", "message"]).unwrap_or_default();
            let message = Some(message.text()).filter(|text| !text.is_empty());
            conclusion = Conclusion::failure(
                code.string().as_deref().unwrap_or("agent_error"),
                message.as_deref().unwrap_or("the agent reported an error"),
            );
            // After a success a call may lack its result on purpose: the app is to run that tool.
            events.abandon_calls(|_| true);
        }
        events.end_all();
        Node::scan(event.line, |key, value| match &*key {
            "type" | "threadId" | "runId" | "code" | "message" => {}
            _ if value.is_null() => {}
            "usage" => self.tokens.note(value, &mut outputs.meter),
            _ => conclusion.set(&key, Json::of(&value)),
        });
        outputs.end_turn_unless_failed(conclusion);
    }
}

/// The part of a launch that is meant for the agent, as one line.
fn run_agent_input(launch: &str) -> String {
    let values = Node::pick_from(launch, INPUT_KEYS).unwrap_or_default();
    let mut input = BTreeMap::from_iter(INPUT_KEYS.into_iter().zip(values));
    input.retain(|_, value| !value.is_null());
    format!("{}\n", Json::of(&input).as_str())
}

fn is_reserved(name: Node<'_>) -> bool {
    let name = name.text();
    RESERVED_NAMES.iter().any(|start| name.starts_with(start))
}

fn pass(event: &Event<'_>, events: &mut Events) -> Option<()> {
    (events.mend(event) == Mended::Written).then_some(())
}

/// Keeps a step open beside a subagent or a span of reasoning. An agent may be silent during either,
/// and a step is what every version of the coordinator counts as open work.
fn pass_with_step(event: &Event<'_>, events: &mut Events) -> Option<()> {
    let [subagent, message] = Node::pick_from(event.line, [SUBAGENT_KEY, "messageId"])?;
    let subagent = subagent.string().map(Cow::into_owned);
    if event.kind == "SUBAGENT_ERROR" && subagent.is_some() {
        events.abandon_calls(|owner| owner == subagent.as_deref());
    }
    pass(event, events)?;
    let reasoning = || format!("reasoning {}", message.text());
    events.speaking(subagent.clone(), |events| match &*event.kind {
        // The step belongs to the subagent, so it ends with it.
        "SUBAGENT_STARTED" => {
            events.start_step(&format!("subagent {}", subagent.unwrap_or_default()))
        }
        "REASONING_START" => events.start_step(&reasoning()),
        "REASONING_END" => events.end_step(&reasoning()),
        _ => {}
    });
    Some(())
}

/// The event with the present time, unless it has a time of its own in milliseconds.
fn with_time(line: &str, events: &Events) -> Option<String> {
    let now = events.time()?.0;
    let mut given = None;
    Node::scan(line, |key, value| {
        if key == "timestamp" {
            given = Some(value);
        }
    });
    match given {
        Some(time) if MILLISECONDS.contains(&time.count()) => None,
        Some(time) => Some(replace(line, time, &now.to_string())),
        None => {
            let members = line.trim_end().strip_suffix('}')?;
            Some(format!(r#"{members},"timestamp":{now}}}"#))
        }
    }
}

/// The line with other JSON in place of `value`. That is a slice of the line, so its address says where.
fn replace(line: &str, value: Node<'_>, json: &str) -> String {
    let start = value.raw().as_ptr().addr() - line.as_ptr().addr();
    [&line[..start], json, &line[start + value.raw().len()..]].concat()
}

/// Passes an event of a tool call on, under another id if an earlier call had the same one.
fn pass_tool_event(event: &Event<'_>, events: &mut Events) -> Option<()> {
    let may_start = matches!(&*event.kind, "TOOL_CALL_START" | "TOOL_CALL_CHUNK");
    if !may_start && !events.has_renamed_calls() {
        return pass(event, events);
    }
    let [id_json, subagent] = Node::pick_from(event.line, ["toolCallId", SUBAGENT_KEY])?;
    let Some(given) = id_json.string() else {
        return pass(event, events);
    };
    let latest = events.latest_call(&given).map(str::to_owned);
    let id = match (&*event.kind, latest) {
        // A second start in the midst of the arguments is out of place, and starts nothing.
        ("TOOL_CALL_START", Some(id)) if events.is_taking_arguments(&id) => Some(id),
        ("TOOL_CALL_START", _) | ("TOOL_CALL_CHUNK", None) => Some(events.name_call(&given)),
        ("TOOL_CALL_RESULT", _) => events
            .speaking(subagent.string().map(Cow::into_owned), |events| {
                events.call_to_answer(&given).map(str::to_owned)
            }),
        (_, latest) => latest,
    };
    let Some(id) = id.filter(|id| *id != given) else {
        return pass(event, events);
    };
    let line = replace(event.line, id_json, Json::of(&id).as_str());
    pass(&Event::read(&line)?, events)
}
