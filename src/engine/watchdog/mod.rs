//! The [`Watchdog`] trait, through which an app changes when and how runs are failed.

mod policy;
mod view;

use std::time::Duration;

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
///             Ruling::Fail(error)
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
    /// clocks, so the default `heartbeat` and `run` clocks apply meanwhile. To decide those too,
    /// skip a rule for as long as [`RunView::extended_until`] lies ahead.
    fn judge(&self, run: &RunView<'_>, now: Timestamp) -> Verdict {
        run.default_verdict(now)
    }

    /// The last word on a run whose warning has run out, and which is about to fail with `error`.
    ///
    /// The ruling is dropped if the cause has gone by the time it comes. If this errs or overruns
    /// [`time_limit`](Self::time_limit), the run fails with `error`. If a restart or a panic cuts
    /// it off, it is asked again, three times in all.
    async fn fail_stalled_run(&self, run: &Record, error: RunError) -> Result<Ruling, BoxError> {
        let _ = run;
        Ok(Ruling::Fail(error))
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
    /// Holds the warned clock for this long. If it is still overdue then, it warns afresh.
    Extend(Duration),
}

/// The part of a [`Watchdog`] that the state machine uses, in a form that can be boxed.
pub(crate) trait Judge {
    fn verdict(&self, run: &RunView<'_>, now: Timestamp) -> Verdict;
    fn hook_limit(&self) -> Duration;
}

impl<W: Watchdog> Judge for W {
    fn verdict(&self, run: &RunView<'_>, now: Timestamp) -> Verdict {
        self.judge(run, now)
    }

    fn hook_limit(&self) -> Duration {
        self.time_limit()
    }
}
