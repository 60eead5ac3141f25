//! Takes each input to the parts that it concerns.
//!
//! The thread calls one `handle…` method and then [`Run::review`]. A refused input can still change
//! the run: a well-formed append from its own agent counts as contact, one that would pass the log's
//! limit fails the run, and a refused call counts as activity.

use super::{Calls, NewCall, Run, RunInput, RunLog, RunnerAnswer, Step};
use crate::{
    engine::{
        bridge::{CallNumber, Decision},
        fault::Result,
    },
    protocol::{ErrorCode, PatchRun, Phase, Timestamp},
};

impl Run {
    pub fn handle(&mut self, input: RunInput<'_>, step: &mut Step<'_>) -> Result<()> {
        match input {
            RunInput::Agent(agent, request) => self.hear_agent(agent, request, step)?,
            RunInput::LinkClosed { pinged_at, is_last } => {
                if let Some(at) = pinged_at {
                    self.handle_ping(at);
                }
                if is_last {
                    self.presence.close_link(step.now);
                }
            }
            RunInput::Patch(patch) => self.patch(&patch, step)?,
            RunInput::Cancel(cancel) => self.cancel(&cancel, step),
            RunInput::BridgeRequest => self.note_bridge_request(step.now),
            RunInput::CallerLeft(number) => self.calls.note_caller_left(number, step.now),
            RunInput::CallCancelled(number) => self.with_calls(step, |calls, log, step| {
                calls.fail(
                    number,
                    "the call was cancelled by its caller".to_owned(),
                    log,
                    step,
                );
            }),
            RunInput::Executed(number, execution) => self.with_calls(step, |calls, log, step| {
                calls.finish_execution(number, execution, log, step);
            }),
            RunInput::Launched { attempt, answer } => self.hear_runner(attempt, answer, step),
            RunInput::Streamed(lines) => self.read_stream(&lines, step),
            RunInput::StreamEnded { lines, broken } => {
                self.read_stream(&lines, step);
                self.end_stream(broken, step);
            }
            RunInput::StreamAborted { attempt, lines } => {
                let why = "the agent was stopped".to_owned();
                // This does nothing if the runner had already answered.
                self.hear_runner(attempt, RunnerAnswer::NoAnswer(why.clone()), step);
                self.read_stream(&lines, step);
                self.end_stream(Some(why), step);
            }
            RunInput::Ruled { due, ruling } => self.hear_ruling(due, ruling, step),
            RunInput::CleanedUp { attempt, result } => {
                self.settling.finish_clean_up(attempt, result, step)
            }
        }
        Ok(())
    }

    /// `call` is an error if the tool is unknown. The request counts as activity all the same.
    pub fn handle_call(
        &mut self,
        call: Result<NewCall<'_>>,
        step: &mut Step<'_>,
    ) -> Result<CallNumber> {
        self.note_bridge_request(step.now);
        self.calls
            .make(call?, self.settling.closure(), &mut self.log, step)
    }

    /// A request has repeated a call's `Idempotency-Key`.
    pub fn handle_rejoin(&mut self, number: CallNumber, step: &mut Step<'_>) {
        self.note_bridge_request(step.now);
        self.calls.note_caller_joined(number);
    }

    pub fn handle_decision(
        &mut self,
        number: CallNumber,
        decision: Decision,
        step: &mut Step<'_>,
    ) -> Result<()> {
        self.with_calls(step, |calls, log, step| {
            calls.decide(number, decision, log, step)
        })
    }

    /// The thread is free, so the run leaves the queue.
    pub fn handle_turn(&mut self, step: &mut Step<'_>) {
        self.lifecycle.leave_queue(step.now);
        if self.spec.launch && step.config.runner.is_some() {
            self.launcher.plan(step.now);
        }
    }

    /// The thread has an outgoing request to spare for the launch.
    pub fn handle_room_to_launch(&mut self, step: &mut Step<'_>) {
        self.launcher.begin(step);
    }

    /// The thread has an outgoing request to spare for an HTTP tool.
    pub fn handle_room_to_call(&mut self, step: &mut Step<'_>) {
        self.calls.begin_queued(step);
    }

    pub fn handle_room_to_clean_up(&mut self, thread_idle: bool, step: &mut Step<'_>) {
        self.settling.begin_clean_up(thread_idle, step);
    }

    /// Does whatever has fallen due. It is harmless when nothing has.
    pub fn handle_alarm(&mut self, step: &mut Step<'_>) {
        // A copy, so that the parts can change while the limits are in use.
        let own_limits = self.limits.clone();
        let limits = own_limits.over(step.config);
        self.with_calls(step, |calls, log, step| calls.expire(limits, log, step));
        self.expire_launch(step);
        self.expire_clocks(limits, step);
        self.expire_collecting(limits, step);
        self.expire_stop_window(step);
        if let Some(lingering) = self.lingering(step.config, step.now) {
            self.settling.expire_linger(lingering, step.now);
        }
        self.settling.expire_clean_up(step);
    }

    /// Accounts for what was in flight when the object's memory was lost.
    pub fn handle_wake(&mut self, step: &mut Step<'_>) {
        // A restart cuts every socket, so an open link shows that the object only hibernated.
        if !self.presence.is_linked() {
            self.presence.note_deafness(step.now);
        }
        let is_bridge_open = self.settling.closure().is_none();
        self.with_calls(step, |calls, log, step| {
            calls.recover(is_bridge_open, log, step)
        });
        self.watcher.recover();
        self.recover_launch(step);
        self.settling.recover(step);
    }

    /// An input to this run could not be stored, and may have been the agent's answer to a warning.
    pub fn handle_storage_failure(&mut self, now: Timestamp) {
        self.presence.note_deafness(now);
    }

    /// Draws the consequences of an input, and works out when the run next needs the alarm.
    pub fn review(&mut self, step: &mut Step<'_>) {
        self.review_budget(step);
        self.review_loop(step);
        if let Some(closure) = self.settling.closure() {
            self.calls.drain(closure, &mut self.log, step);
        }
        if self.presence.is_lost() {
            self.calls.unpark_all(step.now);
        }
        if self.phase() != Phase::Starting {
            self.launcher.abandon();
        }
        self.judge(step);
        // A launch that is under way may yet start the sandbox that has to be cleaned up.
        if self.is_drained() && !self.launcher.is_trying() {
            self.settling.plan_clean_up(step.now);
        }
        self.due = self.earliest_deadline(step.config, step.now);
        // Whatever is asked of a settled run later, it never holds its thread again.
        if self.settled().is_some() {
            self.lifecycle.release();
        }
    }

    fn patch(&mut self, patch: &PatchRun, step: &Step<'_>) -> Result<()> {
        if self.ending().is_some() {
            return Err(ErrorCode::Ended.because("the run has ended, so its limits cannot change"));
        }
        let limits = self.limits.patched(patch)?;
        match patch.extend {
            Some(extension) => self.extend(limits, extension, step)?,
            None => self.limits = limits,
        }
        let noted = self
            .watcher
            .noted()
            .and_then(|clock| self.view(step.config).running(clock));
        if noted.is_none_or(|running| running.deadline > step.now) {
            self.watcher.forget_silence();
        }
        Ok(())
    }

    fn note_bridge_request(&mut self, now: Timestamp) {
        if self.settling.closure().is_none() {
            self.note_contact(now);
            self.note_activity(now);
        }
    }

    /// Changes the calls. An answer to any of them counts as activity.
    pub(super) fn with_calls<T>(
        &mut self,
        step: &mut Step<'_>,
        change: impl FnOnce(&mut Calls, &mut RunLog, &mut Step<'_>) -> T,
    ) -> T {
        let answered = self.calls.answered();
        let result = change(&mut self.calls, &mut self.log, step);
        if self.calls.answered() > answered {
            self.note_activity(step.now);
        }
        result
    }
}
