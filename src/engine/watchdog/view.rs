//! What a watchdog sees of a run.

use crate::{
    engine::config::Limits,
    protocol::{
        Clock, Json, Limit, OpenWork, Phase, Processes, Repetition, RunId, Seq, Timeout, Timestamp,
    },
};

/// A read-only view of a run, for [`Watchdog::judge`](super::Watchdog::judge).
pub struct RunView<'a> {
    pub(crate) facts: Facts<'a>,
}

/// All that a verdict may depend on.
pub(crate) struct Facts<'a> {
    pub id: &'a RunId,
    pub thread_id: &'a str,
    pub metadata: &'a Json,
    pub limits: Limits<'a>,
    pub phase: Phase,
    pub started_at: Timestamp,
    /// Set while the run is starting or active.
    pub left_queue_at: Option<Timestamp>,
    /// Set while the run is active.
    pub first_contact_at: Option<Timestamp>,
    pub updated_at: Timestamp,
    pub last_seen_at: Option<Timestamp>,
    /// Since when the agent has made no contact, if it is expected to send heartbeats.
    pub heartbeat_missed_since: Option<Timestamp>,
    pub last_seq: Seq,
    pub open: &'a [OpenWork],
    /// Work may be open that `open` has no room for.
    pub has_open_work: bool,
    /// The agent has produced events that have not arrived.
    pub has_unheard_output: bool,
    pub unanswered_calls: usize,
    pub launch_error: Option<&'a str>,
    /// The clock of the warning that stands.
    pub warned: Option<Clock>,
    /// Under `onStall: "warn"`, the present silence has had its one warning.
    pub is_silence_noted: bool,
    pub extensions: &'a [(Clock, Timestamp)],
    pub rule_extensions: &'a [(String, Timestamp)],
    pub usage: Option<&'a Json>,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
    pub repetition: Option<Repetition>,
    pub processes: Option<Processes>,
    pub nudges_used: u32,
}

impl RunView<'_> {
    /// The run.
    pub fn run_id(&self) -> &RunId {
        self.facts.id
    }

    /// Its thread.
    pub fn thread_id(&self) -> &str {
        self.facts.thread_id
    }

    /// The app's own data.
    pub fn metadata(&self) -> &Json {
        self.facts.metadata
    }

    /// `Starting` or `Active`: no other run is judged.
    pub fn phase(&self) -> Phase {
        self.facts.phase
    }

    /// When it was created.
    pub fn started_at(&self) -> Timestamp {
        self.facts.started_at
    }

    /// Its last activity.
    pub fn updated_at(&self) -> Timestamp {
        self.facts.updated_at
    }

    /// The agent's last contact of any kind.
    pub fn last_seen_at(&self) -> Option<Timestamp> {
        self.facts.last_seen_at
    }

    /// Its last event.
    pub fn last_seq(&self) -> Seq {
        self.facts.last_seq
    }

    /// Its open tool calls, steps and subagents, oldest first.
    pub fn open(&self) -> &[OpenWork] {
        self.facts.open
    }

    /// How many of its bridge calls have no answer yet.
    pub fn unanswered_calls(&self) -> usize {
        self.facts.unanswered_calls
    }

    /// The tokens that it has used so far, in AG-UI's shape.
    pub fn usage(&self) -> Option<&Json> {
        self.facts.usage
    }

    /// The sum of those tokens, which a budget counts.
    pub fn tokens(&self) -> u64 {
        self.facts.tokens
    }

    /// What it has cost so far, if that is known.
    pub fn cost_usd(&self) -> Option<f64> {
        self.facts.cost_usd
    }

    /// The loop that its agent is in, whatever its `onLoop` is.
    pub fn repetition(&self) -> Option<&Repetition> {
        self.facts.repetition.as_ref()
    }

    /// Whether its agent's commands are working, once the supervisor has said.
    pub fn processes(&self) -> Option<Processes> {
        self.facts.processes
    }

    /// How often its agent has been interrupted by the watchdog.
    pub fn nudges_used(&self) -> u32 {
        self.facts.nudges_used
    }

    /// The effective value of one of its limits.
    pub fn limit(&self, timeout: Timeout) -> Limit {
        self.facts.limits.get(timeout)
    }

    /// Until when [`Ruling::Extend`](super::Ruling::Extend) last held a built-in clock.
    pub fn extended_until(&self, clock: Clock) -> Option<Timestamp> {
        let mut extensions = self.facts.extensions.iter();
        extensions.find_map(|(held, until)| (*held == clock).then_some(*until))
    }

    /// The same for the named rule that has this code.
    pub fn rule_extended_until(&self, code: &str) -> Option<Timestamp> {
        let mut extensions = self.facts.rule_extensions.iter();
        extensions.find_map(|(held, until)| (held == code).then_some(*until))
    }
}
