//! The state in which every process is stopped, and then the relay.
//!
//! The relay closes last, so that a SIGTERM handler can still call a tool. In a run that collects,
//! it stays open for `finish`. What follows the grace has one limit, `--teardown-timeout`. Killing
//! may use half of that and the relay a quarter, which always leaves time to report the exit.

use std::{ops::ControlFlow, time::Duration};

use runwarden::protocol::Json;
use tokio::time::Instant;
use tracing::debug;

use super::{
    ending::{Cause, Ending, Stop},
    halt::Halt,
    io::{Input, Output},
    outbox::{Outbox, SHORT_WAIT},
    plan::Plan,
    running::Running,
};
use crate::agents::Session;

/// The code of the warning that a part of the teardown took too long.
pub const OVERRUN: &str = "teardown.timeout";
/// The longest wait for the calls that are still open in the relay.
const RELAY_PATIENCE: Duration = Duration::from_secs(2);
/// The longest wait for the record that says why a stopped run has failed.
const RECORD_PATIENCE: Duration = Duration::from_secs(2);

/// The code under which the coordinator records a run that it has stopped.
#[derive(Default)]
pub struct StopCode {
    code: Option<String>,
    /// Set while the record is being read.
    awaited_until: Option<Instant>,
    /// When the stop was heard, if the run had ended by then. A cancelled run waits for its agent.
    ended_at: Option<Instant>,
}

impl StopCode {
    pub fn of(now: Instant, stop: &Stop, outbox: &mut Outbox) -> Self {
        if stop.code.is_none() {
            outbox.push(Output::FetchCode);
        }
        Self {
            code: Some(stop.code().to_owned()),
            awaited_until: stop.code.is_none().then(|| now + RECORD_PATIENCE),
            ended_at: stop.code.is_none().then_some(now),
        }
    }
}

/// `limit` is `--teardown-timeout`.
pub fn close_relay(limit: Duration, outbox: &mut Outbox) {
    debug!("closing the relay");
    let patience = RELAY_PATIENCE.min(limit / 4);
    outbox.push(Output::CloseRelay { patience });
}

pub fn warn_of_calls(open_calls: usize, outbox: &mut Outbox) {
    if open_calls > 0 {
        let message = format!("the relay closed with calls still open: {open_calls}");
        outbox.warn(OVERRUN, message);
    }
}

pub struct Teardown {
    cause: Cause,
    running: Option<Running>,
    phase: Phase,
    stop_code: StopCode,
    keeps_relay: bool,
    limit: Duration,
    /// When `limit` runs out. It starts when the grace is over.
    deliver_by: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Phase {
    /// SIGTERM was sent at `since`.
    Terminating {
        since: Instant,
        until: Instant,
    },
    Killing {
        until: Instant,
    },
    ListingSurvivors,
    ClosingRelay,
    /// Only the code of a stop may still be missing.
    Done,
}

impl Teardown {
    pub fn start(
        now: Instant,
        cause: Cause,
        mut running: Option<Running>,
        plan: &Plan<'_>,
        outbox: &mut Outbox,
    ) -> Self {
        debug!(grace = ?plan.grace, "sending SIGTERM to what is still running");
        if let Some(running) = &mut running {
            running.stop(outbox);
        }
        outbox.push(Output::TerminateAll);
        Self {
            cause,
            running,
            phase: Phase::Terminating {
                since: now,
                until: now + plan.grace,
            },
            keeps_relay: outbox.has_begun() && !plan.handover.is_empty(),
            limit: plan.teardown_timeout,
            deliver_by: None,
            stop_code: StopCode::default(),
        }
    }

    pub fn with(self, stop_code: StopCode) -> Self {
        Self { stop_code, ..self }
    }

    pub fn poll_timeout(&self, outbox: &Outbox) -> Option<Instant> {
        let own = match self.phase {
            Phase::Terminating { since, until } if outbox.can_begin_wait() => {
                Some(until.min(since + SHORT_WAIT))
            }
            Phase::Terminating { until, .. } | Phase::Killing { until } => Some(until),
            Phase::ListingSurvivors | Phase::ClosingRelay => None,
            Phase::Done => self.stop_code.awaited_until,
        };
        let output = self
            .running
            .as_ref()
            .and_then(|running| running.session().deadline());
        own.into_iter().chain(output).min()
    }

    /// Breaks when the teardown is complete.
    pub fn handle(
        &mut self,
        now: Instant,
        input: Input<'_>,
        outbox: &mut Outbox,
    ) -> ControlFlow<()> {
        if let Some(running) = &mut self.running {
            running.handle(now, &input, outbox);
        }
        match (self.phase, input) {
            // A signal cuts the grace short.
            (Phase::Terminating { .. }, Input::AllGone | Input::Halt(Halt::Signal(_))) => {
                self.kill(now, outbox)
            }
            (Phase::Terminating { until, .. }, Input::Timeout) if until <= now => {
                self.kill(now, outbox)
            }
            (Phase::Terminating { since, .. }, Input::Timeout) if since + SHORT_WAIT <= now => {
                outbox.begin_wait()
            }
            // After the grace, the only thing left to cut short is the wait for the coordinator.
            (_, Input::Halt(Halt::Signal(_))) => self.deliver_by = None,
            (_, Input::Halt(Halt::Stop(stop))) => self.stop_code = StopCode::of(now, &stop, outbox),
            (_, Input::RecordedCode(code)) => {
                self.stop_code.code = code.or(self.stop_code.code.take());
                self.stop_code.awaited_until = None;
            }
            (Phase::Killing { .. }, Input::AllGone) => self.close_relay(outbox),
            (Phase::Killing { until }, Input::Timeout) if until <= now => {
                outbox.push(Output::ListSurvivors);
                self.phase = Phase::ListingSurvivors;
            }
            (Phase::ListingSurvivors, Input::Survivors(names)) => {
                outbox.warn(
                    OVERRUN,
                    format!("still alive after SIGKILL: {}", names.join(", ")),
                );
                self.close_relay(outbox);
            }
            (Phase::ClosingRelay, Input::RelayClosed { open_calls }) => {
                warn_of_calls(open_calls, outbox);
                self.phase = Phase::Done;
            }
            _ => {}
        }
        let awaits_code = self
            .stop_code
            .awaited_until
            .is_some_and(|until| now < until);
        match self.phase {
            Phase::Done if !awaits_code => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    }

    /// This runs even if all seem to have gone, since it also waits for the child's exit status.
    fn kill(&mut self, now: Instant, outbox: &mut Outbox) {
        debug!("sending SIGKILL to what is still running");
        outbox.push(Output::KillAll);
        self.deliver_by = Some(now + self.limit);
        self.phase = Phase::Killing {
            until: now + self.limit / 2,
        };
    }

    fn close_relay(&mut self, outbox: &mut Outbox) {
        if self.keeps_relay {
            outbox.push(Output::AbandonErrand);
            self.phase = Phase::Done;
        } else {
            close_relay(self.limit, outbox);
            self.phase = Phase::ClosingRelay;
        }
    }

    /// Whether collecting follows, and closes the relay.
    pub fn keeps_relay(&self) -> bool {
        self.keeps_relay
    }

    pub fn ended_at(&self) -> Option<Instant> {
        self.stop_code.ended_at
    }

    pub fn has_agent(&self) -> bool {
        self.running.as_ref().is_some_and(Running::is_agent)
    }

    pub fn deliver_by(&self) -> Option<Instant> {
        self.deliver_by
    }

    /// Returns how the run has ended, and the agent's tokens.
    pub fn finish(mut self, outbox: &mut Outbox) -> (Ending, Option<Json>) {
        if let Some(running) = &mut self.running {
            running.end(outbox);
            running.note_progress(outbox);
        }
        let agent = self.running.as_ref().filter(|running| running.is_agent());
        let session = agent.map(Running::session);
        let mut ending = Ending::of(self.cause, session, agent.and_then(Running::status));
        // Whatever else went wrong, the coordinator records a stopped run under the stop's code.
        if let Some(code) = self.stop_code.code {
            ending.conclusion.rename_error(code);
        }
        (ending, session.and_then(Session::usage))
    }
}
