//! Decides what a two-way driver says, and when.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    content::Content,
    interface::TwoWay,
    prompts::Prompts,
    queue::{Message, Queue},
};
use crate::{
    agents::{
        driver::{Driver, Outputs, PROTOCOL, Report},
        opening::{Opening, PromptSource},
        permissions::{Answer, Permissions, PromptChange, PromptId},
        prompt,
    },
    events::{Conclusion, Events},
};

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(60);
const INTERRUPT_LIMIT: Duration = Duration::from_secs(30);
/// An agent that has closed its stdin is usually exiting, and its exit gives the better reason.
const DEAF_LIMIT: Duration = Duration::from_secs(5);

pub struct Dialogue {
    driver: Box<dyn TwoWay>,
    state: State,
    /// When the present state has lasted too long. `None` once that has been reported.
    limit: Option<Instant>,
    /// Whether the driver has understood any line.
    has_heard: bool,
    queue: Queue,
    prompts: Prompts,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Handshake,
    Idle,
    InTurn,
    /// The turn has been told to stop. Messages wait for the next one.
    Interrupting,
    /// The agent has closed its stdin.
    Deaf,
    /// Nothing more will be written.
    Over,
}

impl Dialogue {
    pub fn new(driver: Box<dyn TwoWay>, permissions: Permissions) -> Self {
        Self {
            driver,
            state: State::Handshake,
            limit: None,
            has_heard: false,
            queue: Queue::default(),
            prompts: Prompts::new(permissions),
        }
    }

    pub fn driver(&self) -> &dyn Driver {
        &*self.driver
    }

    pub fn driver_mut(&mut self) -> &mut dyn Driver {
        &mut *self.driver
    }

    /// Queues the prompt, which is written once the agent is ready.
    pub fn open(&mut self, opening: &Opening<'_>, is_resumed: bool, now: Instant) {
        self.limit = Some(now + HANDSHAKE_LIMIT);
        self.queue.push_front(match opening.source {
            PromptSource::Prompt(text) => Content::of(text, Vec::new()),
            _ => {
                let prompt = prompt::from_messages(opening.messages, is_resumed);
                Content::of(&prompt.text, prompt.attachments)
            }
        });
    }

    pub fn note_line(&mut self, is_understood: bool) {
        self.has_heard |= is_understood;
    }

    pub fn handle_message(
        &mut self,
        message: Message,
        now: Instant,
        events: &mut Events,
        outputs: &mut Outputs,
    ) {
        let interrupts = message.interrupt;
        self.queue.push(message);
        if interrupts && self.state == State::Idle {
            self.driver.stop_background(events, outputs);
        } else if interrupts && self.is_turn_running() {
            self.state = State::Interrupting;
            self.limit = Some(now + INTERRUPT_LIMIT);
            self.driver.interrupt(events, outputs);
            for id in self.prompts.withdraw_all() {
                self.driver.answer(&id, Answer::Cancel, events, outputs);
            }
        }
    }

    pub fn handle_answer(
        &mut self,
        id: &PromptId,
        answer: Result<Answer, String>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) {
        let was_asked = answer.is_ok();
        let answer = answer.unwrap_or_else(Answer::Deny);
        if self.prompts.settle(id, &answer, was_asked) {
            self.driver.answer(id, answer, events, outputs);
        }
    }

    pub fn handle_stdin_closed(&mut self, now: Instant) {
        if !matches!(self.state, State::Deaf | State::Over) {
            self.state = State::Deaf;
            self.limit = Some(now + DEAF_LIMIT);
            self.prompts.withdraw_all();
        }
    }

    /// The run is ending, or the agent has gone. Receipts are still written.
    pub fn end(&mut self) {
        self.enter(State::Over);
        self.prompts.withdraw_all();
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.limit
    }

    pub fn handle_timeout(&mut self, now: Instant, events: &mut Events, outputs: &mut Outputs) {
        if self.limit.take_if(|limit| *limit <= now).is_none() {
            return;
        }
        match self.state {
            // It speaks the protocol, and may be waiting for a tool server. The watchdog judges that.
            State::Handshake if self.has_heard => {
                let message = format!("the agent is still not ready after {HANDSHAKE_LIMIT:?}");
                events.warn(PROTOCOL, &message);
            }
            State::Handshake => outputs.give_up(failure(&format!(
                "the agent did not answer its handshake within {HANDSHAKE_LIMIT:?}"
            ))),
            State::Interrupting => {
                let message = format!(
                    "the agent has not obeyed an interrupt within {INTERRUPT_LIMIT:?}; \
                     it gets the message at its next pause"
                );
                events.warn(PROTOCOL, &message);
            }
            State::Deaf if outputs.turn_end().is_none() => {
                outputs.give_up(failure("the agent closed its stdin before it had finished"));
            }
            _ => {}
        }
    }

    pub fn is_idle(&self) -> bool {
        self.state == State::Idle
    }

    /// No message is on its way, so an agent that has nothing left to do is told to exit.
    pub fn finish(&mut self, events: &Events, outputs: &mut Outputs) {
        if !self.is_idle() {
            return;
        }
        if outputs.turn_end().is_none() {
            outputs.give_up(failure("the run has no prompt or message for the agent"));
        } else if !events.is_busy() && !self.driver.may_go_on() {
            self.close(outputs);
        }
    }

    pub fn poll_prompt(&mut self) -> Option<PromptChange> {
        self.prompts.poll()
    }

    pub fn delivered(&self) -> &[String] {
        self.queue.delivered()
    }

    pub fn take_undelivered(&mut self) -> Vec<Message> {
        self.queue.take_undelivered()
    }

    /// Acts on what the driver has reported, and writes what can be written. It follows every input.
    pub fn advance(&mut self, events: &mut Events, outputs: &mut Outputs) {
        loop {
            while let Some(report) = outputs.poll_report() {
                self.take_report(report, events, outputs);
            }
            let starts_turn = self.is_idle();
            let can_write = starts_turn || (self.is_turn_running() && self.driver.can_steer());
            if !can_write || !self.queue.has_waiting() {
                return;
            }
            let input = self.queue.take_input(&*self.driver, starts_turn, events);
            if starts_turn {
                self.enter(State::InTurn);
                outputs.set_turn_end(None);
                self.driver.start_turn(&input, events, outputs);
            } else {
                self.driver.steer(&input, events, outputs);
            }
        }
    }

    fn take_report(&mut self, report: Report, events: &mut Events, outputs: &mut Outputs) {
        match report {
            Report::Ready if self.state == State::Handshake => self.enter(State::Idle),
            Report::TurnStarted if self.is_idle() => self.enter(State::InTurn),
            Report::Ready | Report::TurnStarted => {}
            Report::Consumed(input_id) => self.queue.consume(&input_id, events),
            Report::Rejected(input_id) => self.queue.reject(&input_id, events),
            Report::TurnEnded { is_success } => self.turn_ended(is_success, events, outputs),
            Report::TurnRefused => {
                let (failure, explanation) = self.prompts.after_refused_turn();
                outputs.set_turn_end(Some(failure));
                self.turn_ended(true, events, outputs);
                if let Some(text) = explanation {
                    self.queue.push_front(Content::of(&text, Vec::new()));
                }
            }
            Report::Asked(id, prompt) => {
                let answer = if self.is_stopping_turn() || !self.is_listening() {
                    Some(Answer::Cancel)
                } else {
                    self.prompts.decide(&id, prompt, events)
                };
                if let Some(answer) = answer {
                    self.driver.answer(&id, answer, events, outputs);
                }
            }
            Report::Withdrawn(id) => self.prompts.withdraw(&id),
            Report::GaveUp => {
                self.close(outputs);
                // With nothing open, the agent is stopped after the grace if it does not exit.
                events.abandon_calls(|_| true);
                events.end_all();
            }
        }
    }

    /// `has_answered` means that the model has seen the input that started the turn.
    fn turn_ended(&mut self, has_answered: bool, events: &mut Events, outputs: &mut Outputs) {
        let start = self.queue.unread_start();
        let start = start.filter(|id| !self.driver.holds(id));
        let was_interrupted = self.state == State::Interrupting;
        match start {
            Some(id) if has_answered => self.queue.consume(&id, events),
            // Writing it again would fail again, and no later message may overtake it.
            Some(_) if !was_interrupted => return self.close(outputs),
            _ => {}
        }
        if self.state == State::Handshake || !self.is_listening() || outputs.conversation.is_lost()
        {
            return self.close(outputs);
        }
        self.queue.take_back_dropped(&*self.driver);
        if self.queue.has_unread() {
            self.enter(State::InTurn);
            outputs.set_turn_end(None);
        } else {
            self.enter(State::Idle);
        }
    }

    fn is_stopping_turn(&self) -> bool {
        self.state == State::Interrupting && self.limit.is_some()
    }

    /// Whether a turn is open that is not about to stop.
    fn is_turn_running(&self) -> bool {
        matches!(self.state, State::InTurn | State::Interrupting) && !self.is_stopping_turn()
    }

    fn is_listening(&self) -> bool {
        !matches!(self.state, State::Deaf | State::Over)
    }

    fn enter(&mut self, state: State) {
        self.state = state;
        self.limit = None;
    }

    fn close(&mut self, outputs: &mut Outputs) {
        self.end();
        outputs.close_stdin();
    }
}

fn failure(message: &str) -> Conclusion {
    Conclusion::failure("agent_error", message)
}
