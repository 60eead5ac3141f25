//! A stand-in for an agent's process, on a virtual clock.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::{
    agents::{Conversation, Format, Session},
    events::{Conclusion, Events, check},
    process::{Status, Stream},
};

pub struct StandIn {
    session: Session,
    events: Events,
    now: Instant,
    log: Vec<u8>,
}

impl StandIn {
    pub fn new(format: Format) -> Self {
        Self::resuming(format, None)
    }

    pub fn resuming(format: Format, conversation: Option<&str>) -> Self {
        let conversation = conversation.map(|id| Conversation::new(id.to_owned()));
        Self {
            session: Session::for_agent(format.driver().unwrap(), conversation),
            events: Events::new("id"),
            now: Instant::now(),
            log: Vec::new(),
        }
    }

    /// Each of these methods returns the events that it caused.
    pub fn writes(&mut self, stream: Stream, bytes: impl AsRef<[u8]>) -> Vec<Value> {
        self.session
            .handle_output(stream, bytes.as_ref(), self.now, &mut self.events);
        self.take()
    }

    pub fn prints(&mut self, lines: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let text: String = lines.into_iter().map(|line| format!("{line}\n")).collect();
        self.writes(Stream::Stdout, text)
    }

    pub fn waits(&mut self, milliseconds: u64) -> Vec<Value> {
        self.now += Duration::from_millis(milliseconds);
        if self.session.deadline().is_some_and(|due| due <= self.now) {
            self.session.handle_timeout(self.now, &mut self.events);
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
        self.session.turn_end().is_some() && !self.is_busy()
    }

    pub fn is_clean_exit(&self, code: i32) -> bool {
        self.session.is_clean_exit(Status::Code(code))
    }

    pub fn has_lost_conversation(&self) -> bool {
        self.session.has_lost_conversation()
    }

    /// The whole log, checked to be valid.
    pub fn exits(mut self) -> Vec<Value> {
        self.session.handle_end(&mut self.events);
        let unfinished = Conclusion::failure("agent_exited", "no final event");
        let conclusion = self.session.turn_end().unwrap_or(&unfinished);
        self.events
            .conclude(conclusion, self.session.usage(), "t", "r");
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
