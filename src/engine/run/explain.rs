//! The run's verdict, and its extension. Both start from when the watchdog would next act.

use std::time::Duration;

use super::{Run, Step, parts::Failure};
use crate::{
    engine::{
        config::{Config, OwnLimits},
        fault::{Fault, Result},
        watchdog::Judge,
    },
    protocol::{
        Extension, Limit, Phase, Record, RunError, RunVerdict, Timestamp,
        explain::{Evidence, Forecast},
    },
};

/// A supervisor whose link breaks is back within this time, if the network lets it.
const RECONNECTS_WITHIN: Duration = Duration::from_secs(2);
/// One for each clock and named rule. A judge that makes up a new code each time is held no further.
const MOST_HOLDS: usize = 24;

impl Run {
    /// `record` is this run's, as of `now`.
    pub fn verdict(
        &self,
        record: &Record,
        config: &Config,
        judge: &dyn Judge,
        now: Timestamp,
    ) -> RunVerdict {
        self.evidence(record, config, judge, now).verdict()
    }

    /// Takes on the patched `limits` with the extension on top of them, or changes nothing.
    pub(super) fn extend(
        &mut self,
        limits: OwnLimits,
        extension: Extension,
        step: &Step<'_>,
    ) -> Result<()> {
        let mut run = self.clone();
        run.limits = limits;
        let record = run.record(step.config, step.now);
        let evidence = run.evidence(&record, step.config, step.judge, step.now);
        let raised = evidence.raised_limits(extension).map_err(|why| {
            Fault::invalid(["extend: ", why, "; name the limit to raise"].concat())
        })?;
        let reach = evidence.reach_of(extension.by);
        let is_unheard = evidence.has_missed_heartbeat;
        run.limits.change(&raised)?;
        run.calls.extend_own_limits(&raised, extension.by);
        if let Some(reach) = reach.filter(|_| extension.limit.is_none()) {
            run.hold_until(reach, extension.by, is_unheard, step);
        }
        *self = run;
        Ok(())
    }

    /// Holds whatever would still warn before `reach`: a named rule, or a judge that heeds no limit.
    fn hold_until(&mut self, reach: Timestamp, by: Limit, is_unheard: bool, step: &Step<'_>) {
        for _ in 0..MOST_HOLDS {
            let (Forecast::Warning(clock, at), Some(error)) =
                self.forecast(is_unheard, step.config, step.judge, step.now)
            else {
                return;
            };
            // A warning exactly at `reach` has been put off already, unless there is to be none.
            let is_put_off = at > reach || (at == reach && by != Limit::Never);
            if is_put_off && at > step.now {
                return;
            }
            let until = at + by.duration().unwrap_or(Limit::LONGEST);
            self.watcher.hold(Failure { clock, error }, until);
        }
    }

    fn evidence<'a>(
        &'a self,
        record: &'a Record,
        config: &Config,
        judge: &dyn Judge,
        now: Timestamp,
    ) -> Evidence<'a> {
        let mut evidence = Evidence::of(
            record,
            self.calls.most_pressing(),
            self.presence.beat(),
            now,
        );
        evidence.answer_due = self.calls.answer_due(self.limits.over(config));
        let has_hung_up =
            (self.presence.hung_up_at()).is_some_and(|at| at + RECONNECTS_WITHIN <= now);
        evidence.has_missed_heartbeat |= has_hung_up && self.phase() == Phase::Active;
        evidence.forecast = (self.forecast(evidence.has_missed_heartbeat, config, judge, now)).0;
        evidence.will_be_nudged &= !self.watcher.awaits_nudge() && !self.log.is_behind();
        evidence
    }

    /// Each heartbeat renews its clock, so that clock counts only once the agent `is_unheard`.
    fn forecast(
        &self,
        is_unheard: bool,
        config: &Config,
        judge: &dyn Judge,
        now: Timestamp,
    ) -> (Forecast, Option<RunError>) {
        let mut view = self.view(config);
        view.facts.heartbeat_missed_since.take_if(|_| !is_unheard);
        view.forecast(judge, now)
    }
}
