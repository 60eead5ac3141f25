//! What ends a call that gets no answer: its limits, a closing bridge, or a restart.

use std::time::Duration;

use super::{Listeners, OpenCall, Run, Step, agent::RECONNECT, calls::closed, earliest};
use crate::{
    engine::{bridge::Outcome, config::Config},
    protocol::{CallState, Limit, Timeout, Timestamp},
};

/// What a closing bridge gives calls that are executing.
const DRAIN: Duration = Duration::from_secs(2);
/// Bounds the restarts that an idempotent tool can cause by panicking.
const MOST_EXECUTIONS: u8 = 10;

impl Run {
    pub(super) fn calls_deadline(&self, config: &Config) -> Option<Timestamp> {
        let expiries = self
            .progress
            .calls
            .iter()
            .map(|call| self.expiry(call, config).map(|(at, _)| at));
        let drained = self
            .state
            .closure
            .as_ref()
            .filter(|_| !self.is_closed())
            .map(|closure| closure.at + DRAIN);
        earliest(expiries.chain([drained]))
    }

    pub(super) fn expire_calls(&mut self, step: &mut Step<'_>) {
        for call in self.progress.calls.clone() {
            if let Some((at, expiry)) = self.expiry(&call, step.config)
                && at <= step.now
            {
                self.handle_outcome(call.number, Outcome::Error(expiry.message()), step);
            }
        }
    }

    /// Fails the calls of a closed bridge, once those that are executing have had their time.
    pub(super) fn drain_calls(&mut self, step: &mut Step<'_>) {
        let Some(closure) = self.state.closure.clone() else {
            return;
        };
        for call in self.progress.calls.clone() {
            if !call.is_executing() || closure.at + DRAIN <= step.now {
                self.handle_outcome(call.number, Outcome::Error(closed(&closure.reason)), step);
            }
        }
    }

    pub(super) fn recover_calls(&mut self, step: &mut Step<'_>) {
        for call in self.progress.calls.clone() {
            self.memory
                .listeners
                .insert(call.number, Listeners::NoneSince(step.now + RECONNECT));
            if !call.is_executing() {
                continue;
            }
            if call.idempotent && call.executions < MOST_EXECUTIONS && self.state.closure.is_none()
            {
                self.execute(call.number, None, step);
            } else {
                let why = "the coordinator restarted while the tool was executing, so its outcome is unknown";
                self.handle_outcome(call.number, Outcome::Error(why.to_owned()), step);
            }
        }
    }

    fn expiry(&self, call: &OpenCall, config: &Config) -> Option<(Timestamp, Expiry)> {
        if call.is_queued() {
            return None;
        }
        let limit = |timeout| self.limit(config, timeout);
        let (own_limit, expiry): (_, fn(Limit) -> Expiry) = match call.state {
            CallState::Running => (
                call.timeout.unwrap_or(limit(Timeout::HostTool)),
                Expiry::Executing,
            ),
            CallState::Pending => (
                call.timeout.unwrap_or(limit(Timeout::Answer)),
                Expiry::Unanswered,
            ),
            _ => (limit(Timeout::Answer), Expiry::Unapproved),
        };
        let timed_out = own_limit
            .deadline(call.since)
            .map(|at| (at, expiry(own_limit)));
        let abandoned = match self.memory.listeners.get(&call.number) {
            Some(Listeners::NoneSince(since)) if call.state != CallState::Running => {
                let stall = limit(Timeout::Stall);
                stall
                    .deadline(*since)
                    .map(|at| (at, Expiry::Abandoned(stall)))
            }
            _ => None,
        };
        timed_out
            .into_iter()
            .chain(abandoned)
            .min_by_key(|(at, _)| *at)
    }
}

/// Which limit ends a call.
enum Expiry {
    Executing(Limit),
    Unanswered(Limit),
    Unapproved(Limit),
    Abandoned(Limit),
}

impl Expiry {
    fn message(&self) -> String {
        match self {
            Self::Executing(limit) => {
                format!("the tool timed out after {limit}; it may still have had an effect")
            }
            Self::Unanswered(limit) => {
                format!("the call timed out: the app gave no answer within {limit}")
            }
            Self::Unapproved(limit) => {
                format!("the call timed out: nobody approved it within {limit}")
            }
            Self::Abandoned(limit) => {
                format!("the call was cancelled: nobody was connected to it for {limit}")
            }
        }
    }
}
