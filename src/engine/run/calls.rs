//! Bridge calls, from being made to being answered.

use super::{CallNumber, Change, Listeners, OpenCall, Run, Step, Task};
use crate::{
    engine::{
        bridge::{Executor, Outcome, StoredCall},
        fault::{Fault, Result},
        json::Object,
        text::cut,
    },
    protocol::{CallState, ErrorCode, Json, Timestamp, Tool, limits},
};

/// Keeps one run's calls from filling its thread's storage.
const ALL_CALLS_BYTES: usize = 1 << 30;
/// About what a call's row and events take, apart from its arguments and its answer.
const CALL_OVERHEAD_BYTES: usize = 1024;
/// The error's part in a `runwarden.call` event. The call itself keeps all of it.
const LOGGED_ERROR_BYTES: usize = 2048;

/// What the app says about a call.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Decision {
    Approve,
    Deny(Option<String>),
    Answer(Outcome),
}

/// What came of executing a call.
pub(crate) enum Execution {
    Answered(Outcome),
    /// An HTTP tool said that the app will answer through the calls route.
    Deferred,
    Undelivered(String),
}

impl Run {
    pub fn call_id(&self, number: CallNumber) -> String {
        format!("call_{}_{}", self.spec.nonce, number.0)
    }

    pub fn parse_call_id(&self, id: &str) -> Option<CallNumber> {
        let number = CallNumber(id.rsplit('_').next()?.parse().ok()?);
        let was_made = (CallNumber(1)..=self.progress.last_call).contains(&number);
        (was_made && self.call_id(number) == id).then_some(number)
    }

    pub fn waiting_calls(&self) -> usize {
        self.progress
            .calls
            .iter()
            .filter(|call| call.state != CallState::Running)
            .count()
    }

    /// Whether a waiting call has nobody connected to it. How long for is kept in memory only.
    pub fn has_unattended_call(&self) -> bool {
        self.memory
            .listeners
            .values()
            .any(|listeners| matches!(listeners, Listeners::NoneSince(_)))
    }

    /// The oldest call of an HTTP tool that the thread has yet to send.
    pub fn queued_call(&self) -> Option<&OpenCall> {
        self.progress.calls.iter().find(|call| call.is_queued())
    }

    pub fn begin_queued_call(&mut self, step: &mut Step<'_>) {
        if let Some(call) = self.queued_call() {
            self.execute(call.number, None, step);
        }
    }

    pub fn executing_http_calls(&self) -> usize {
        let calls = self.progress.calls.iter();
        calls
            .filter(|call| call.is_executing() && call.executor == Executor::Http)
            .count()
    }

    /// Any authenticated request on the bridge.
    pub fn handle_bridge_request(&mut self, step: &mut Step<'_>) {
        if self.state.closure.is_none() {
            self.note_contact(step.now);
            self.note_activity(step.now);
        }
    }

    /// Makes a call, with its caller connected to it.
    pub fn handle_call(
        &mut self,
        (tool, executor): (&Tool, Executor),
        args: Json,
        key: Option<&str>,
        step: &mut Step<'_>,
    ) -> Result<CallNumber> {
        if let Some(closure) = &self.state.closure {
            return Err(ErrorCode::Closed.because(closed(&closure.reason)));
        }
        if self.progress.calls.len() >= limits::UNANSWERED_CALLS {
            let limit = limits::UNANSWERED_CALLS;
            return Err(ErrorCode::TooManyCalls.because(format!(
                "the run is at its limit of {limit} unanswered calls"
            )));
        }
        if self.progress.call_bytes >= ALL_CALLS_BYTES as u64 {
            return Err(Fault::too_large(
                "the size of all of the run's calls",
                ALL_CALLS_BYTES,
            ));
        }
        self.progress.call_bytes += (CALL_OVERHEAD_BYTES + args.as_str().len()) as u64;
        let number = CallNumber(self.progress.last_call.0 + 1);
        let state = if tool.approval == Some(true) {
            CallState::Approval
        } else {
            executor.first_state()
        };
        self.progress.last_call = number;
        self.progress.calls.push(OpenCall {
            number,
            name: tool.name.clone(),
            state,
            since: step.now,
            executor,
            timeout: tool.timeout,
            idempotent: tool.idempotent == Some(true),
            executions: 0,
        });
        self.memory
            .listeners
            .insert(number, Listeners::Connected(1));
        self.announce(number, &tool.name, state, None, step);
        if state == CallState::Running && executor == Executor::Rust {
            self.execute(number, Some(args.clone()), step);
        }
        step.effects.changes.push(Change::CallMade(StoredCall {
            number,
            key: key.map(str::to_owned),
            name: tool.name.clone(),
            args,
            state,
            created_at: step.now,
            outcome: None,
        }));
        Ok(number)
    }

    pub fn handle_listener_joined(&mut self, number: CallNumber) {
        if let Some(listeners) = self.memory.listeners.get_mut(&number) {
            *listeners = Listeners::Connected(match *listeners {
                Listeners::Connected(count) => count + 1,
                Listeners::NoneSince(_) => 1,
            });
        }
    }

    pub fn handle_listener_left(&mut self, number: CallNumber, now: Timestamp) {
        if let Some(listeners) = self.memory.listeners.get_mut(&number) {
            *listeners = match *listeners {
                Listeners::Connected(count) if count > 1 => Listeners::Connected(count - 1),
                _ => Listeners::NoneSince(now),
            };
        }
    }

    pub fn handle_decision(
        &mut self,
        number: CallNumber,
        decision: Decision,
        step: &mut Step<'_>,
    ) -> Result<()> {
        let call = self
            .open_call(number)
            .map(|call| (call.state, call.executor));
        match (call, decision) {
            (Some((CallState::Approval, executor)), Decision::Approve) => {
                self.move_call(number, executor.first_state(), step);
            }
            (Some((CallState::Approval, _)), Decision::Deny(reason)) => {
                let reason = reason
                    .map(|reason| format!(": {reason}"))
                    .unwrap_or_default();
                self.handle_outcome(
                    number,
                    Outcome::Error(format!("the call was denied{reason}")),
                    step,
                );
            }
            (
                Some((CallState::Pending, _) | (CallState::Running, Executor::Http)),
                Decision::Answer(outcome),
            ) => {
                self.handle_outcome(number, outcome, step);
            }
            (call, _) => {
                return Err(ErrorCode::NotWaiting.because(match call {
                    None => "the call already has its answer",
                    Some((CallState::Approval, _)) => {
                        "the call is waiting for `approve`, not for an answer"
                    }
                    Some((CallState::Pending, _)) => {
                        "the call is waiting for an answer, not for `approve`"
                    }
                    Some(_) => "the call is executing",
                }));
            }
        }
        Ok(())
    }

    pub fn handle_executed(
        &mut self,
        number: CallNumber,
        execution: Execution,
        step: &mut Step<'_>,
    ) {
        if self
            .open_call(number)
            .is_none_or(|call| call.state != CallState::Running)
        {
            return;
        }
        match execution {
            Execution::Answered(outcome) => self.handle_outcome(number, outcome, step),
            Execution::Deferred => self.move_call(number, CallState::Pending, step),
            Execution::Undelivered(why) => {
                self.handle_outcome(
                    number,
                    Outcome::Error(format!("the request to the tool failed: {why}")),
                    step,
                );
                step.effects.changes.push(Change::Trouble("tool", why));
            }
        }
    }

    /// Answers a call, unless it has an answer: the first wins.
    pub fn handle_outcome(&mut self, number: CallNumber, outcome: Outcome, step: &mut Step<'_>) {
        let Some(position) = self
            .progress
            .calls
            .iter()
            .position(|call| call.number == number)
        else {
            return;
        };
        let call = self.progress.calls.remove(position);
        self.memory.listeners.remove(&number);
        self.progress.last_answer_at = Some(step.now);
        self.progress.call_bytes += outcome.bytes() as u64;
        self.note_activity(step.now);
        let state = if outcome.error().is_some() {
            CallState::Failed
        } else {
            CallState::Done
        };
        self.announce(number, &call.name, state, outcome.error(), step);
        step.effects
            .changes
            .push(Change::CallMoved(number, state, Some(outcome)));
    }

    fn open_call(&mut self, number: CallNumber) -> Option<&mut OpenCall> {
        self.progress
            .calls
            .iter_mut()
            .find(|call| call.number == number)
    }

    fn move_call(&mut self, number: CallNumber, state: CallState, step: &mut Step<'_>) {
        let Some(call) = self.open_call(number) else {
            return;
        };
        call.state = state;
        call.since = step.now;
        let name = call.name.clone();
        let is_rust = call.executor == Executor::Rust;
        self.announce(number, &name, state, None, step);
        step.effects
            .changes
            .push(Change::CallMoved(number, state, None));
        if state == CallState::Running && is_rust {
            self.execute(number, None, step);
        }
    }

    pub(super) fn execute(&mut self, number: CallNumber, args: Option<Json>, step: &mut Step<'_>) {
        let Some(call) = self.open_call(number) else {
            return;
        };
        call.executions += 1;
        call.since = step.now;
        step.effects.tasks.push(Task::Execute {
            call: number,
            executor: call.executor,
            args,
        });
    }

    fn announce(
        &mut self,
        number: CallNumber,
        name: &str,
        state: CallState,
        error: Option<&str>,
        step: &mut Step<'_>,
    ) {
        let value = Object::new()
            .with("callId", &self.call_id(number))
            .with("name", name)
            .with("state", &state)
            .with_some("error", error.map(|error| cut(error, LOGGED_ERROR_BYTES)));
        self.write_custom("runwarden.call", &value.finish(), step);
    }
}

pub(super) fn closed(reason: &str) -> String {
    format!("the bridge is closed: {reason}")
}
