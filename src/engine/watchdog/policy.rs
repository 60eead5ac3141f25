//! The built-in clocks, and the verdict that follows from them.

use super::{Judge, RunView, Verdict, loop_error};
use crate::{
    engine::text::quote,
    protocol::{Clock, Limit, OnLoop, Phase, RunError, RunningClock, Timeout, Timestamp, WorkKind},
};

const MOST_RULES: usize = 16;

/// Whether the clock measures a lack of activity, and so follows the run's `onStall`.
pub(crate) fn is_silence(clock: Clock) -> bool {
    matches!(clock, Clock::Stall | Clock::Tool)
}

impl RunView<'_> {
    /// What the default watchdog says: the warned clock decides while it is still out, and
    /// otherwise the one that is due first.
    pub fn default_verdict(&self, now: Timestamp) -> Verdict {
        self.verdict_among(now, |_| true)
    }

    /// The verdict that the coordinator acts on: the judge's, unless it names a clock that is
    /// extended or has already had its one warning.
    pub(crate) fn verdict(&self, judge: &dyn Judge, now: Timestamp) -> Verdict {
        if !self.is_watched() {
            return Verdict::Wait;
        }
        let (clock, error) = match judge.verdict(self, now) {
            // `Other` is only for reading replies, and could not be read back from storage.
            Verdict::Overdue(Clock::Other, error) => (Clock::Custom, error),
            Verdict::Overdue(clock, error) => (clock, error),
            verdict => return verdict,
        };
        // An override may not know of an extension, or that this silence has had its one warning.
        // It then goes on naming that clock, which hides whatever it thinks of the others. Whether
        // a silence matters is for it alone to say, but a lost agent must still be noticed, and
        // the `run` limit must still end the run.
        let meanwhile =
            || self.verdict_among(now, |clock| matches!(clock, Clock::Heartbeat | Clock::Run));
        if self.is_noted(clock) {
            return meanwhile();
        }
        let error = error.bounded();
        let by_code = self
            .rule_extended_until(&error.code)
            .filter(|_| clock == Clock::Custom);
        if let Some(until) = self
            .extended_until(clock)
            .max(by_code)
            .filter(|until| *until > now)
        {
            return meanwhile().or_look_again(until);
        }
        if self.is_unheard(clock) {
            let message = "the agent has output that is not getting through to the coordinator";
            return Verdict::Overdue(clock, RunError::new("agent_lost", message));
        }
        Verdict::Overdue(clock, error)
    }

    /// The verdicts of the named rules: the one against loops, and then the app's.
    pub(crate) fn rule_verdicts(&self, judge: &dyn Judge, now: Timestamp) -> Vec<Verdict> {
        if !self.is_watched() {
            return Vec::new();
        }
        let looping = (self.repetition())
            .filter(|_| self.facts.limits.on_loop() == OnLoop::Stop)
            .map(|repetition| Verdict::Overdue(Clock::Custom, loop_error(repetition)));
        let own = judge.rule_verdicts(self, now).into_iter().take(MOST_RULES);
        let verdicts = looping.into_iter().chain(own).map(|verdict| {
            let Verdict::Overdue(_, error) = verdict else {
                return verdict;
            };
            let error = error.bounded();
            let held = self
                .rule_extended_until(&error.code)
                .filter(|until| *until > now);
            held.map_or(Verdict::Overdue(Clock::Custom, error), Verdict::LookAgain)
        });
        verdicts.collect()
    }

    fn is_watched(&self) -> bool {
        matches!(self.facts.phase, Phase::Starting | Phase::Active)
    }

    /// Whether the clock measures a silence that is the network's fault and not the agent's.
    pub(crate) fn is_unheard(&self, clock: Clock) -> bool {
        is_silence(clock) && self.facts.has_unheard_output
    }

    fn is_noted(&self, clock: Clock) -> bool {
        is_silence(clock) && self.facts.is_silence_noted
    }

    fn verdict_among(&self, now: Timestamp, counts: fn(Clock) -> bool) -> Verdict {
        let warned = (self.facts.warned)
            .and_then(|clock| self.running(clock))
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
    fn first_due(&self, counts: fn(Clock) -> bool) -> Option<RunningClock> {
        self.clocks()
            .filter(|running| counts(running.clock) && !self.is_noted(running.clock))
            .min_by_key(|running| running.deadline)
    }

    /// `None` if the clock is not running, or has no limit.
    pub(crate) fn running(&self, clock: Clock) -> Option<RunningClock> {
        let facts = &self.facts;
        let since = match clock {
            Clock::Connect if facts.phase == Phase::Starting => facts.left_queue_at?,
            Clock::Run => facts.left_queue_at?,
            Clock::Heartbeat if facts.phase == Phase::Active => facts.heartbeat_missed_since?,
            Clock::Stall | Clock::Tool
                if facts.unanswered_calls == 0 && facts.has_open_work == (clock == Clock::Tool) =>
            {
                facts.first_contact_at?.max(facts.updated_at)
            }
            _ => return None,
        };
        let deadline = self.clock_limit(clock).deadline(since)?;
        let deadline = deadline.max(self.extended_until(clock).unwrap_or_default());
        Some(RunningClock {
            clock,
            since,
            deadline,
        })
    }

    fn clock_limit(&self, clock: Clock) -> Limit {
        let limit = |timeout| self.facts.limits.get(timeout);
        match clock {
            Clock::Tool => limit(Timeout::Tool).max(limit(Timeout::Stall)),
            _ => clock.timeout().map_or(Limit::Never, limit),
        }
    }

    fn error(&self, clock: Clock) -> RunError {
        let limit = self.clock_limit(clock);
        let (code, message) = match clock {
            Clock::Connect => {
                let launch = self
                    .facts
                    .launch_error
                    .map(|why| format!("; the last launch: {why}"));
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
            _ => (
                "run_timeout",
                format!("the run has gone on for over {limit} (the run limit)"),
            ),
        };
        RunError::new(code, message)
    }

    /// Names the newest few, since those are what the agent is stuck in.
    fn open_names(&self) -> String {
        let names = self.facts.open.iter().rev().take(3).map(|work| {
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
