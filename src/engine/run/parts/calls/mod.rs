//! A run's bridge calls, from being made to being answered. Each change of a call is written to
//! the log.

mod callers;
mod limits;

use std::{collections::BTreeMap, rc::Rc};

use callers::Callers;

use super::log::RunLog;
use crate::{
    engine::{
        bridge::{CallNumber, Decision, Execution, Executor, Outcome, StoredCall},
        fault::{Fault, Result},
        run::step::{Change, Step, Task},
        store::format::{Closure, OpenCall, StoredProgress},
        text::cut,
    },
    protocol::{
        CallState, ErrorCode, Json, Notice, Timestamp, Tool, explain::UnansweredCall,
        limits::UNANSWERED_CALLS,
    },
};

/// Keeps one run's calls from filling its thread's storage.
const ALL_CALLS_BYTES: usize = 1 << 30;
/// About what a call's row and events take, apart from its arguments and its answer.
const CALL_OVERHEAD_BYTES: usize = 1024;
/// How much of an error goes in a `runwarden.call` event. The call itself keeps all of it.
const LOGGED_ERROR_BYTES: usize = 2048;

#[derive(Clone)]
pub(crate) struct Calls {
    /// The run's nonce, which makes call ids unique.
    nonce: Rc<str>,
    /// Those that have no answer yet, oldest first.
    open: Vec<OpenCall>,
    last: CallNumber,
    /// The size of all of the run's calls and answers.
    bytes: u64,
    last_answer_at: Option<Timestamp>,
    /// Who is waiting for each open call. It is not stored, since a restart cuts every connection.
    callers: BTreeMap<CallNumber, Callers>,
    wakeups: u32,
}

pub(crate) struct NewCall<'a> {
    pub tool: &'a Tool,
    pub executor: Executor,
    pub args: Json,
    /// Its `Idempotency-Key`.
    pub key: Option<&'a str>,
}

impl OpenCall {
    /// Whether it is ready to execute, and waits for one of the object's outgoing requests.
    fn is_queued(&self) -> bool {
        self.state == CallState::Running && self.executions == 0
    }

    /// Whether it waits for approval or for the app's answer.
    fn is_waiting(&self) -> bool {
        self.state != CallState::Running
    }

    fn is_executing(&self) -> bool {
        self.state == CallState::Running && self.executions > 0
    }
}

impl Calls {
    pub fn restore(nonce: &str, progress: &StoredProgress) -> Self {
        Self {
            nonce: nonce.into(),
            open: progress.calls.clone(),
            last: progress.last_call,
            bytes: progress.call_bytes,
            last_answer_at: progress.last_answer_at,
            callers: BTreeMap::new(),
            wakeups: progress.wakeups,
        }
    }

    pub fn save(&self, progress: &mut StoredProgress) {
        progress.calls.clone_from(&self.open);
        progress.last_call = self.last;
        progress.call_bytes = self.bytes;
        progress.last_answer_at = self.last_answer_at;
        progress.wakeups = self.wakeups;
    }

    pub fn id(&self, number: CallNumber) -> String {
        format!("call_{}_{}", self.nonce, number.0)
    }

    /// The call that an id names, if it is one of this run's.
    pub fn parse_id(&self, id: &str) -> Option<CallNumber> {
        let number = CallNumber(id.rsplit('_').next()?.parse().ok()?);
        let was_made = (CallNumber(1)..=self.last).contains(&number);
        (was_made && self.id(number) == id).then_some(number)
    }

    pub fn unanswered(&self) -> usize {
        self.open.len()
    }

    pub fn answered(&self) -> usize {
        (self.last.0 as usize).saturating_sub(self.open.len())
    }

    /// How many wait for approval or for the app's answer.
    pub fn waiting(&self) -> usize {
        self.open.iter().filter(|call| call.is_waiting()).count()
    }

    /// The oldest call that waits, or else the oldest.
    pub fn most_pressing(&self) -> Option<UnansweredCall<'_>> {
        let waiting = self.open.iter().find(|call| call.is_waiting());
        waiting.or(self.open.first()).map(|call| UnansweredCall {
            name: &call.name,
            state: call.state,
            origin: call.executor.origin(),
            since: call.since,
        })
    }

    pub fn executing_http(&self) -> usize {
        self.open
            .iter()
            .filter(|call| call.is_executing() && call.executor == Executor::Http)
            .count()
    }

    /// Since when the oldest call of an HTTP tool has waited to be sent.
    pub fn queued_since(&self) -> Option<Timestamp> {
        self.open
            .iter()
            .find(|call| call.is_queued())
            .map(|call| call.since)
    }

    pub fn last_answer_at(&self) -> Option<Timestamp> {
        self.last_answer_at
    }

    /// The tool of a call that has no answer yet.
    pub fn open_name(&self, number: CallNumber) -> Option<&str> {
        self.find(number).map(|call| &*call.name)
    }

    /// Makes a call, with its caller connected to it.
    pub fn make(
        &mut self,
        new: NewCall<'_>,
        closure: Option<&Closure>,
        log: &mut RunLog,
        step: &mut Step<'_>,
    ) -> Result<CallNumber> {
        let NewCall {
            tool,
            executor,
            args,
            key,
        } = new;
        if let Some(closure) = closure {
            return Err(ErrorCode::Closed.because(closed(closure)));
        }
        if self.open.len() >= UNANSWERED_CALLS {
            let message = format!("the run is at its limit of {UNANSWERED_CALLS} unanswered calls");
            return Err(ErrorCode::TooManyCalls.because(message));
        }
        if self.bytes >= ALL_CALLS_BYTES as u64 {
            return Err(Fault::too_large(
                "the size of all of the run's calls",
                ALL_CALLS_BYTES,
            ));
        }
        self.bytes += (CALL_OVERHEAD_BYTES + args.as_str().len()) as u64;
        let number = CallNumber(self.last.0 + 1);
        self.last = number;
        let state = if tool.approval == Some(true) {
            CallState::Approval
        } else {
            executor.first_state()
        };
        self.open.push(OpenCall {
            number,
            name: tool.name.clone(),
            state,
            since: step.now,
            executor,
            timeout: tool.timeout,
            idempotent: tool.idempotent == Some(true),
            executions: 0,
            parked: false,
        });
        self.callers.insert(number, Callers::Connected(1));
        self.enter_state(number, Some(args.clone()), log, step);
        step.note(Change::CallMade(StoredCall {
            number,
            key: key.map(str::to_owned),
            name: tool.name.clone(),
            args,
            state,
            origin: executor.origin(),
            created_at: step.now,
            outcome: None,
        }));
        Ok(number)
    }

    pub fn decide(
        &mut self,
        number: CallNumber,
        decision: Decision,
        log: &mut RunLog,
        step: &mut Step<'_>,
    ) -> Result<()> {
        let call = self.find(number).map(|call| (call.state, call.executor));
        match (call, decision) {
            (Some((CallState::Approval, Executor::Agent)), Decision::Approve) => {
                self.answer(number, Outcome::Result(Json::of(&true)), log, step);
            }
            (Some((CallState::Approval, executor)), Decision::Approve) => {
                self.move_to(number, executor.first_state(), log, step);
            }
            (Some((CallState::Approval, _)), Decision::Deny(reason)) => {
                let reason = reason
                    .map(|reason| format!(": {reason}"))
                    .unwrap_or_default();
                self.fail(number, format!("the call was denied{reason}"), log, step);
            }
            (
                Some((CallState::Pending, _) | (CallState::Running, Executor::Http)),
                Decision::Answer(outcome),
            ) => {
                self.answer(number, outcome, log, step);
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

    /// Sends the call that [`queued_since`](Self::queued_since) speaks of.
    pub fn begin_queued(&mut self, step: &mut Step<'_>) {
        if let Some(call) = self.open.iter_mut().find(|call| call.is_queued()) {
            execute(call, None, step);
        }
    }

    pub fn finish_execution(
        &mut self,
        number: CallNumber,
        execution: Execution,
        log: &mut RunLog,
        step: &mut Step<'_>,
    ) {
        if !self.find(number).is_some_and(OpenCall::is_executing) {
            return;
        }
        match execution {
            Execution::Answered(outcome) => self.answer(number, outcome, log, step),
            Execution::Deferred => self.move_to(number, CallState::Pending, log, step),
            Execution::Undelivered(why) => {
                self.fail(
                    number,
                    format!("the request to the tool failed: {why}"),
                    log,
                    step,
                );
                step.note(Change::Trouble("tool", why));
            }
        }
    }

    pub fn fail(
        &mut self,
        number: CallNumber,
        error: String,
        log: &mut RunLog,
        step: &mut Step<'_>,
    ) {
        self.answer(number, Outcome::Error(error), log, step);
    }

    /// Fails every call that waits for approval or for the app's answer.
    pub fn fail_waiting(&mut self, error: &str, log: &mut RunLog, step: &mut Step<'_>) {
        for call in self.open.clone().iter().filter(|call| call.is_waiting()) {
            self.fail(call.number, error.to_owned(), log, step);
        }
    }

    /// The first answer wins.
    fn answer(
        &mut self,
        number: CallNumber,
        outcome: Outcome,
        log: &mut RunLog,
        step: &mut Step<'_>,
    ) {
        let Some(position) = self.open.iter().position(|call| call.number == number) else {
            return;
        };
        self.wake_caller(number, step.now);
        let call = self.open.remove(position);
        self.callers.remove(&number);
        self.last_answer_at = Some(step.now);
        self.bytes += outcome.bytes() as u64;
        let error = outcome.error().map(|error| cut(error, LOGGED_ERROR_BYTES));
        let state = if error.is_some() {
            CallState::Failed
        } else {
            CallState::Done
        };
        log.write_notice(
            Notice::Call {
                call_id: self.id(number),
                name: &call.name,
                state,
                origin: call.executor.origin(),
                error,
            },
            step,
        );
        step.note(Change::CallMoved(number, state, Some(outcome)));
    }

    fn move_to(
        &mut self,
        number: CallNumber,
        state: CallState,
        log: &mut RunLog,
        step: &mut Step<'_>,
    ) {
        if let Some(call) = self.open.iter_mut().find(|call| call.number == number) {
            call.state = state;
            call.since = step.now;
            if !call.is_waiting() {
                self.wake_caller(number, step.now);
            }
            self.enter_state(number, None, log, step);
            step.note(Change::CallMoved(number, state, None));
        }
    }

    /// Logs an open call's new state. A Rust tool then executes at once, and an HTTP tool waits
    /// for the thread to send it.
    fn enter_state(
        &mut self,
        number: CallNumber,
        args: Option<Json>,
        log: &mut RunLog,
        step: &mut Step<'_>,
    ) {
        let call_id = self.id(number);
        let Some(call) = self.open.iter_mut().find(|call| call.number == number) else {
            return;
        };
        log.write_notice(
            Notice::Call {
                call_id,
                name: &call.name,
                state: call.state,
                origin: call.executor.origin(),
                error: None,
            },
            step,
        );
        if call.state == CallState::Running && call.executor == Executor::Rust {
            execute(call, args, step);
        }
    }

    fn find(&self, number: CallNumber) -> Option<&OpenCall> {
        self.open.iter().find(|call| call.number == number)
    }
}

fn execute(call: &mut OpenCall, args: Option<Json>, step: &mut Step<'_>) {
    call.executions += 1;
    call.since = step.now;
    step.start(Task::Execute {
        call: call.number,
        executor: call.executor,
        args,
    });
}

fn closed(closure: &Closure) -> String {
    format!("the bridge is closed: {}", closure.reason)
}
