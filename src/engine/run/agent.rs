//! Inputs from the agent: contact, events and its exit.

use std::time::Duration;

use super::{Run, Stage, Step};
use crate::{
    engine::{
        fault::{Fault, Result},
        log::{Event, Kind},
        text::{cut, size},
    },
    protocol::{AgentExit, Clock, ErrorCode, Exit, RunError, Signal, Timestamp},
};

/// How long an agent may take to come back once the coordinator has: the supervisor's longest
/// pause between attempts.
pub(super) const RECONNECT: Duration = Duration::from_secs(5);

impl Run {
    /// Notes that the coordinator may not have heard the agent until now, because it was down or
    /// could not store anything. Waits that end in a failure then start afresh.
    pub fn handle_deafness(&mut self, now: Timestamp) {
        self.memory.audible_from = now + RECONNECT;
    }

    /// Notes that the agent has produced at least this many events.
    pub fn handle_written(&mut self, instance: Option<&str>, written: u64) {
        if written > self.progress.offset && self.check_claim(instance).is_ok() {
            self.progress.written = self.progress.written.max(Some(written));
        }
    }

    /// Notes an append at `offset` whose body could not be read.
    pub fn handle_append_missed(&mut self, instance: Option<&str>, offset: Option<u64>) {
        self.handle_written(instance, offset.unwrap_or(self.progress.offset) + 1);
    }

    pub fn last_seen_at(&self) -> Option<Timestamp> {
        self.progress.last_seen_at.max(self.memory.pinged_at)
    }

    /// Since when the agent is known to have made no contact.
    pub fn unheard_since(&self) -> Option<Timestamp> {
        self.last_seen_at().max(self.state.agent.link_cut_at)
    }

    pub fn handle_heartbeat(&mut self, instance: Option<&str>, step: &mut Step<'_>) -> Result<()> {
        self.check_claim(instance)?;
        self.claim(instance, step.now);
        self.state.agent.beats = true;
        Ok(())
    }

    pub fn handle_link_open(&mut self, instance: Option<&str>, step: &mut Step<'_>) -> Result<()> {
        self.handle_heartbeat(instance, step)?;
        self.state.agent.linked = true;
        Ok(())
    }

    /// Learns of a ping that was answered while the object slept. By itself it writes nothing.
    pub fn handle_ping(&mut self, at: Timestamp) {
        if Some(at) > self.last_seen_at() && self.state.agent.exit.is_none() {
            self.memory.pinged_at = Some(at);
            self.heard(at);
        }
    }

    /// Stores the last ping with a change of state. Otherwise, once memory was lost, that same ping
    /// would look like news, and undo a warning that came after it.
    pub fn keep_last_ping(&mut self) {
        self.progress.last_seen_at = self.last_seen_at();
    }

    /// `cut_at` is set if the link went without a close, so that its last ping is unknown.
    pub fn handle_link_gone(&mut self, cut_at: Option<Timestamp>) {
        self.state.agent.linked = false;
        self.state.agent.link_cut_at = cut_at;
    }

    /// A refused append still counts as contact, and one over the log's limit fails the run.
    pub fn handle_append(
        &mut self,
        instance: Option<&str>,
        offset: Option<u64>,
        batch: &[Event<'_>],
        step: &mut Step<'_>,
    ) -> Result<()> {
        self.check_claim(instance)?;
        self.claim(instance, step.now);
        if self.state.stage == Stage::Queued {
            return Err(
                ErrorCode::Queued.because("the run is queued; send heartbeats until it starts")
            );
        }
        let stored = self.progress.offset;
        let offset = offset.unwrap_or(stored);
        let repeated = usize::try_from(stored.saturating_sub(offset)).unwrap_or(usize::MAX);
        let fresh = batch.get(repeated..).unwrap_or_default();
        if self.state.log_shut && (offset > stored || !fresh.is_empty()) {
            return Err(ErrorCode::Closed.because("the run's log is shut"));
        }
        self.check_offset(offset)?;
        self.record_events(fresh, false, step)
    }

    pub fn handle_exit(
        &mut self,
        instance: Option<&str>,
        exit: &Exit,
        step: &mut Step<'_>,
    ) -> Result<()> {
        self.check_claim(instance)?;
        if self.state.agent.exit.is_some() {
            return Ok(());
        }
        // Events that a shut log refused will never arrive.
        if let Some(offset) = exit.offset.filter(|_| !self.state.log_shut) {
            self.check_offset(offset)?;
        }
        self.claim(instance, step.now);
        let signal = exit.signal.as_ref().map(|signal| match signal {
            Signal::Name(name) => Signal::Name(cut(name, 64).to_owned()),
            number => number.clone(),
        });
        let error = exit.error.as_ref().map(RunError::bounded);
        let failure = error.clone().or_else(|| {
            let how = match (exit.code, &signal) {
                (Some(0), None) => return None,
                (_, Some(signal)) => format!("was killed by signal {signal}"),
                (Some(code), None) => format!("exited with code {code}"),
                (None, None) => "exited with no code".to_owned(),
            };
            Some(RunError::new(
                "agent_exited",
                format!("the agent {how} before it finished the run"),
            ))
        });
        self.end_for_agent(failure, step);
        self.agent_gone(
            AgentExit {
                code: exit.code,
                signal,
                error,
                at: step.now,
            },
            step,
        );
        Ok(())
    }

    pub(super) fn agent_gone(&mut self, exit: AgentExit, step: &mut Step<'_>) {
        self.state.agent.exit = Some(exit);
        self.state.agent.out_of_the_way = true;
        self.state.log_shut = true;
        self.close_bridge("the agent has exited", step);
    }

    /// Stores new events. With `streamed`, a `RUN_FINISHED` counts only if the stream ends there.
    pub(super) fn record_events(
        &mut self,
        events: &[Event<'_>],
        streamed: bool,
        step: &mut Step<'_>,
    ) -> Result<()> {
        let bytes: usize = events.iter().map(|event| event.text.len()).sum();
        self.check_room(bytes, step)?;
        let mut upcoming = bytes + events.len();
        for event in events {
            self.write(event.text, upcoming, step);
            upcoming -= event.text.len() + 1;
            self.progress.offset += 1;
            let offset = self.progress.offset;
            self.progress.written.take_if(|written| *written <= offset);
            if self.ending().is_some() {
                self.progress.late_events += 1;
                continue;
            }
            if event.kind == Kind::Supervisor {
                self.state.agent.beats = true;
                continue;
            }
            self.note_activity(step.now);
            self.memory.finished = None;
            match event.kind {
                Kind::RunFinished if streamed => {
                    self.memory.finished = Some((self.progress.last_seq, event.text.into()));
                }
                Kind::RunFinished | Kind::RunError => self.end_with_event(event, step),
                Kind::Work(span, edge) => {
                    self.progress.work.observe(span, edge, event.text, step.now)
                }
                Kind::Output | Kind::Supervisor => {}
            }
        }
        Ok(())
    }

    /// Shuts the log and fails the run if `bytes` more would pass the log's limit.
    pub(super) fn check_room(&mut self, bytes: usize, step: &mut Step<'_>) -> Result<()> {
        let limit = step.config.max_log_bytes;
        if bytes == 0 || self.progress.bytes + bytes as u64 <= limit {
            return Ok(());
        }
        let message = format!(
            "the run's log would pass its limit of {} (MAX_LOG_BYTES)",
            size(limit)
        );
        self.state.log_shut = true;
        self.fail_and_stop(RunError::new("log_limit", &message), step);
        Err(ErrorCode::LogLimit.because(message))
    }

    pub(super) fn note_contact(&mut self, now: Timestamp) {
        if self.state.agent.exit.is_none() {
            self.progress.last_seen_at = Some(now);
            self.heard(now);
        }
    }

    pub(super) fn note_activity(&mut self, now: Timestamp) {
        if self.ending().is_none() {
            self.progress.updated_at = now;
            self.state.watch.noted = None;
        }
    }

    fn heard(&mut self, at: Timestamp) {
        self.state.agent.lost = false;

        // The verdict alone would miss a ping that was followed by another long silence.
        self.state
            .watch
            .warning
            .take_if(|warning| warning.clock == Clock::Heartbeat);
        if let Stage::Starting { since } = self.state.stage
            && at >= since
        {
            self.state.stage = Stage::Active {
                since,
                contact_at: at,
            };
        }
    }

    fn check_claim(&self, instance: Option<&str>) -> Result<()> {
        match self.state.agent.instance.as_deref() {
            Some(owner) if Some(owner) != instance => Err(ErrorCode::Claimed.because(
                "another agent has claimed this run: the Runwarden-Instance header differs",
            )),
            _ => Ok(()),
        }
    }

    fn claim(&mut self, instance: Option<&str>, now: Timestamp) {
        if self.state.agent.instance.is_none() {
            self.state.agent.instance = instance.map(str::to_owned);
        }
        self.note_contact(now);
    }

    fn check_offset(&self, offset: u64) -> Result<()> {
        let stored = self.progress.offset;
        if offset <= stored {
            return Ok(());
        }
        let message = format!("offset {offset} leaves a gap: send the events from offset {stored}");
        Err(Fault {
            offset: Some(stored),
            ..ErrorCode::OffsetGap.because(message)
        })
    }
}
