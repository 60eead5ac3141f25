//! A stand-in for an agent's process, on a virtual clock.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::check;
use crate::output::{Conversation, Events, Format, Reader, Stream, Verdict};

pub struct Agent {
    reader: Reader,
    events: Events,
    now: Instant,
    log: Vec<u8>,
}

impl Agent {
    pub fn new(format: Format) -> Self {
        Self::resuming(format, None)
    }

    pub fn resuming(format: Format, conversation: Option<&str>) -> Self {
        let conversation = conversation.map(|id| Conversation::new(id.to_owned()));
        Self {
            reader: Reader::for_agent(format, conversation),
            events: Events::new("id"),
            now: Instant::now(),
            log: Vec::new(),
        }
    }

    /// Each of these methods returns the events that it caused.
    pub fn writes(&mut self, stream: Stream, bytes: impl AsRef<[u8]>) -> Vec<Value> {
        self.reader
            .push(stream, bytes.as_ref(), self.now, &mut self.events);
        self.take()
    }

    pub fn prints(&mut self, lines: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let text: String = lines.into_iter().map(|line| format!("{line}\n")).collect();
        self.writes(Stream::Stdout, text)
    }

    pub fn waits(&mut self, milliseconds: u64) -> Vec<Value> {
        self.now += Duration::from_millis(milliseconds);
        if self.reader.deadline().is_some_and(|due| due <= self.now) {
            self.reader.pass_overdue(self.now, &mut self.events);
        }
        self.take()
    }

    fn take(&mut self) -> Vec<Value> {
        let lines = self.events.take();
        self.log.extend(&lines);
        let events = serde_json::Deserializer::from_slice(&lines).into_iter();
        events.map(Result::unwrap).collect()
    }

    pub fn is_busy(&self) -> bool {
        self.events.is_busy()
    }

    /// Whether the supervisor would stop it after the grace, and go by what it has reported.
    pub fn is_done(&self) -> bool {
        self.reader.verdict().is_some() && !self.is_busy()
    }

    pub fn excused_exit_code(&self) -> Option<i32> {
        self.reader.verdict()?.excused_exit_code
    }

    pub fn has_lost_conversation(&self) -> bool {
        self.reader.has_lost_conversation()
    }

    /// The whole log, checked to be valid.
    pub fn exits(mut self) -> Vec<Value> {
        self.reader.finish(&mut self.events);
        let unfinished = Verdict::failure("agent_exited", "no final event");
        let verdict = self.reader.verdict().cloned().unwrap_or(unfinished);
        verdict
            .with_usage(self.reader.usage())
            .conclude("t", "r", &mut self.events);
        self.log.extend(self.events.take());
        check::log(&self.log)
    }

    /// The terminal event.
    pub fn ends(self) -> Value {
        self.exits().pop().unwrap()
    }
}

/// The value at a JSON pointer in each event of one type.
pub fn each<'a>(log: &'a [Value], kind: &str, pointer: &str) -> Vec<&'a Value> {
    let events = log.iter().filter(|event| event["type"] == kind);
    events
        .map(|event| event.pointer(pointer).unwrap_or(&Value::Null))
        .collect()
}

pub fn warnings(log: &[Value]) -> Vec<&Value> {
    let events = log
        .iter()
        .filter(|event| event["name"] == "supervisor.warning");
    events.map(|event| &event["value"]["code"]).collect()
}

/// Whether the watchdog would count any of these events as activity.
pub fn is_activity(events: &[Value]) -> bool {
    events.iter().any(|event| {
        !event["name"]
            .as_str()
            .is_some_and(|name| name.starts_with("supervisor."))
    })
}
