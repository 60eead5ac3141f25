//! Acts on the watchdog's verdicts: warn, listen, ask `fail_stalled_run`, and only then fail.

use std::time::Duration;

use super::log::RunLog;
use crate::{
    engine::{
        config::Limits,
        run::step::{Change, Step, Task},
        store::format::{Listening, StandingWarning, StoredState, StoredWatch},
        watchdog::{Ruling, Verdict, is_silence},
    },
    protocol::{Clock, Notice, OnStall, RunError, Timeout, Timestamp, Warning},
};

/// Keeps a judge that names a time in the past from spinning the alarm.
const SOONEST_LOOK: Duration = Duration::from_secs(1);
/// A panic in `fail_stalled_run` looks like a restart, so it is not asked for ever.
const MOST_CONSULTATIONS: u8 = 3;

#[derive(Clone, Default)]
pub(crate) struct Watcher {
    warning: Option<StandingWarning>,
    /// The clock that warned of the present silence under `onStall: "warn"`.
    noted: Option<Clock>,
    /// Clocks that `fail_stalled_run` extended, and until when.
    extensions: Vec<(Clock, Timestamp)>,
    /// When the last verdict asked to be looked at again. It is not stored.
    next_look: Option<Timestamp>,
}

/// The run must now fail.
pub(crate) struct Failure {
    pub clock: Clock,
    pub error: RunError,
}

impl Watcher {
    pub fn restore(state: &StoredState) -> Self {
        let StoredWatch {
            warning,
            noted,
            extensions,
        } = state.watch.clone();
        Self {
            warning,
            noted,
            extensions,
            next_look: None,
        }
    }

    pub fn save(&self, state: &mut StoredState) {
        state.watch = StoredWatch {
            warning: self.warning.clone(),
            noted: self.noted,
            extensions: self.extensions.clone(),
        };
    }

    /// The clock of a warning that will end in a failure.
    pub fn warned(&self) -> Option<Clock> {
        self.warning.as_ref().map(|warning| warning.clock)
    }

    /// The clock of a warning that will not, under `onStall: "warn"`.
    pub fn noted(&self) -> Option<Clock> {
        self.noted
    }

    pub fn extensions(&self) -> &[(Clock, Timestamp)] {
        &self.extensions
    }

    /// When the standing warning runs out.
    pub fn fails_at(&self, limits: Limits<'_>) -> Option<Timestamp> {
        Some(self.warning.as_ref()?.listening.since + limits.duration(Timeout::Warning))
    }

    pub fn deadline(&self, limits: Limits<'_>) -> Option<Timestamp> {
        match &self.warning {
            Some(warning) => warning.ruling_due.or(self.fails_at(limits)),
            None => self.next_look,
        }
    }

    /// Any contact withdraws a `heartbeat` warning. A ping may become known so late that the clock
    /// has run out again, and that new silence needs a warning of its own.
    pub fn note_contact(&mut self) {
        self.warning
            .take_if(|warning| warning.clock == Clock::Heartbeat);
    }

    /// The present silence is over, or its limit was raised, so the next one gets a warning again.
    pub fn forget_silence(&mut self) {
        self.noted = None;
    }

    /// Brings the warning in line with `onStall`, and starts it afresh if the agent may not have
    /// been audible during it. Call it before asking for a verdict.
    pub fn prepare(&mut self, on_stall: OnStall, audible_from: Timestamp) {
        if on_stall != OnStall::Warn {
            self.noted = None;
        } else if let Some(warning) = self.warning.take_if(|warning| is_silence(warning.clock)) {
            self.noted = Some(warning.clock);
        }
        if let Some(warning) = &mut self.warning
            && warning.listening.since < audible_from
        {
            warning.listening.since = audible_from;
            warning.ruling_due = None;
        }
    }

    /// Withdraws a warning whose cause has gone.
    pub fn follow(&mut self, verdict: &Verdict, now: Timestamp) {
        self.warning.take_if(|warning| {
            !matches!(verdict, Verdict::Overdue(clock, error)
                if *clock == warning.clock && error.code == warning.error.code)
        });
        self.next_look = match *verdict {
            Verdict::Wait => None,
            Verdict::LookAgain(time) if time > now => Some(time),
            Verdict::LookAgain(_) => Some(now + SOONEST_LOOK),
            Verdict::Overdue(..) => Some(now),
        };
    }

    pub fn warn(
        &mut self,
        Failure { clock, error }: Failure,
        audible_from: Timestamp,
        limits: Limits<'_>,
        log: &mut RunLog,
        step: &mut Step<'_>,
    ) {
        self.warning = Some(StandingWarning {
            clock,
            error: error.clone(),
            listening: Listening::new(step.now.max(audible_from)),
            ruling_due: None,
            lost_rulings: 0,
        });
        let will_fail = !is_silence(clock) || limits.on_stall() != OnStall::Warn;
        let warning = Warning {
            clock,
            code: error.code,
            message: error.message,
            deadline: self.fails_at(limits).filter(|_| will_fail),
        };
        log.write_notice(Notice::Warning(&warning), step);
        step.note(Change::Warned(warning));
    }

    /// Takes the next step with a standing warning, if its time has come.
    pub fn expire(&mut self, limits: Limits<'_>, step: &mut Step<'_>) -> Option<Failure> {
        let deadline = self.deadline(limits).filter(|at| *at <= step.now)?;
        let warning = self.warning.as_mut()?;
        if let Some(listening) = warning.listening.again_if_late(deadline, step.now) {
            warning.listening = listening;
            warning.ruling_due = None;
            return None;
        }
        let why = if warning.ruling_due.is_some() {
            "it never returned".to_owned()
        } else if warning.lost_rulings >= MOST_CONSULTATIONS {
            format!("a restart or a panic cut it off {MOST_CONSULTATIONS} times")
        } else {
            let due = *warning.ruling_due.insert(step.hook_deadline());
            step.start(Task::Consult {
                error: warning.error.clone(),
                due,
            });
            return None;
        };
        self.conclude(Err(why), step)
    }

    /// Takes what `fail_stalled_run` said in the call that was to end by `due`.
    pub fn rule(
        &mut self,
        due: Timestamp,
        ruling: Result<Ruling, String>,
        step: &mut Step<'_>,
    ) -> Option<Failure> {
        let is_awaited = self.warning.as_ref()?.ruling_due == Some(due);
        is_awaited.then(|| self.conclude(ruling, step))?
    }

    /// A restart has cut off any call of `fail_stalled_run`, so that is asked again.
    pub fn recover(&mut self) {
        if let Some(warning) = &mut self.warning
            && warning.ruling_due.take().is_some()
        {
            warning.lost_rulings += 1;
        }
    }

    fn conclude(&mut self, ruling: Result<Ruling, String>, step: &mut Step<'_>) -> Option<Failure> {
        let StandingWarning { clock, error, .. } = self.warning.take()?;
        let error = match ruling {
            Ok(Ruling::Extend(extra)) => {
                self.extensions.retain(|(held, _)| *held != clock);
                self.extensions.push((clock, step.now + extra));
                return None;
            }
            Ok(Ruling::Fail(own)) => own.bounded(),
            Err(why) => {
                step.note(Change::Trouble("fail_stalled_run", why));
                error
            }
        };
        Some(Failure { clock, error })
    }
}
