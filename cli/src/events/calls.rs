//! Tool calls and their results.
//!
//! Some models use one id for several calls, and a client would merge those. So a call has two ids:
//! the one that the agent *gave* it, and the one in the log. They differ only from an id's second
//! use on, when the log's id gets a suffix.

use std::{hash::BuildHasher, time::Duration};

use runwarden::protocol::{
    Timestamp,
    ag_ui::{NAME_BYTES, Span},
};
use serde_json::{Value, json};

use super::{
    Events,
    cut::{clip, fit},
};

/// Once this many ids are remembered, every further call gets a suffix, so memory stays bounded.
const MOST_REMEMBERED: usize = 200_000;
const SUFFIX_MARK: char = '~';

/// How a tool call went.
#[derive(Clone, Copy, PartialEq)]
pub enum ToolStatus {
    Succeeded,
    Failed,
    /// A command failed with this exit code.
    Exited(i64),
}

impl ToolStatus {
    /// `exit_code` is the JSON of a command's exit code, or `null`.
    pub fn of(has_failed: bool, exit_code: &str) -> Self {
        match exit_code.parse() {
            Ok(code) if code != 0 => Self::Exited(code),
            _ if has_failed => Self::Failed,
            _ => Self::Succeeded,
        }
    }

    /// AG-UI's result event has no key for a failure, but clients keep its `metadata`.
    fn metadata(self) -> Option<Value> {
        match self {
            Self::Succeeded => None,
            Self::Failed => Some(json!({"isError": true})),
            Self::Exited(code) => Some(json!({"isError": true, "exitCode": code})),
        }
    }
}

impl Events {
    /// The id in the log for a new call.
    pub fn name_call(&mut self, given: &str) -> String {
        let used = &mut self.used_call_ids;
        if used.len() < MOST_REMEMBERED && used.insert(used.hasher().hash_one(given)) {
            return given.to_owned();
        }
        self.has_renamed_calls = true;
        format!("{given}{SUFFIX_MARK}{}", self.new_id())
    }

    /// Whether any call's id in the log differs from the one that it was given.
    pub fn has_renamed_calls(&self) -> bool {
        self.has_renamed_calls
    }

    /// The calls with this given id that have no result yet, oldest first, each with its subagent.
    fn waiting_calls(&self, given: &str) -> impl DoubleEndedIterator<Item = (&str, Option<&str>)> {
        let is_suffix = |rest: &str| {
            let suffix = rest.strip_prefix(SUFFIX_MARK);
            suffix.is_some_and(|suffix| suffix.starts_with(self.writer.prefix()))
        };
        self.writer
            .open_spans()
            .filter_map(move |(span, id, owner)| {
                let rest = id.strip_prefix(given).filter(|_| span == Span::Tool)?;
                (rest.is_empty() || is_suffix(rest)).then_some((id, owner))
            })
    }

    /// The log's id of the latest call with this given id, if that has no result yet.
    pub fn latest_call(&self, given: &str) -> Option<&str> {
        self.waiting_calls(given).next_back().map(|(id, _)| id)
    }

    /// The log's id of the call that a result is for: the speaker's oldest, or else anyone's.
    pub fn call_to_answer(&self, given: &str) -> Option<&str> {
        let mut calls = self.waiting_calls(given);
        let own = calls.find(|(_, owner)| *owner == self.speaker.as_deref());
        let (id, _) = own.or_else(|| self.waiting_calls(given).next())?;
        Some(id)
    }

    pub fn is_taking_arguments(&self, id: &str) -> bool {
        self.writer.is_open(Span::Args, id, None)
    }

    /// Opens a call whose arguments are still to come, and returns its id in the log.
    pub fn start_call(&mut self, given: &str, tool: &str) -> String {
        let id = self.name_call(given);
        self.start(Span::Args, &id, ("toolCallName", &clip(tool, NAME_BYTES)));
        id
    }

    /// Writes a call with all its arguments. If they are unknown, `args` is empty.
    pub fn tool_call(&mut self, given: &str, tool: &str, args: &str) {
        let id = self.start_call(given, tool);
        self.add(Span::Args, &id, args);
        self.end(Span::Args, &id);
    }

    /// Writes a call that the agent reports only at its end, with the time at which it began.
    pub fn past_call(&mut self, given: &str, tool: &str, args: &str, duration: Duration) {
        let end = self.time;
        let milliseconds = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        self.time = end.map(|end| Timestamp(end.0.saturating_sub(milliseconds)));
        self.tool_call(given, tool, args);
        self.time = end;
    }

    /// Writes what the agent shows in place of a call's arguments. Different calls can have the same
    /// summary, so its mark tells the coordinator not to take them for a loop.
    pub fn summarise_args(&mut self, id: &str, summary: &str) {
        let fields = vec![
            ("toolCallId", id.into()),
            ("delta", fit(summary).into()),
            ("metadata", json!({"isSummary": true})),
        ];
        self.timed("TOOL_CALL_ARGS", fields);
        self.end(Span::Args, id);
    }

    pub fn tool_result(&mut self, given: &str, content: &str, status: ToolStatus) {
        let id = self.call_to_answer(given).unwrap_or(given).to_owned();
        self.end(Span::Args, &id);
        self.end(Span::Tool, &id);
        let mut fields = vec![
            ("messageId", Value::from(self.new_id())),
            ("toolCallId", id.into()),
            ("role", "tool".into()),
            ("content", fit(content).into()),
        ];
        fields.extend(status.metadata().map(|metadata| ("metadata", metadata)));
        self.timed("TOOL_CALL_RESULT", fields);
    }

    /// Fails the calls that will never get a result from the agent. `is_over` chooses them by their
    /// subagent. Left open, they would keep the watchdog on its long `tool` limit.
    pub fn abandon_calls(&mut self, is_over: impl Fn(Option<&str>) -> bool) {
        let spans = self.writer.open_spans();
        let calls: Vec<_> = spans
            .filter(|(span, _, owner)| *span == Span::Tool && is_over(*owner))
            .map(|(_, id, owner)| (id.to_owned(), owner.map(str::to_owned)))
            .collect();
        for (id, owner) in calls {
            let content = "The agent reported no result for this call.";
            self.speaking(owner, |events| {
                events.tool_result(&id, content, ToolStatus::Failed);
            });
        }
    }
}
