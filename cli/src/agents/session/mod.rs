//! Runs a driver for one process.

mod lines;
pub(super) mod shrink;
mod sink;

use lines::Splitter;
use runwarden::protocol::Json;
use sink::{Mode, Sink};
use tokio::time::Instant;

use super::{
    conversation::Conversation,
    driver::{Driver, Outputs, Stdin},
    opening::Opening,
    permissions::{Answer, Permissions, PromptChange, PromptId},
    plain::Plain,
    two_way::{Dialogue, Message, TwoWay},
};
use crate::{
    events::{Conclusion, Events},
    process::{Status, Stream},
};

/// Splits a process's output into lines and hands them to its driver. The methods about messages
/// and prompts do nothing unless that is a two-way driver.
pub struct Session {
    /// In the order of [`Stream`].
    splitters: [Splitter; 2],
    sink: Sink,
    /// Why an agent that could otherwise take messages cannot.
    one_way_reason: Option<String>,
}

impl Session {
    /// `resumed` is the conversation that the agent is asked to continue.
    pub fn for_agent(driver: Box<dyn Driver>, resumed: Option<Conversation>) -> Self {
        Self::new(Mode::OneWay(driver), resumed)
    }

    pub fn two_way(
        driver: Box<dyn TwoWay>,
        permissions: Permissions,
        resumed: Option<Conversation>,
    ) -> Self {
        let dialogue = Dialogue::new(driver, permissions);
        Self::new(Mode::TwoWay(Box::new(dialogue)), resumed)
    }

    fn new(mode: Mode, resumed: Option<Conversation>) -> Self {
        let is_structured = mode.driver().is_structured();
        Self {
            splitters: [Splitter::new(is_structured), Splitter::new(false)],
            sink: Sink::new(mode, Outputs::new(resumed)),
            one_way_reason: None,
        }
    }

    /// The reason becomes a warning at the start.
    pub fn with_one_way_reason(mut self, reason: Option<String>) -> Self {
        self.one_way_reason = reason;
        self
    }

    /// For a hook or a command that runs before the agent.
    pub fn for_stage() -> Self {
        let mut session = Self::for_agent(Box::new(Plain), None);
        session.sink.quotes_stdout = true;
        session
    }

    pub fn handle_start(&mut self, opening: &Opening<'_>, now: Instant, events: &mut Events) {
        if let Some(reason) = self.one_way_reason.take() {
            let message = format!("this run cannot take messages, because {reason}");
            events.warn("agent.one_way", &message);
        }
        let driver = self.sink.mode.driver_mut();
        driver.handle_start(opening, events, &mut self.sink.outputs);
        // A plain command's start shows as a step instead.
        if self.is_structured() {
            events.custom("supervisor.starting", opening.agent);
        }
        self.sink.talk(events, |dialogue, _, outputs| {
            dialogue.open(opening, outputs.conversation.is_resumed(), now);
        });
    }

    /// Its receipt is written once the agent has consumed it.
    pub fn handle_message(&mut self, message: Message, now: Instant, events: &mut Events) {
        self.sink.talk(events, |dialogue, events, outputs| {
            dialogue.handle_message(message, now, events, outputs);
        });
    }

    /// `Err` says why nobody could be asked. An answer to a prompt that no longer waits is ignored.
    pub fn handle_answer(
        &mut self,
        id: &PromptId,
        answer: Result<Answer, String>,
        events: &mut Events,
    ) {
        self.sink.talk(events, |dialogue, events, outputs| {
            dialogue.handle_answer(id, answer, events, outputs);
        });
    }

    /// A write to the agent's stdin has failed.
    pub fn handle_stdin_closed(&mut self, now: Instant, events: &mut Events) {
        self.sink
            .talk(events, |dialogue, _, _| dialogue.handle_stdin_closed(now));
    }

    /// No message is on its way. If the agent has nothing left to do, its stdin is closed.
    pub fn finish(&mut self, events: &mut Events) {
        self.sink.talk(events, |dialogue, events, outputs| {
            dialogue.finish(events, outputs);
        });
    }

    /// Whether the agent is between turns, and would take another.
    pub fn is_awaiting_more(&self) -> bool {
        self.dialogue().is_some_and(Dialogue::is_idle)
    }

    pub fn poll_prompt(&mut self) -> Option<PromptChange> {
        self.dialogue_mut()?.poll_prompt()
    }

    /// The messages that have had no receipt, in order, for another process to take.
    pub fn take_undelivered(&mut self) -> Vec<Message> {
        self.dialogue_mut()
            .map_or_else(Vec::new, Dialogue::take_undelivered)
    }

    /// The ids of the messages that have had a receipt, in order.
    pub fn delivered(&self) -> &[String] {
        self.dialogue().map_or(&[], Dialogue::delivered)
    }

    /// Whether the model has said anything or called a tool, which shows that it has the prompt.
    pub fn has_answered(&self) -> bool {
        self.sink.has_answered
    }

    fn dialogue(&self) -> Option<&Dialogue> {
        match &self.sink.mode {
            Mode::OneWay(_) => None,
            Mode::TwoWay(dialogue) => Some(dialogue),
        }
    }

    fn dialogue_mut(&mut self) -> Option<&mut Dialogue> {
        match &mut self.sink.mode {
            Mode::OneWay(_) => None,
            Mode::TwoWay(dialogue) => Some(dialogue),
        }
    }

    pub fn handle_output(
        &mut self,
        stream: Stream,
        bytes: &[u8],
        now: Instant,
        events: &mut Events,
    ) {
        let splitter = &mut self.splitters[stream as usize];
        splitter.push(bytes, now, |line| self.sink.take(stream, line, events));
    }

    /// When [`Self::handle_timeout`] next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        let lines = self.splitters.iter().filter_map(Splitter::deadline);
        lines
            .chain(self.dialogue().and_then(Dialogue::deadline))
            .min()
    }

    /// Passes on the text that has waited too long for its line feed, and acts on an agent that has
    /// not answered in time.
    pub fn handle_timeout(&mut self, now: Instant, events: &mut Events) {
        for stream in Stream::BOTH {
            let splitter = &mut self.splitters[stream as usize];
            splitter.pass_overdue(now, |line| self.sink.take(stream, line, events));
        }
        self.sink.talk(events, |dialogue, events, outputs| {
            dialogue.handle_timeout(now, events, outputs);
        });
    }

    pub fn handle_stop(&mut self, events: &mut Events) {
        let driver = self.sink.mode.driver_mut();
        driver.handle_stop(events, &mut self.sink.outputs);
        self.sink.talk(events, |dialogue, _, _| dialogue.end());
    }

    /// No more output will come, so a last line without a line feed is passed on. So are the tokens
    /// of a request that was cut short.
    pub fn handle_end(&mut self, events: &mut Events) {
        self.sink.talk(events, |dialogue, _, _| dialogue.end());
        for stream in Stream::BOTH {
            self.splitters[stream as usize].finish(|line| self.sink.take(stream, line, events));
        }
        self.sink.outputs.meter.mark_due();
        self.sink.outputs.meter.report(events);
    }

    pub fn poll_stdin(&mut self) -> Option<Stdin> {
        self.sink.outputs.poll_stdin()
    }

    pub fn is_two_way(&self) -> bool {
        self.dialogue().is_some()
    }

    pub fn is_structured(&self) -> bool {
        self.sink.mode.driver().is_structured()
    }

    /// How the agent's latest turn ended. `None` before that, and once another has started.
    pub fn turn_end(&self) -> Option<&Conclusion> {
        self.sink.outputs.turn_end()
    }

    /// Whether a process that ended in this way can have succeeded.
    pub fn is_clean_exit(&self, status: Status) -> bool {
        matches!(status, Status::Code(code) if self.sink.mode.driver().is_clean_exit(code))
    }

    pub fn usage(&self) -> Option<Json> {
        self.sink.outputs.meter.usage()
    }

    pub fn conversation(&self) -> Option<&Conversation> {
        self.sink.outputs.conversation.current()
    }

    /// Whether the agent has said that it cannot find the conversation that it was to resume.
    pub fn has_lost_conversation(&self) -> bool {
        self.sink.outputs.conversation.is_lost()
    }

    /// The end of an agent's stderr, or of all that a stage wrote.
    pub fn tail(&self) -> &str {
        self.sink.tail()
    }
}
