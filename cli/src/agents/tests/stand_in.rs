//! A stand-in for an agent's process, on a virtual clock.

use std::time::Duration;

use runwarden::protocol::{Json, RECEIPT_EVENT, Timestamp, USAGE_EVENT};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    agents::{
        Agent, Answer, Conversation, Format, Message, Opening, Permissions, PromptChange, PromptId,
        PromptSource, Session, Stdin, Wiring,
    },
    events::{Conclusion, Events, check},
    process::{Status, Stream},
};

/// The time at which every stand-in starts.
pub const EPOCH: Timestamp = Timestamp(1_800_000_000_000);

pub struct StandIn {
    pub session: Session,
    events: Events,
    now: Instant,
    log: Vec<u8>,
    written: Vec<Value>,
    is_stdin_closed: bool,
}

impl StandIn {
    pub fn new(format: Format) -> Self {
        Self::resuming(format, None)
    }

    pub fn resuming(format: Format, conversation: Option<&str>) -> Self {
        let conversation = conversation.map(|id| Conversation::new(id.to_owned()));
        Self::of(Session::for_agent(format.driver().unwrap(), conversation))
    }

    pub fn of(session: Session) -> Self {
        let mut events = Events::new("id");
        events.set_time(EPOCH);
        Self {
            session,
            events,
            now: Instant::now(),
            log: Vec::new(),
            written: Vec::new(),
            is_stdin_closed: false,
        }
    }

    /// A two-way agent that has been started with the prompt "Go".
    pub fn two_way(agent: &Agent, permissions: Permissions, conversation: Option<&str>) -> Self {
        let wiring = Wiring {
            permissions,
            ..Wiring::example()
        };
        let conversation = conversation.map(|id| Conversation::new(id.to_owned()));
        let (_, session) = agent.prepare(&wiring, conversation).unwrap();
        Self::of(session).started(r#"[{"role":"user","content":"Go"}]"#)
    }

    pub fn started(mut self, messages: &str) -> Self {
        let opening = Opening {
            agent: "agent",
            source: &PromptSource::Messages,
            messages,
        };
        self.session
            .handle_start(&opening, self.now, &mut self.events);
        self
    }

    /// The lines that it has been written since the last call.
    pub fn stdin(&mut self) -> Vec<Value> {
        self.read_stdin();
        std::mem::take(&mut self.written)
    }

    pub fn is_stdin_closed(&mut self) -> bool {
        self.read_stdin();
        self.is_stdin_closed
    }

    fn read_stdin(&mut self) {
        while let Some(action) = self.session.poll_stdin() {
            assert!(!self.is_stdin_closed, "stdin was used after its end");
            match action {
                Stdin::Write(line) => self.written.push(serde_json::from_slice(&line).unwrap()),
                Stdin::Close => self.is_stdin_closed = true,
            }
        }
    }

    pub fn prompts(&mut self) -> Vec<PromptChange> {
        std::iter::from_fn(|| self.session.poll_prompt()).collect()
    }

    /// It is sent a message. `content` is text, or an array of parts.
    pub fn sends(&mut self, id: &str, content: impl Into<Value>, interrupt: bool) -> Vec<Value> {
        let message = Message {
            id: id.to_owned(),
            content: Json::of(&content.into()),
            interrupt,
        };
        self.session
            .handle_message(message, self.now, &mut self.events);
        self.take()
    }

    pub fn answers(&mut self, id: &PromptId, answer: Answer) -> Vec<Value> {
        self.session.handle_answer(id, Ok(answer), &mut self.events);
        self.take()
    }

    pub fn cannot_ask(&mut self, id: &PromptId) {
        let why = "nobody could be asked".to_owned();
        self.session.handle_answer(id, Err(why), &mut self.events);
    }

    pub fn closes_stdin(&mut self) -> Vec<Value> {
        self.session.handle_stdin_closed(self.now, &mut self.events);
        self.take()
    }

    /// No message is on its way to it.
    pub fn finish(&mut self) -> Vec<Value> {
        self.session.finish(&mut self.events);
        self.take()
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
        let time = Duration::from_millis(milliseconds);
        self.now += time;
        self.events.set_time(self.events.time().unwrap() + time);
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

/// The ids of the messages that have a receipt, in order.
pub fn receipts(log: &[Value]) -> Vec<&Value> {
    let events = log.iter().filter(|event| event["name"] == RECEIPT_EVENT);
    events.map(|event| &event["value"]["messageId"]).collect()
}

/// Each report of usage, as its total of tokens, its cost and whether it says `done`.
pub fn reports(log: &[Value]) -> Value {
    let events = log.iter().filter(|event| event["name"] == USAGE_EVENT);
    let summary = |event: &Value| {
        let report = &event["value"];
        let models = report["usage"].as_array().unwrap().iter();
        let tokens: u64 = models
            .map(|usage| usage["totalTokens"].as_u64().unwrap())
            .sum();
        json!([tokens, report["costUsd"], report["done"] == true])
    };
    events.map(summary).collect()
}
