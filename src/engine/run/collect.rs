//! Waiting for an agent to hand in its files, after the run's end.

use super::{Run, Step};
use crate::{
    engine::{alarm::earliest, config::Limits},
    protocol::{Timeout, Timestamp},
};

impl Run {
    /// Whether the thread and the bridge are being kept for the agent's files.
    pub fn is_collecting(&self) -> bool {
        self.collecting.is_waiting()
            && self.settling.closure().is_none()
            && !self.presence.is_lost()
    }

    /// Whether the agent may upload files. It may after its exit too, from a spool that was kept.
    pub fn takes_files(&self) -> bool {
        !self.collecting.is_forced()
    }

    pub(super) fn can_collect(&self) -> bool {
        self.inbox.can().is_some_and(|can| can.collect)
    }

    pub(super) fn begin_collecting(&mut self, now: Timestamp) {
        if self.can_collect() && self.lifecycle.turn().is_some() {
            self.collecting.begin(now);
        }
    }

    /// An agent that has worked on after the run's end begins to collect only when it finishes or is
    /// told to stop, so its wait starts again then.
    pub(super) fn begin_collecting_late(&mut self, now: Timestamp) {
        let has_worked_on = self.lifecycle.stop().is_none() && !self.collecting.is_finishing();
        if self.ending().is_some() && has_worked_on {
            self.begin_collecting(now);
        }
    }

    pub(super) fn collect_deadline(&self, limits: Limits<'_>) -> Option<Timestamp> {
        let limit = self.collecting.deadline(limits.duration(Timeout::Collect));
        earliest([limit, self.given_up_at(limits)]).filter(|_| self.is_collecting())
    }

    pub(super) fn expire_collecting(&mut self, limits: Limits<'_>, step: &Step<'_>) {
        if !self.is_collecting() {
            return;
        }
        if self.given_up_at(limits).is_some_and(|at| at <= step.now) {
            self.presence.miss();
        }
        self.collecting
            .expire(limits.duration(Timeout::Collect), step.now);
    }

    /// No clock runs after the end, but an agent that dies while it collects is not waited for any
    /// longer than the `heartbeat` clock and its warning would have waited.
    pub(super) fn given_up_at(&self, limits: Limits<'_>) -> Option<Timestamp> {
        let since = self
            .presence
            .unheard_since()
            .filter(|_| self.presence.sends_heartbeats())?;
        let overdue = limits.get(Timeout::Heartbeat).deadline(since)?;
        Some(overdue.max(self.presence.audible_from()) + limits.duration(Timeout::Warning))
    }
}
