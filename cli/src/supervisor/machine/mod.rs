//! The lifecycle of a run, as a state machine without I/O or a clock.
//!
//! ```text
//! Queued ──► Preparing ──► Working ──► TearingDown ──► Ended
//!    │           │                         ▲
//!    └───────────┴─────────────────────────┘  a halt, or a stage that fails
//! ```
//!
//! To drive it, repeat these steps until [`Output::Finish`]:
//!
//! 1. Call [`Machine::handle`] with an [`Input`], or with [`Input::Timeout`] at [`Machine::poll_timeout`].
//! 2. Call [`Machine::poll_output`] until it has no more, and carry out the outputs in that order.
//!
//! An input that means nothing in the present state is ignored.

mod ending;
mod halt;
mod inbox;
mod io;
mod outbox;
mod plan;
mod preparation;
mod prompts;
mod running;
mod talk;
mod teardown;
#[cfg(test)]
mod tests;
mod work;

use std::ops::ControlFlow::{Break, Continue};

use ending::Cause;
pub use ending::{Ending, Failure};
pub use halt::Halt;
pub use io::{Counts, Heard, Input, Output, PromptNumber, Started};
use outbox::Outbox;
pub use plan::{Action, Background, Foreground, Plan, Port, Stage};
use preparation::{Preparation, Prepared};
use running::Running;
use talk::Talk;
pub use teardown::OVERRUN;
use teardown::{StopCode, Teardown};
use tokio::time::Instant;
use tracing::debug;
use work::{Work, Worked};

use crate::{
    agents::{Conversation, Permissions},
    process::signal_name,
    variables,
};

const NO_MESSAGES: &str = "warning: this coordinator is too old to pass messages to the agent";
const CANNOT_ASK: &str =
    "this coordinator is too old for the permissions `ask`; update it, or use `deny` or `allow`";

pub struct Machine<'a> {
    plan: Plan<'a>,
    state: State,
    talk: Talk,
    outbox: Outbox,
}

enum State {
    /// Another run on the thread has its turn.
    Queued,
    /// The stages before the agent are running.
    Preparing(Preparation),
    /// The agent is running.
    Working(Work),
    /// Every process is being stopped.
    TearingDown(Teardown),
    Ended,
}

impl<'a> Machine<'a> {
    pub fn new(plan: Plan<'a>) -> Self {
        Self {
            outbox: Outbox::new(&plan.id_prefix),
            talk: Talk::new(plan.has_inbox),
            plan,
            state: State::Queued,
        }
    }

    /// When the machine next needs an [`Input::Timeout`].
    pub fn poll_timeout(&self) -> Option<Instant> {
        match &self.state {
            State::Queued | State::Ended => None,
            State::Preparing(preparation) => preparation.poll_timeout(),
            State::Working(work) => [work.poll_timeout(&self.outbox), self.talk.poll_timeout()]
                .into_iter()
                .flatten()
                .min(),
            State::TearingDown(teardown) => teardown.poll_timeout(&self.outbox),
        }
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.outbox.pop()
    }

    pub fn handle(&mut self, now: Instant, input: Input<'_>) {
        let outbox = &mut self.outbox;
        let input = match input {
            // Replies can come in any state. A working agent gets what they bring with any input.
            Input::Heard(heard) if !matches!(self.state, State::Ended) => {
                self.talk.handle(heard, outbox);
                Input::Timeout
            }
            input => input,
        };
        self.state = match (std::mem::replace(&mut self.state, State::Ended), input) {
            (State::Ended, _) => State::Ended,
            (State::TearingDown(mut teardown), input) => {
                match teardown.handle(now, input, outbox) {
                    Continue(()) => State::TearingDown(teardown),
                    Break(()) => self.conclude(teardown),
                }
            }
            (state, Input::Halt(halt)) => self.halt(now, state, halt),
            (State::Queued, Input::LeftQueue) => self.begin(now),
            (State::Queued, _) => State::Queued,
            (State::Preparing(preparation), input) => {
                let next = preparation.handle(now, input, outbox);
                self.follow_preparation(now, next)
            }
            (State::Working(work), input) => {
                match work.handle(now, input, &mut self.talk, outbox) {
                    Worked::Continues(work) => State::Working(work),
                    Worked::LostConversation => {
                        let agent = self.plan.agent.name();
                        self.warn_of_loss(&format!(
                            "{agent} no longer has the thread's conversation"
                        ));
                        self.start_agent(now, None)
                    }
                    Worked::Done(cause, agent) => self.tear_down(now, cause, agent),
                }
            }
        };
    }

    fn begin(&mut self, now: Instant) -> State {
        debug!("the run's turn has come");
        self.outbox
            .begin_log(&self.plan.thread_id, &self.plan.run_id);
        if let Some(warning) = self.plan.bad_variable.take() {
            self.outbox.warn(variables::INVALID, warning);
        }
        if self.plan.agent.is_two_way() && !self.plan.has_inbox {
            if self.plan.wiring.permissions == Permissions::Ask {
                let failure = Failure::of_supervisor("not_supported", CANNOT_ASK);
                return self.tear_down(now, Cause::Failed(failure), None);
            }
            self.outbox.push(Output::Say(NO_MESSAGES.to_owned()));
        }
        if let Some(why) = self.plan.lost_conversation.take() {
            self.warn_of_loss(&why);
            // Otherwise a run that fails before its agent starts would leave it for the next.
            self.outbox.push(Output::ForgetConversation);
        }
        let stages = std::mem::take(&mut self.plan.stages);
        let next = Preparation::start(now, stages, self.plan.teardown_timeout, &mut self.outbox);
        self.follow_preparation(now, next)
    }

    fn follow_preparation(&mut self, now: Instant, next: Prepared) -> State {
        match next {
            Prepared::Continues(preparation) => State::Preparing(preparation),
            Prepared::Ready => self.start_agent(now, self.plan.resume.clone()),
            Prepared::Failed(failure) => self.tear_down(now, Cause::Failed(failure), None),
        }
    }

    fn start_agent(&mut self, now: Instant, resume: Option<Conversation>) -> State {
        match Work::start(now, &self.plan, resume, &mut self.talk, &mut self.outbox) {
            Ok(work) => State::Working(work),
            Err(failure) => self.tear_down(now, Cause::Failed(failure), None),
        }
    }

    fn warn_of_loss(&mut self, why: &str) {
        let message = format!("{why}; a new conversation starts from this run's messages");
        self.outbox.warn("conversation.lost", message);
    }

    /// Something from outside ends the run. A success that the agent has already reported stands.
    fn halt(&mut self, now: Instant, state: State, halt: Halt) -> State {
        let (success, running) = match state {
            State::Preparing(preparation) => (None, preparation.into_running()),
            State::Working(work) => (work.success(&self.outbox), Some(work.into_running())),
            _ => (None, None),
        };
        let mut stop_code = StopCode::default();
        let cause = match halt {
            Halt::Failure(failure) => Cause::Failed(failure),
            Halt::Stop(stop) => {
                stop_code = StopCode::of(now, &stop, &mut self.outbox);
                self.plan.grace = stop.grace.unwrap_or(self.plan.grace);
                self.outbox
                    .push(Output::Say(format!("stopping: {}", stop.reason)));
                success.map_or(Cause::Stopped(stop), Cause::Reported)
            }
            Halt::Signal(number) => {
                let name = signal_name(number);
                let text = format!("stopping: {name}; another cuts the grace short");
                self.outbox.push(Output::Say(text));
                success.map_or(Cause::Signalled(number), Cause::Reported)
            }
        };
        State::TearingDown(self.start_teardown(now, cause, running).with(stop_code))
    }

    fn tear_down(&mut self, now: Instant, cause: Cause, running: Option<Running>) -> State {
        State::TearingDown(self.start_teardown(now, cause, running))
    }

    fn start_teardown(&mut self, now: Instant, cause: Cause, running: Option<Running>) -> Teardown {
        self.talk.withdraw_prompts(&mut self.outbox);
        Teardown::start(now, cause, running, &self.plan, &mut self.outbox)
    }

    /// Writes the terminal event, unless the run never left the queue, and finishes.
    fn conclude(&mut self, teardown: Teardown) -> State {
        let deliver_by = teardown.deliver_by();
        let (ending, usage) = teardown.finish(&mut self.outbox);
        debug!(
            error = ending.conclusion.error().map(|error| &*error.code),
            "the run has ended"
        );
        self.outbox.end_wait();
        if self.outbox.has_begun() {
            let Plan {
                thread_id, run_id, ..
            } = &self.plan;
            self.outbox
                .events()
                .conclude(&ending.conclusion, usage, thread_id, run_id);
        }
        self.outbox.push(Output::Finish { ending, deliver_by });
        State::Ended
    }
}
