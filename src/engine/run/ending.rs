//! How a run gets its outcome, and when its agent is told to stop.

use super::{Run, Step, parts::Failure};
use crate::{
    engine::{
        json,
        log::{AgentEvent, EventKind},
        store::format::Ending,
        text::{LONGEST_MESSAGE, cut},
        watchdog::is_silence,
    },
    protocol::{Cancel, Clock, OnStall, OwnEvent, Phase, RunError, Status, Timeout, limits},
};

impl Run {
    pub(super) fn cancel(&mut self, cancel: &Cancel, step: &mut Step<'_>) {
        let is_forced = cancel.force == Some(true);
        if is_forced {
            self.collecting.force();
        }
        if self.presence.exit().is_some() {
            return;
        }
        self.begin_collecting_late(step.now);
        let was_queued = self.phase() == Phase::Queued;
        let reason = cancel.reason.as_deref().filter(|reason| !reason.is_empty());
        let reason = cut(reason.unwrap_or("cancelled"), LONGEST_MESSAGE);
        let grace = self.limits.over(step.config).duration(Timeout::Grace);
        self.lifecycle.cancel(reason, grace, step.now);
        self.watcher.stand_down();
        if was_queued {
            self.lifecycle.release();
        }
        if is_forced {
            self.log.shut();
        }
        if is_forced || was_queued {
            self.finish_cancel(step);
        }
    }

    /// Another run has started in the place of a lost agent, which must stop if it comes back.
    pub fn handle_superseded(&mut self, step: &mut Step<'_>) {
        let error = self.ending().and_then(|ending| ending.error.clone());
        self.order_stop(&error.map(|error| error.code).unwrap_or_default(), step);
        self.lifecycle.release();
        self.collecting.give_up();
    }

    pub(super) fn expire_stop_window(&mut self, step: &mut Step<'_>) {
        if self.stop_window_deadline().is_some_and(|at| at <= step.now) {
            self.lifecycle.release();
            if self.lifecycle.is_cancelled() {
                self.finish_cancel(step);
            }
        }
    }

    /// An agent that could not be heard, or that is to be detached, is left to finish.
    pub(super) fn fail_overdue(&mut self, Failure { clock, error }: Failure, step: &mut Step<'_>) {
        let on_stall = self.limits.over(step.config).on_stall();
        if clock == Clock::Heartbeat || self.view(step.config).is_unheard(clock) {
            self.lifecycle.give_up();
            self.end_for_agent(Some(error), step);
        } else if is_silence(clock) && on_stall == OnStall::Detach {
            self.end_for_agent(Some(error), step);
        } else {
            self.fail_and_stop(error, step);
        }
    }

    pub(super) fn fail_and_stop(&mut self, error: RunError, step: &mut Step<'_>) {
        if self.ending().is_none() && self.lifecycle.stop().is_none() {
            self.order_stop(&error.code, step);
        }
        self.end_for_agent(Some(error), step);
    }

    /// Ends the run at the agent's own terminal event, which is the last in the log.
    pub(super) fn end_with_event(&mut self, event: &AgentEvent<'_>, step: &mut Step<'_>) {
        let (status, error) = if event.kind == EventKind::RunFinished {
            (Status::Completed, None)
        } else {
            self.lifecycle.outcome(Some(event.error()))
        };
        let [result, usage] = json::members(event.text, ["result", "usage"]);
        let result = json::given(result.filter(|result| result.len() <= limits::RESULT_BYTES));
        if usage.is_some() {
            self.meter.hear(usage, None, true, &step.config.prices);
        }
        self.lifecycle.release();
        self.end(Ending {
            status,
            error,
            at: step.now,
            last_seq: self.log.last_seq(),
            result,
            usage: None,
        });
    }

    /// Ends a live run whose agent sent no terminal event, by writing one. It does not touch the
    /// bridge, since the agent may still be there.
    pub(super) fn end_for_agent(&mut self, failure: Option<RunError>, step: &mut Step<'_>) {
        if self.ending().is_some() {
            return;
        }
        self.inbox.give_up(&mut self.log, step);
        let (status, error) = self.lifecycle.outcome(failure);
        let event = match &error {
            None => OwnEvent::RunFinished {
                thread_id: &self.spec.thread_id,
                run_id: &self.spec.id,
            },
            Some(error) => OwnEvent::RunError {
                message: &error.message,
                code: &error.code,
            },
        };
        self.log.write_own(&event, step);
        self.end(Ending {
            status,
            error,
            at: step.now,
            last_seq: self.log.last_seq(),
            result: None,
            usage: None,
        });
    }

    fn end(&mut self, ending: Ending) {
        self.begin_collecting(ending.at);
        self.lifecycle.end(ending);
        self.log.close_all_work();
        self.watcher.stand_down();
    }

    pub(super) fn order_stop(&mut self, reason: &str, step: &Step<'_>) {
        let grace = self.limits.over(step.config).duration(Timeout::Grace);
        self.lifecycle.order_stop(reason, grace, step.now);
    }

    fn finish_cancel(&mut self, step: &mut Step<'_>) {
        self.end_for_agent(None, step);
        if !self.is_collecting() {
            self.settling
                .close_bridge("the run was cancelled", step.now);
        }
    }
}
