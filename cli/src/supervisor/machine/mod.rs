//! The lifecycle of a run, as a state machine without I/O or a clock.
//!
//! ```text
//! Queued ─► Restoring ─► Preparing ─► Baseline ─► Working ─► TearingDown ─► Collecting ─► Ended
//!    │          │            │           │                        ▲
//!    └──────────┴────────────┴───────────┴────────────────────────┘  a halt, or a stage that fails
//! ```
//!
//! Only a run with a diff takes a baseline, and only one with something to hand in collects.
//!
//! To drive it, repeat these steps until [`Output::Finish`]:
//!
//! 1. Call [`Machine::handle`] with an [`Input`], or with [`Input::Timeout`] at [`Machine::poll_timeout`].
//! 2. Call [`Machine::poll_output`] until it has no more, and carry out the outputs in that order.
//!
//! An input that means nothing in the present state is ignored.

mod collection;
mod ending;
mod halt;
mod inbox;
mod io;
mod outbox;
mod plan;
mod preparation;
mod prompts;
mod restoring;
mod running;
mod schedule;
mod support;
mod talk;
mod teardown;
#[cfg(test)]
mod tests;
mod work;

use std::ops::ControlFlow::{Break, Continue};

use collection::{Collection, Haste, Remains};
use ending::Cause;
pub use ending::{Ending, Failure};
pub use halt::Halt;
pub use io::{Counts, Heard, Input, Output, PromptNumber, RecordedEnd, Started};
use outbox::Outbox;
pub use plan::{Action, Background, Foreground, Handover, Plan, Port, Stage, Storage};
use preparation::{Preparation, Prepared};
use running::Running;
use schedule::Schedule;
use talk::Talk;
pub use teardown::OVERRUN;
use teardown::{StopCode, Teardown};
use tokio::time::Instant;
use tracing::debug;
use work::{Work, Worked};

use crate::{agents::Conversation, checkpoint::Opened, process::signal_name, variables};

const BASELINE_STEP: &str = "noting the folder's state for the diff";

pub struct Machine<'a> {
    plan: Plan<'a>,
    state: State,
    talk: Talk,
    schedule: Schedule,
    outbox: Outbox,
    haste: Haste,
}

enum State {
    /// Another run on the thread has its turn.
    Queued,
    /// The thread's checkpoint is being restored, if the folder needs that.
    Restoring,
    /// The stages before the agent are running.
    Preparing(Preparation),
    /// The folder is being noted as it is before the agent, for the diff.
    Baseline,
    /// The agent is running.
    Working(Work),
    /// Every process is being stopped.
    TearingDown(Teardown),
    /// The terminal event is written, and the work is being handed in.
    Collecting(Collection),
    Ended,
}

impl<'a> Machine<'a> {
    pub fn new(plan: Plan<'a>) -> Self {
        Self {
            outbox: Outbox::new(&plan.id_prefix),
            talk: Talk::new(plan.has_inbox),
            plan,
            state: State::Queued,
            schedule: Schedule::default(),
            haste: Haste::default(),
        }
    }

    /// When the machine next needs an [`Input::Timeout`].
    pub fn poll_timeout(&self) -> Option<Instant> {
        match &self.state {
            State::Queued | State::Restoring | State::Baseline | State::Ended => None,
            State::Preparing(preparation) => preparation.poll_timeout(),
            State::Working(work) => [
                work.poll_timeout(&self.outbox),
                self.talk.poll_timeout(),
                self.schedule.poll_timeout(),
            ]
            .into_iter()
            .flatten()
            .min(),
            State::TearingDown(teardown) => teardown.poll_timeout(&self.outbox),
            State::Collecting(collection) => collection.poll_timeout(),
        }
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.outbox.pop()
    }

    pub fn handle(&mut self, now: Instant, input: Input<'_>) {
        let outbox = &mut self.outbox;
        let (instant, timestamp) = self.plan.epoch;
        outbox.events().set_time(timestamp + (now - instant));
        match input {
            Input::Dismissed => self.haste.is_dismissed = true,
            Input::Halt(Halt::Signal(_)) => self.haste.has_had_signal = true,
            Input::CheckpointSaved => self.schedule.handle_saved(now),
            _ => {}
        }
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
                    Break(()) => self.conclude(now, teardown),
                }
            }
            (State::Collecting(mut collection), input) => {
                match collection.handle(now, input, outbox) {
                    Continue(()) => State::Collecting(collection),
                    Break(()) => {
                        let deliver_by = Some(now + self.plan.teardown_timeout);
                        let ending = collection.into_ending();
                        outbox.push(Output::Finish { ending, deliver_by });
                        State::Ended
                    }
                }
            }
            (state, Input::Halt(halt)) => self.halt(now, state, halt),
            (State::Queued, Input::LeftQueue) => self.begin(now),
            (State::Restoring, Input::FolderOpened(opened)) => self.prepare(now, *opened),
            (State::Baseline, Input::BaselineTaken) => {
                outbox.events().end_step(BASELINE_STEP);
                self.start_agent(now, self.plan.resume.clone())
            }
            (state @ (State::Queued | State::Restoring | State::Baseline), _) => state,
            (State::Preparing(preparation), input) => {
                let next = preparation.handle(now, input, outbox);
                self.follow_preparation(now, next)
            }
            (State::Working(work), input) => {
                self.schedule.save_if_due(now, outbox);
                match work.handle(now, input, &mut self.talk, outbox) {
                    Worked::Continues(work) => State::Working(work),
                    Worked::LostConversation => {
                        let agent = self.plan.agent.name();
                        let why = format!("{agent} no longer has the thread's conversation");
                        restoring::warn_of_loss(&why, outbox);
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
        if let Err(failure) = support::adapt(&mut self.plan, &mut self.outbox) {
            return self.tear_down(now, Cause::Failed(failure), None);
        }
        restoring::start(&self.plan, &mut self.outbox);
        State::Restoring
    }

    /// The folder is ready for the first stage.
    fn prepare(&mut self, now: Instant, opened: Opened) -> State {
        restoring::finish(opened, &mut self.plan, &mut self.outbox);
        let stages = std::mem::take(&mut self.plan.stages);
        let next = Preparation::start(now, stages, self.plan.teardown_timeout, &mut self.outbox);
        self.follow_preparation(now, next)
    }

    fn follow_preparation(&mut self, now: Instant, next: Prepared) -> State {
        match next {
            Prepared::Continues(preparation) => State::Preparing(preparation),
            Prepared::Ready if self.plan.handover.diff => {
                self.outbox.events().start_step(BASELINE_STEP);
                self.outbox.push(Output::TakeBaseline);
                State::Baseline
            }
            Prepared::Ready => self.start_agent(now, self.plan.resume.clone()),
            Prepared::Failed(failure) => self.tear_down(now, Cause::Failed(failure), None),
        }
    }

    fn start_agent(&mut self, now: Instant, resume: Option<Conversation>) -> State {
        match Work::start(now, &self.plan, resume, &mut self.talk, &mut self.outbox) {
            Ok(work) => {
                self.schedule.start(now, self.plan.handover.checkpoint);
                State::Working(work)
            }
            Err(failure) => self.tear_down(now, Cause::Failed(failure), None),
        }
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

    /// Writes the terminal event, unless the run never left the queue.
    fn conclude(&mut self, now: Instant, teardown: Teardown) -> State {
        let collects = teardown.keeps_relay();
        let has_agent_started = teardown.has_agent();
        let ended_at = teardown.ended_at().unwrap_or(now);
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
        if !collects {
            self.outbox.push(Output::Finish { ending, deliver_by });
            return State::Ended;
        }
        let remains = Remains {
            ending,
            has_agent_started,
            is_saving: self.schedule.is_saving(),
            ended_at,
            haste: self.haste,
        };
        State::Collecting(Collection::start(
            now,
            remains,
            &self.plan,
            &mut self.outbox,
        ))
    }
}
