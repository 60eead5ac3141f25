//! The [`Watchdog`] trait, through which an app changes when and how runs are failed.

mod advice;
mod forecast;
mod policy;
mod view;

use std::time::Duration;

pub(crate) use advice::{LOOP, loop_advice, loop_error};
pub(crate) use policy::is_silence;
pub(crate) use view::Facts;
pub use view::RunView;

use crate::protocol::{Clock, Record, RunError, Timestamp};

/// Any error of an app's own code. `?` and `.into()` make one from an error or from text.
pub type BoxError = Box<dyn std::error::Error>;

/// Decides when a run is overdue, has the last word before it fails, and cleans up after it.
///
/// Every method has a default. The coordinator does the acting: no override can close the
/// bridge, skip the warning or change an outcome.
///
/// ```
/// use std::time::Duration;
///
/// use runwarden::protocol::{Record, RunError};
/// use runwarden::{BoxError, Ruling, Watchdog};
///
/// struct Patient;
///
/// impl Watchdog for Patient {
///     async fn fail_stalled_run(&self, run: &Record, error: RunError) -> Result<Ruling, BoxError> {
///         let metadata: serde_json::Value = run.metadata.parse()?;
///         Ok(if metadata["overnight"] == true {
///             Ruling::Extend(Duration::from_secs(3600))
///         } else {
///             Ruling::default_for(run, error)
///         })
///     }
/// }
/// ```
#[allow(
    async_fn_in_trait,
    reason = "Workers have one thread, so no future needs to be Send"
)]
pub trait Watchdog: 'static {
    /// Says whether a starting or active run is overdue.
    ///
    /// It is asked after every input, and at the time it last named. It must be quick, depend
    /// only on its arguments, and not panic. An overdue run is warned, and failed only if the
    /// verdict has had the same clock and code throughout the `warning` that follows.
    ///
    /// A verdict that names a clock which [`Ruling::Extend`] is holding says nothing of the other
    /// clocks, so the default `heartbeat` and `run` clocks apply meanwhile. Put a rule of your own
    /// in [`rules`](Self::rules), where it hides nothing.
    fn judge(&self, run: &RunView<'_>, now: Timestamp) -> Verdict {
        run.default_verdict(now)
    }

    /// Gives the verdicts of the app's own named rules, made with [`Verdict::rule`].
    ///
    /// It is asked whenever `judge` is, on the same terms. Each rule has its own warning and its own
    /// extension, and none hides a clock or another rule. Only the first 16 verdicts count.
    fn rules(&self, run: &RunView<'_>, now: Timestamp) -> Vec<Verdict> {
        let _ = (run, now);
        Vec::new()
    }

    /// The last word on a run whose warning has run out, and which is about to fail with `error`.
    /// The default is [`Ruling::default_for`], which interrupts a stuck agent before it fails the run.
    ///
    /// The ruling is dropped if the cause has gone by the time it comes. If this errs or overruns
    /// [`time_limit`](Self::time_limit), the run fails with `error`. If a restart or a panic cuts
    /// it off, it is asked again, three times in all.
    async fn fail_stalled_run(&self, run: &Record, error: RunError) -> Result<Ruling, BoxError> {
        Ok(Ruling::default_for(run, error))
    }

    /// Cleans up after a run whose bridge has closed.
    ///
    /// It is called at least once, and retried for 24 hours until it succeeds. No run starts on
    /// the thread while it executes. `thread_idle` says that no other run of the thread is
    /// queued, live or lingering, so that a sandbox they share can go.
    async fn on_run_settled(&self, run: &Record, thread_idle: bool) -> Result<(), BoxError> {
        let _ = (run, thread_idle);
        Ok(())
    }

    /// How long each of the async methods may take. The default is 30 seconds.
    fn time_limit(&self) -> Duration {
        Duration::from_secs(30)
    }
}

/// The watchdog that overrides nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct DefaultWatchdog;

impl Watchdog for DefaultWatchdog {}

/// What [`Watchdog::judge`] says of a run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Verdict {
    /// Nothing can fall due before the run's next input.
    Wait,
    /// Ask again at this time. A time that has passed means in a second.
    LookAgain(Timestamp),
    /// The run should be warned, and then failed with this error.
    ///
    /// The clock decides what the agent is told: [`Clock::Stall`] and [`Clock::Tool`] follow the
    /// run's `onStall`, [`Clock::Heartbeat`] marks the agent lost, and any other stops it.
    Overdue(Clock, RunError),
}

impl Verdict {
    /// A rule of the app's own is broken. `code` names the rule, and is the code that the run fails with.
    pub fn rule(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Overdue(Clock::Custom, RunError::new(code, message))
    }

    /// This verdict, but looking again no later than `time`.
    #[must_use]
    pub fn or_look_again(self, time: Timestamp) -> Self {
        match self {
            Self::Wait => Self::LookAgain(time),
            Self::LookAgain(own) => Self::LookAgain(own.min(time)),
            overdue @ Self::Overdue(..) => overdue,
        }
    }
}

/// What [`Watchdog::fail_stalled_run`] decides.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ruling {
    /// Fails the run with this error.
    Fail(RunError),
    /// Holds the warned clock or rule for this long. If it is still overdue then, it warns afresh.
    Extend(Duration),
    /// Stops the agent's current command or model request, and tells it this. That uses one of the
    /// run's `nudges`.
    ///
    /// The run fails with the warning's error if no nudge is left, if the agent cannot be
    /// interrupted, or if it has not taken the message after one more `warning`.
    Interrupt(String),
}

impl Ruling {
    /// What the default watchdog rules: an interrupt where a silent agent can be rescued by one,
    /// and otherwise a failure.
    pub fn default_for(run: &Record, error: RunError) -> Self {
        let is_rule = run
            .watchdog
            .rules
            .iter()
            .any(|rule| rule.code == error.code);
        // With `agent_lost` the agent is at work, and only its output is not getting through.
        if run.can_be_nudged() && !is_rule && error.code != "agent_lost" {
            Self::Interrupt(advice::nudge_advice(run))
        } else {
            Self::Fail(error)
        }
    }
}

/// The part of a [`Watchdog`] that the state machine uses, in a form that can be boxed.
pub(crate) trait Judge {
    fn verdict(&self, run: &RunView<'_>, now: Timestamp) -> Verdict;
    fn rule_verdicts(&self, run: &RunView<'_>, now: Timestamp) -> Vec<Verdict>;
    fn hook_limit(&self) -> Duration;
}

impl<W: Watchdog> Judge for W {
    fn verdict(&self, run: &RunView<'_>, now: Timestamp) -> Verdict {
        self.judge(run, now)
    }

    fn rule_verdicts(&self, run: &RunView<'_>, now: Timestamp) -> Vec<Verdict> {
        self.rules(run, now)
    }

    fn hook_limit(&self) -> Duration {
        self.time_limit()
    }
}
