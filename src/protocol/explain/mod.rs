//! Works out a run's verdict, and what an extension has to raise.
//!
//! The coordinator does both for its clients. The code is here because the command line does them
//! itself for a coordinator of the first release, which cannot.

mod extension;
mod sentence;
mod words;

use std::time::Duration;

pub use words::{call_phrase, open_phrase, processes_phrase, repetition_phrase, shorten, span};

use super::{
    AgentState, Call, CallOrigin, CallState, Clock, Countdown, CountdownKind, Limit, Phase, Record,
    RunVerdict, RunningClock, Status, Timeout, Timestamp, VerdictLevel,
};

/// A run is working for this long after its last activity, and then quiet.
const WORKING_FOR: Duration = Duration::from_secs(10);
/// How often the supervisor sends a heartbeat, unless the limit is short.
pub const USUAL_BEAT: Duration = Duration::from_secs(10);

/// All that a verdict is drawn from.
pub struct Evidence<'a> {
    /// The run.
    pub record: &'a Record,
    /// The time.
    pub now: Timestamp,
    /// The unanswered call that matters most: the oldest that waits, or else the oldest.
    pub call: Option<UnansweredCall<'a>>,
    /// When the first of the calls that wait for a person or the app will time out.
    pub answer_due: Option<Timestamp>,
    /// A heartbeat is overdue, so the `heartbeat` clock can no longer be expected to be renewed.
    pub has_missed_heartbeat: bool,
    /// The next warning.
    pub forecast: Forecast,
    /// The warning of the record's `watchdog.clock` will end in a nudge.
    pub will_be_nudged: bool,
}

/// What a verdict says of a call.
#[derive(Clone, Copy)]
pub struct UnansweredCall<'a> {
    /// The tool.
    pub name: &'a str,
    /// What it waits for.
    pub state: CallState,
    /// Whose call it is.
    pub origin: Option<CallOrigin>,
    /// Since when.
    pub since: Timestamp,
}

impl<'a> From<&'a Call> for UnansweredCall<'a> {
    fn from(call: &'a Call) -> Self {
        Self {
            name: &call.name,
            state: call.state,
            origin: call.origin,
            since: call.created_at,
        }
    }
}

/// When a run will next be warned, if its agent does nothing more than it does now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Forecast {
    /// By this clock, at this time.
    Warning(Clock, Timestamp),
    /// No clock will run out.
    Never,
    /// The app's own watchdog does not say that far ahead.
    Unknown,
}

impl<'a> Evidence<'a> {
    /// What the record alone shows, on the assumption that the app has the default watchdog. `beat`
    /// is how long the agent takes between heartbeats.
    pub fn of(
        record: &'a Record,
        call: Option<UnansweredCall<'a>>,
        beat: Duration,
        now: Timestamp,
    ) -> Self {
        // A beat is missed when half as long again has passed.
        let patience = half(record.timeouts.get(Timeout::Heartbeat), beat + beat / 2);
        let has_missed_heartbeat = (record.watchdog.clocks.iter()).any(|running| {
            running.clock == Clock::Heartbeat && now.since(running.since) >= patience
        });
        let mut evidence = Self {
            record,
            now,
            call,
            answer_due: None,
            has_missed_heartbeat,
            forecast: Forecast::Never,
            will_be_nudged: record.can_be_nudged(),
        };
        if let Some(next) = evidence.next_clock() {
            evidence.forecast = Forecast::Warning(next.clock, next.deadline);
        }
        evidence
    }

    /// The built-in clock that will be the next to run out.
    fn next_clock(&self) -> Option<&'a RunningClock> {
        let watch = &self.record.watchdog;
        watch.clocks.iter().find(|running| {
            let has_warned = watch.warned && watch.clock == Some(running.clock);
            !has_warned && (running.clock != Clock::Heartbeat || self.has_missed_heartbeat)
        })
    }

    /// The verdict.
    pub fn verdict(&self) -> RunVerdict {
        let (state, label, level) = self.state();
        RunVerdict {
            at: self.now,
            state: state.to_owned(),
            label: label.to_owned(),
            level,
            text: self.sentence(),
            next: self.countdown(),
        }
    }

    fn state(&self) -> (&'static str, &'static str, VerdictLevel) {
        use VerdictLevel::{Ask, Bad, Calm, Good, Idle, Warn};

        let record = self.record;
        let is_waiting = record.waiting_calls > 0;
        let warned = record.watchdog.clock.filter(|_| record.watchdog.warned);
        match (record.status, record.phase, warned) {
            (Status::Completed, ..) if is_waiting => ("waiting", "Completed, waiting", Ask),
            (Status::Failed, ..) if is_waiting => ("waiting", "Failed, waiting", Ask),
            (Status::Aborted, ..) if is_waiting => ("waiting", "Aborted, waiting", Ask),
            (Status::Completed, ..) => ("completed", "Completed", Good),
            (Status::Failed, ..) => ("failed", "Failed", Bad),
            (Status::Aborted, ..) => ("aborted", "Aborted", Idle),
            (_, Phase::Stopping, _) if is_waiting => ("waiting", "Stopping, waiting", Ask),
            (_, Phase::Stopping, _) => ("stopping", "Stopping", Idle),
            _ if record.agent.state == AgentState::Lost => ("dead", "Looks dead", Bad),
            _ if self.has_missed_heartbeat => ("unheard", "No heartbeat", Warn),
            (.., Some(Clock::Connect)) => ("never_connected", "Never connected", Bad),
            (.., Some(Clock::Stall | Clock::Tool)) => ("hung", "Looks hung", Warn),
            (.., Some(Clock::Run)) => ("out_of_time", "Out of time", Warn),
            (.., Some(_)) => ("warned", "Warned", Warn),
            _ if is_waiting => ("waiting", "Waiting", Ask),
            (_, Phase::Queued, _) => ("queued", "Queued", Idle),
            (_, Phase::Starting, _) => ("starting", "Starting", Calm),
            _ if self.is_working() => ("working", "Working", Good),
            _ => ("quiet", "Quiet", Calm),
        }
    }

    fn is_working(&self) -> bool {
        let stall = self.record.timeouts.get(Timeout::Stall);
        self.now.since(self.record.updated_at) < half(stall, WORKING_FOR)
    }

    /// The end of the warning that runs out first, or else the next warning.
    fn countdown(&self) -> Option<Countdown> {
        let watch = &self.record.watchdog;
        let kind = if self.will_be_nudged {
            CountdownKind::Interrupt
        } else {
            CountdownKind::Failure
        };
        let mut first = (watch.clock.zip(watch.deadline))
            .filter(|_| watch.warned)
            .map(|(clock, at)| Countdown { kind, clock, at });
        for at in watch.rules.iter().filter_map(|rule| rule.deadline) {
            if first.is_none_or(|first| at < first.at) {
                first = Some(Countdown {
                    kind: CountdownKind::Failure,
                    clock: Clock::Custom,
                    at,
                });
            }
        }
        first.or(match self.forecast {
            Forecast::Warning(clock, at) => Some(Countdown {
                kind: CountdownKind::Warning,
                clock,
                at,
            }),
            Forecast::Never | Forecast::Unknown => None,
        })
    }
}

/// Half of a limit, and `most` at most.
fn half(limit: Limit, most: Duration) -> Duration {
    limit.duration().map_or(most, |limit| most.min(limit / 2))
}
