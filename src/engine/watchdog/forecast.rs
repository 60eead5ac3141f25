//! Finds a run's next warning by asking the watchdog about the future, as the alarm will. That is
//! right for an app's own judge and rules too, since they depend only on their arguments.

use std::time::Duration;

use super::{Judge, RunView, Verdict};
use crate::{
    engine::alarm::earliest,
    protocol::{RunError, Timestamp, explain::Forecast},
};

/// A judge that only ever asks to look again soon would otherwise be asked without end.
const MOST_LOOKS: usize = 64;

/// Keeps a judge that names a time in the past from spinning the alarm.
const SOONEST_LOOK: Duration = Duration::from_secs(1);

impl Verdict {
    /// When the watchdog that gave this verdict at `now` is to be asked again.
    pub(crate) fn next_look(&self, now: Timestamp) -> Option<Timestamp> {
        match *self {
            Self::LookAgain(time) if time > now => Some(time),
            Self::LookAgain(_) => Some(now + SOONEST_LOOK),
            Self::Wait | Self::Overdue(..) => None,
        }
    }
}

impl RunView<'_> {
    /// The first warning from `now` on if nothing changes, with the error that it would warn of.
    pub(crate) fn forecast(
        &self,
        judge: &dyn Judge,
        mut now: Timestamp,
    ) -> (Forecast, Option<RunError>) {
        for _ in 0..MOST_LOOKS {
            let mut verdicts = self.rule_verdicts(judge, now);
            verdicts.push(self.verdict(judge, now));
            let mut next = None;
            while let Some(verdict) = verdicts.pop() {
                if let Verdict::Overdue(clock, error) = verdict {
                    return (Forecast::Warning(clock, now), Some(error));
                }
                next = earliest([next, verdict.next_look(now)]);
            }
            match next {
                Some(next) => now = next,
                None => return (Forecast::Never, None),
            }
        }
        (Forecast::Unknown, None)
    }
}
