//! What a watchdog sees of a run, and the default policy.

use super::Verdict;
use crate::{
    engine::{
        config::Config,
        run::{Run, Stage},
        text::quote,
    },
    protocol::{
        Clock, Json, Limit, OpenWork, Phase, RunError, RunId, RunningClock, Seq, Timeout,
        Timestamp, WorkKind,
    },
};

/// A read-only view of a run, for [`Watchdog::judge`](super::Watchdog::judge).
pub struct RunView<'a> {
    pub(crate) run: &'a Run,
    pub(crate) config: &'a Config,
}

impl RunView<'_> {
    /// The run.
    pub fn run_id(&self) -> &RunId {
        self.run.id()
    }

    /// Its thread.
    pub fn thread_id(&self) -> &str {
        &self.run.spec.thread_id
    }

    /// The app's own data.
    pub fn metadata(&self) -> &Json {
        &self.run.spec.metadata
    }

    /// `Starting` or `Active`: no other run is judged.
    pub fn phase(&self) -> Phase {
        self.run.phase()
    }

    /// When it was created.
    pub fn started_at(&self) -> Timestamp {
        self.run.spec.started_at
    }

    /// Its last activity.
    pub fn updated_at(&self) -> Timestamp {
        self.run.progress.updated_at
    }

    /// The agent's last contact of any kind.
    pub fn last_seen_at(&self) -> Option<Timestamp> {
        self.run.last_seen_at()
    }

    /// Its last event.
    pub fn last_seq(&self) -> Seq {
        self.run.progress.last_seq
    }

    /// Its open tool calls and steps, oldest first.
    pub fn open(&self) -> &[OpenWork] {
        self.run.progress.work.listed()
    }

    /// How many of its bridge calls have no answer yet.
    pub fn unanswered_calls(&self) -> usize {
        self.run.progress.calls.len()
    }

    /// The effective value of one of its limits.
    pub fn limit(&self, timeout: Timeout) -> Limit {
        self.run.limit(self.config, timeout)
    }

    /// What the default watchdog says: the warned clock decides while it is still out, and
    /// otherwise the one that is due first.
    pub fn default_verdict(&self, now: Timestamp) -> Verdict {
        self.verdict_among(now, |_| true)
    }

    /// Until when [`Ruling::Extend`](super::Ruling::Extend) last held a clock.
    ///
    /// A judge with several rules should skip one whose clock is held, so that the others are heard.
    pub fn extended_until(&self, clock: Clock) -> Option<Timestamp> {
        let mut extensions = self.run.state.watch.extensions.iter();
        extensions.find_map(|(held, until)| (*held == clock).then_some(*until))
    }

    /// What applies while an override's own verdict is held. Whether a silence matters is the
    /// override's to say, but an agent that has gone, or a run past its limit, must still be noticed.
    pub(crate) fn verdict_without_silence(&self, now: Timestamp) -> Verdict {
        self.verdict_among(now, |clock| matches!(clock, Clock::Heartbeat | Clock::Run))
    }

    /// Replaces the error of a silence while output is known to be on its way.
    pub(crate) fn unheard_error(&self) -> RunError {
        let message = "the agent has output that is not getting through to the coordinator";
        RunError::new("agent_lost", message)
    }

    fn verdict_among(&self, now: Timestamp, counts: fn(Clock) -> bool) -> Verdict {
        let warning = self.run.state.watch.warning.as_ref();
        let warned = warning
            .and_then(|warning| self.running(warning.clock))
            .filter(|warned| counts(warned.clock) && warned.deadline <= now);
        match warned.or_else(|| self.first_due(counts)) {
            None => Verdict::Wait,
            Some(RunningClock { deadline, .. }) if deadline > now => Verdict::LookAgain(deadline),
            Some(RunningClock { clock, .. }) => Verdict::Overdue(clock, self.error(clock)),
        }
    }

    pub(crate) fn clocks(&self) -> impl Iterator<Item = RunningClock> {
        let clocks = [
            Clock::Connect,
            Clock::Heartbeat,
            Clock::Stall,
            Clock::Tool,
            Clock::Run,
        ];
        clocks.into_iter().filter_map(|clock| self.running(clock))
    }

    /// Leaves out a silence that has had its one warning.
    pub(crate) fn first_due(&self, counts: fn(Clock) -> bool) -> Option<RunningClock> {
        let unnoted = self.clocks().filter(|running| {
            counts(running.clock) && !self.run.state.watch.has_noted(running.clock)
        });
        unnoted.min_by_key(|running| running.deadline)
    }

    pub(crate) fn running(&self, clock: Clock) -> Option<RunningClock> {
        let run = self.run;
        let since = match (clock, &run.state.stage) {
            (Clock::Connect, Stage::Starting { since })
            | (Clock::Run, Stage::Starting { since } | Stage::Active { since, .. }) => *since,
            (Clock::Heartbeat, Stage::Active { .. })
                if run.state.agent.beats && !run.is_streaming() =>
            {
                run.unheard_since()?
            }
            (Clock::Stall | Clock::Tool, Stage::Active { contact_at, .. })
                if run.progress.calls.is_empty()
                    && run.progress.work.is_open() == (clock == Clock::Tool) =>
            {
                run.progress.updated_at.max(*contact_at)
            }
            _ => return None,
        };
        let deadline = run
            .state
            .watch
            .extended(clock, self.clock_limit(clock).deadline(since)?);
        Some(RunningClock {
            clock,
            since,
            deadline,
        })
    }

    fn clock_limit(&self, clock: Clock) -> Limit {
        match clock {
            Clock::Connect => self.limit(Timeout::Connect),
            Clock::Stall => self.limit(Timeout::Stall),
            Clock::Tool => self.limit(Timeout::Tool).max(self.limit(Timeout::Stall)),
            Clock::Heartbeat => self.limit(Timeout::Heartbeat),
            Clock::Run => self.limit(Timeout::Run),
            Clock::Custom => Limit::Never,
        }
    }

    fn error(&self, clock: Clock) -> RunError {
        let limit = self.clock_limit(clock);
        let (code, message) = match clock {
            Clock::Connect => {
                let launch = self
                    .run
                    .state
                    .launch
                    .trouble()
                    .map(|trouble| format!("; the last launch: {}", trouble.error));
                let launch = launch.unwrap_or_default();
                (
                    "connect_timeout",
                    format!("no agent made contact within {limit} (the connect limit){launch}"),
                )
            }
            Clock::Stall => (
                "stalled",
                format!("no activity for {limit} (the stall limit), with nothing open"),
            ),
            Clock::Tool => (
                "tool_timeout",
                format!(
                    "no activity for {limit} (the tool limit), with {} open",
                    self.open_names()
                ),
            ),
            Clock::Heartbeat => (
                "agent_lost",
                format!("no contact from the agent for {limit} (the heartbeat limit)"),
            ),
            Clock::Run | Clock::Custom => (
                "run_timeout",
                format!("the run has gone on for over {limit} (the run limit)"),
            ),
        };
        RunError::new(code, message)
    }

    /// Names the newest few, since those are what the agent is stuck in.
    fn open_names(&self) -> String {
        let names = self.open().iter().rev().take(3).map(|work| {
            let kind = if work.kind == WorkKind::Tool {
                "tool"
            } else {
                "step"
            };
            format!("{kind} {}", quote(&work.name))
        });
        let names: Vec<_> = names.collect();
        if names.is_empty() {
            "work".to_owned()
        } else {
            names.join(", ")
        }
    }
}
