//! Acts on the watchdog's verdicts: warn, listen, consult, and only then fail.

use std::time::Duration;

use super::{Change, Listening, Run, Stage, StandingWarning, Step, Task, WatchFacts};
use crate::{
    engine::{
        config::{Config, check_limit},
        fault::{Fault, Result},
        json,
        watchdog::{Ruling, RunView, Verdict},
    },
    protocol::{
        Clock, ErrorCode, OnStall, PatchRun, RunError, Timeout, TimeoutChanges, Timestamp, Warning,
    },
};

/// Keeps a judge that names a time in the past from spinning the alarm.
const SOONEST_LOOK: Duration = Duration::from_secs(1);
/// Lets an override's own time limit report first.
pub(super) const HOOK_SLACK: Duration = Duration::from_secs(1);

/// A panic in `fail_stalled_run` looks like a restart, so it is not asked for ever.
const MOST_CONSULTATIONS: u8 = 3;

impl WatchFacts {
    /// Whether the clock measures a silence that has had its one warning.
    pub fn has_noted(&self, clock: Clock) -> bool {
        self.noted.is_some() && is_silence(clock)
    }

    /// When a clock that would run out at `deadline` does, given what `fail_stalled_run` has ruled.
    pub fn extended(&self, clock: Clock, deadline: Timestamp) -> Timestamp {
        let extension = self
            .extensions
            .iter()
            .find(|(extended, _)| *extended == clock);
        extension.map_or(deadline, |(_, until)| deadline.max(*until))
    }
}

impl Run {
    pub fn view<'a>(&'a self, config: &'a Config) -> RunView<'a> {
        RunView { run: self, config }
    }

    pub fn handle_patch(&mut self, patch: &PatchRun, step: &mut Step<'_>) -> Result<()> {
        if self.ending().is_some() {
            return Err(ErrorCode::Ended.because("the run has ended, so its limits cannot change"));
        }
        match &patch.timeouts {
            Some(Some(changes)) => self.set_timeouts(changes)?,
            Some(None) => self.state.timeouts.clear(),
            None => {}
        }
        self.state.on_stall = patch.on_stall.unwrap_or(self.state.on_stall);
        let view = self.view(step.config);
        let still_holds = |clock: &Clock| {
            view.running(*clock)
                .is_some_and(|running| running.deadline <= step.now)
        };
        self.state.watch.noted = self.state.watch.noted.filter(still_holds);
        Ok(())
    }

    pub fn set_timeouts(&mut self, changes: &TimeoutChanges) -> Result<()> {
        let mut timeouts = self.state.timeouts.clone();
        for (&timeout, &change) in changes {
            match change {
                Some(limit) => {
                    check_limit(timeout, limit).map_err(|why| {
                        Fault::invalid(format!("timeouts.{}: {why}", timeout.name()))
                    })?;
                    timeouts.insert(timeout, limit);
                }
                None => drop(timeouts.remove(&timeout)),
            }
        }
        self.state.timeouts = timeouts;
        Ok(())
    }

    /// What `fail_stalled_run` said in the consultation that was to end by `due`.
    pub fn handle_ruling(
        &mut self,
        due: Timestamp,
        ruling: Result<Ruling, String>,
        step: &mut Step<'_>,
    ) {
        self.review_watch(step);
        let Some(warning) = self
            .state
            .watch
            .warning
            .take_if(|warning| warning.ruling_due == Some(due))
        else {
            return;
        };
        match ruling {
            Ok(Ruling::Extend(extra)) => {
                let extensions = &mut self.state.watch.extensions;
                extensions.retain(|(clock, _)| *clock != warning.clock);
                extensions.push((warning.clock, step.now + extra));
            }
            Ok(Ruling::Fail(error)) => self.fail_overdue(warning.clock, error.bounded(), step),
            Err(why) => {
                step.effects
                    .changes
                    .push(Change::Trouble("fail_stalled_run", why));
                self.fail_overdue(warning.clock, warning.error, step);
            }
        }
    }

    /// When a standing warning ends in failure.
    pub(super) fn warning_deadline(&self, warning: &StandingWarning, config: &Config) -> Timestamp {
        warning.listening.since + self.duration(config, Timeout::Warning)
    }

    /// Withdraws a warning whose cause has gone, and says when to [`watch`](Self::watch) next.
    pub(super) fn review_watch(&mut self, step: &Step<'_>) -> Option<Timestamp> {
        if self.on_stall(step.config) != OnStall::Warn {
            self.state.watch.noted = None;
        } else if let Some(warning) = self
            .state
            .watch
            .warning
            .take_if(|warning| is_silence(warning.clock))
        {
            self.state.watch.noted = Some(warning.clock);
        }
        if let Some(warning) = &mut self.state.watch.warning
            && warning.listening.since < self.memory.audible_from
        {
            warning.listening.since = self.memory.audible_from;
            warning.ruling_due = None;
        }
        let verdict = self.verdict(step);
        self.state.watch.warning.take_if(|warning| {
            !matches!(&verdict, Verdict::Overdue(clock, error)
                if *clock == warning.clock && error.code == warning.error.code)
        });
        match (&self.state.watch.warning, verdict) {
            (Some(warning), _) => Some(
                warning
                    .ruling_due
                    .unwrap_or(self.warning_deadline(warning, step.config)),
            ),
            (None, Verdict::Wait) => None,
            (None, Verdict::LookAgain(time)) if time > step.now => Some(time),
            (None, Verdict::LookAgain(_)) => Some(step.now + SOONEST_LOOK),
            (None, Verdict::Overdue(..)) => Some(step.now),
        }
    }

    pub(super) fn watch(&mut self, step: &mut Step<'_>) {
        let Some(deadline) = self
            .review_watch(step)
            .filter(|deadline| *deadline <= step.now)
        else {
            return;
        };
        let Some(warning) = &mut self.state.watch.warning else {
            if let Verdict::Overdue(clock, error) = self.verdict(step) {
                self.warn(clock, error, step);
            }
            return;
        };
        if let Some(listening) = warning.listening.again_if_late(deadline, step.now) {
            warning.listening = listening;
            warning.ruling_due = None;
        } else if let Some(due) = warning.ruling_due {
            self.handle_ruling(due, Err("it never returned".to_owned()), step);
        } else {
            let due = step.now + step.judge.hook_limit() + HOOK_SLACK;
            warning.ruling_due = Some(due);
            if warning.lost_rulings < MOST_CONSULTATIONS {
                let error = warning.error.clone();
                step.effects.tasks.push(Task::Consult { error, due });
            } else {
                let why = format!("a restart or a panic cut it off {MOST_CONSULTATIONS} times");
                self.handle_ruling(due, Err(why), step);
            }
        }
    }

    /// A restart has cut `fail_stalled_run` off, so it is asked again.
    pub(super) fn recover_ruling(&mut self) {
        if let Some(warning) = &mut self.state.watch.warning
            && warning.ruling_due.take().is_some()
        {
            warning.lost_rulings += 1;
        }
    }

    fn verdict(&self, step: &Step<'_>) -> Verdict {
        if !matches!(
            self.state.stage,
            Stage::Starting { .. } | Stage::Active { .. }
        ) {
            return Verdict::Wait;
        }
        let view = self.view(step.config);
        let (clock, error) = match step.judge.verdict(&view, step.now) {
            Verdict::Overdue(clock, error) => (clock, error),
            verdict => return verdict,
        };
        // An override may not know of an extension, or that this silence has had its one warning.
        // It then goes on naming that clock, which hides whatever it thinks of the others.
        if self.state.watch.has_noted(clock) {
            return view.verdict_without_silence(step.now);
        }
        if let Some(until) = view.extended_until(clock).filter(|until| *until > step.now) {
            return view.verdict_without_silence(step.now).or_look_again(until);
        }
        if is_silence(clock) && self.progress.written.is_some() {
            return Verdict::Overdue(clock, view.unheard_error());
        }
        Verdict::Overdue(clock, error.bounded())
    }

    fn warn(&mut self, clock: Clock, error: RunError, step: &mut Step<'_>) {
        let standing = StandingWarning {
            clock,
            error,
            listening: Listening::new(step.now.max(self.memory.audible_from)),
            ruling_due: None,
            lost_rulings: 0,
        };
        let only_warns = is_silence(clock) && self.on_stall(step.config) == OnStall::Warn;
        let warning = Warning {
            clock,
            code: standing.error.code.clone(),
            message: standing.error.message.clone(),
            deadline: (!only_warns).then(|| self.warning_deadline(&standing, step.config)),
        };
        self.state.watch.warning = Some(standing);
        self.state.agent.lost |= clock == Clock::Heartbeat;
        self.write_custom("runwarden.warning", &json::to_string(&warning), step);
        step.effects.changes.push(Change::Warned(warning));
    }

    fn fail_overdue(&mut self, clock: Clock, error: RunError, step: &mut Step<'_>) {
        let is_unheard = is_silence(clock) && self.progress.written.is_some();
        self.state.agent.given_up = clock == Clock::Heartbeat || is_unheard;
        let detaches = is_silence(clock) && self.on_stall(step.config) == OnStall::Detach;
        if self.state.agent.given_up || detaches {
            self.end_for_agent(Some(error), step);
        } else {
            self.fail_and_stop(error, step);
        }
    }
}

fn is_silence(clock: Clock) -> bool {
    matches!(clock, Clock::Stall | Clock::Tool)
}
