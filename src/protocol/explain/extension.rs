//! Which limits give a run more time, and by how much they have to rise.

use std::time::Duration;

use super::{Evidence, Forecast};
use crate::protocol::{Clock, Extension, Limit, Timeout, TimeoutChanges, Timestamp};

impl Evidence<'_> {
    /// A warning that would come until this time is put off by an extension. Otherwise it would take
    /// away some of the time that the run is to gain. `None` if nothing is counting down.
    pub fn reach_of(&self, by: Limit) -> Option<Timestamp> {
        let first = match self.forecast {
            _ if self.record.watchdog.warned => self.now,
            Forecast::Warning(_, at) => at.max(self.now),
            Forecast::Unknown => self.next_clock()?.deadline.max(self.now),
            Forecast::Never => return None,
        };
        Some(by.deadline(first).unwrap_or(first))
    }

    /// The limits that an extension sets. An error says why it cannot be given.
    pub fn raised_limits(&self, extension: Extension) -> Result<TimeoutChanges, &'static str> {
        let Extension { by, limit } = extension;
        let mut changes = TimeoutChanges::new();
        if let Some(timeout) = limit {
            changes.insert(timeout, Some(self.raised(timeout, by)));
            return Ok(changes);
        }
        let reach = self.reach_of(by);
        if (self.answer_due).is_some_and(|due| reach.is_none_or(|reach| due <= reach)) {
            changes.insert(Timeout::Answer, Some(self.raised(Timeout::Answer, by)));
        } else if reach.is_none() {
            return Err("no limit is counting down");
        }
        for running in &self.record.watchdog.clocks {
            let is_renewed = running.clock == Clock::Heartbeat && !self.has_missed_heartbeat;
            if let Some(timeout) = running.clock.timeout()
                && reach.is_some_and(|reach| running.deadline <= reach)
                && !is_renewed
            {
                changes.insert(timeout, Some(self.raised(timeout, by)));
            }
        }
        Ok(changes)
    }

    /// Raising a limit does not restart its clock, so one that has already run out must also cover
    /// the time since then.
    fn raised(&self, timeout: Timeout, by: Limit) -> Limit {
        let Limit::After(limit) = self.record.timeouts.in_effect(timeout) else {
            return Limit::Never;
        };
        let mut clocks = self.record.watchdog.clocks.iter();
        let running = clocks.find(|running| running.clock.timeout() == Some(timeout));
        let taken = running.map_or(0, |running| {
            (running.deadline.max(self.now).0).saturating_sub(running.since.0)
        });
        let taken = Duration::from_secs(taken.div_ceil(1000));
        Limit::After(limit.max(taken)).plus(by)
    }
}
