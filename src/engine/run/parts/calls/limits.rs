//! What ends a call that gets no answer: its limits, a closing bridge, or a restart.

use std::time::Duration;

use super::{Calls, callers::Callers, closed, execute};
use crate::{
    engine::{
        alarm::earliest,
        bridge::CallNumber,
        config::Limits,
        run::{
            parts::{listening::RECONNECT, log::RunLog},
            step::Step,
        },
        store::format::{Closure, OpenCall},
    },
    protocol::{CallState, Limit, Timeout, TimeoutChanges, Timestamp},
};

/// What a closing bridge gives calls that are executing.
const DRAIN: Duration = Duration::from_secs(2);
/// Bounds the restarts that an idempotent tool can cause by panicking.
const MOST_EXECUTIONS: u8 = 10;

impl Calls {
    pub fn deadline(&self, limits: Limits<'_>, closure: Option<&Closure>) -> Option<Timestamp> {
        let expiries = self
            .open
            .iter()
            .map(|call| self.expiry(call, limits).map(|(at, _)| at));
        let drained = closure
            .filter(|_| !self.open.is_empty())
            .map(|closure| closure.at + DRAIN);
        earliest(expiries.chain([drained]))
    }

    /// When an unanswered call will fail for that.
    pub fn deadline_of(&self, number: CallNumber, limits: Limits<'_>) -> Option<Timestamp> {
        self.expiry(self.find(number)?, limits).map(|(at, _)| at)
    }

    /// When the first of the waiting calls will fail.
    pub fn answer_due(&self, limits: Limits<'_>) -> Option<Timestamp> {
        let waiting = self.open.iter().filter(|call| call.is_waiting());
        earliest(waiting.map(|call| self.expiry(call, limits).map(|(at, _)| at)))
    }

    /// A tool's own `timeout` replaces the run's limit, so it has to rise when that is extended.
    pub fn extend_own_limits(&mut self, raised: &TimeoutChanges, by: Limit) {
        for call in &mut self.open {
            let replaced = match call.state {
                CallState::Running => Timeout::HostTool,
                CallState::Pending => Timeout::Answer,
                _ => continue,
            };
            if raised.contains_key(&replaced) {
                call.timeout = call.timeout.map(|own| own.plus(by));
            }
        }
    }

    pub fn expire(&mut self, limits: Limits<'_>, log: &mut RunLog, step: &mut Step<'_>) {
        for call in self.open.clone() {
            if let Some((at, expiry)) = self.expiry(&call, limits)
                && at <= step.now
            {
                self.fail(call.number, expiry.message(), log, step);
            }
        }
    }

    /// Fails the calls of a closed bridge, once those that are executing have had their time.
    pub fn drain(&mut self, closure: &Closure, log: &mut RunLog, step: &mut Step<'_>) {
        for call in self.open.clone() {
            if !call.is_executing() || closure.at + DRAIN <= step.now {
                self.fail(call.number, closed(closure), log, step);
            }
        }
    }

    /// A restart has cut off every caller and every execution.
    pub fn recover(&mut self, is_bridge_open: bool, log: &mut RunLog, step: &mut Step<'_>) {
        let mut lost = Vec::new();
        for call in &mut self.open {
            self.callers
                .insert(call.number, Callers::NoneSince(step.now + RECONNECT));
            if !call.is_executing() {
                continue;
            }
            if call.idempotent && call.executions < MOST_EXECUTIONS && is_bridge_open {
                execute(call, None, step);
            } else {
                lost.push(call.number);
            }
        }
        for number in lost {
            let why =
                "the coordinator restarted while the tool was executing, so its outcome is unknown";
            self.fail(number, why.to_owned(), log, step);
        }
    }

    /// When a call runs out of time, and by which limit.
    fn expiry(&self, call: &OpenCall, limits: Limits<'_>) -> Option<(Timestamp, Expiry)> {
        let own = |default| call.timeout.unwrap_or(limits.get(default));
        let timed_out = match call.state {
            CallState::Running if call.is_queued() => return None,
            CallState::Running => Expiry::Executing(own(Timeout::HostTool)),
            CallState::Pending => Expiry::Unanswered(own(Timeout::Answer)),
            _ => Expiry::Unapproved(limits.get(Timeout::Answer)),
        };
        let abandoned = match self.callers.get(&call.number) {
            Some(Callers::NoneSince(since)) if call.is_waiting() && !call.parked => {
                Expiry::Abandoned(limits.get(Timeout::Stall)).counted_from(*since)
            }
            _ => None,
        };
        let expiries = timed_out
            .counted_from(call.since)
            .into_iter()
            .chain(abandoned);
        expiries.min_by_key(|(at, _)| *at)
    }
}

/// Which limit ends a call.
#[derive(Clone, Copy)]
enum Expiry {
    Executing(Limit),
    Unanswered(Limit),
    Unapproved(Limit),
    Abandoned(Limit),
}

impl Expiry {
    fn counted_from(self, since: Timestamp) -> Option<(Timestamp, Self)> {
        let (Self::Executing(limit)
        | Self::Unanswered(limit)
        | Self::Unapproved(limit)
        | Self::Abandoned(limit)) = self;
        Some((limit.deadline(since)?, self))
    }

    fn message(self) -> String {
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
