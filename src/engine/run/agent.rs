//! What the agent says: contact, events and its exit.

use super::{AgentRequest, Introduction, Run, Step, parts::Arrival};
use crate::{
    engine::{
        fault::Result,
        log::{AgentEvent, EventKind, parse_batch},
        text::cut,
    },
    protocol::{
        AgentExit, ErrorCode, Exit, Phase, RunError, Signal, Timestamp,
        ag_ui::{Edge, Span},
    },
};

/// How events reached the coordinator.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Agent,
    /// A `RUN_FINISHED` in a runner's stream counts only if the stream ends there.
    Stream,
}

impl Run {
    pub(super) fn hear_agent(
        &mut self,
        agent: Introduction<'_>,
        request: AgentRequest<'_>,
        step: &mut Step<'_>,
    ) -> Result<()> {
        self.presence.check_claim(agent.instance)?;
        match request {
            AgentRequest::Append { offset, body } => {
                let batch = parse_batch(body)?;
                self.claim(agent, step);
                if self.phase() == Phase::Queued {
                    return Err(ErrorCode::Queued
                        .because("the run is queued; send heartbeats until it starts"));
                }
                self.append(self.log.new_events(offset, &batch)?, Source::Agent, step)?;
            }
            // A body that is too large would never be taken, so it is not on its way.
            AgentRequest::AppendMissed {
                cause: ErrorCode::TooLarge,
                ..
            } => {}
            AgentRequest::AppendMissed { offset, .. } => {
                self.log.expect(offset.unwrap_or(self.log.offset()) + 1)
            }
            AgentRequest::Heartbeat { written } => self.hear_heartbeat(agent, written, step),
            AgentRequest::OpenLink { written } => {
                self.hear_heartbeat(agent, written, step);
                self.presence.open_link();
            }
            AgentRequest::Exit(exit) => self.hear_exit(agent, exit, step)?,
        }
        Ok(())
    }

    /// Learns of a ping that the runtime answered. By itself it writes nothing.
    pub fn handle_ping(&mut self, at: Timestamp) {
        if self.presence.hear_ping(at) {
            self.follow_contact(at);
        }
    }

    /// The link has gone without a close, as it does in a restart.
    pub fn handle_link_cut(&mut self, now: Timestamp) {
        self.presence.note_link_cut(now);
    }

    pub(super) fn note_contact(&mut self, now: Timestamp) {
        if self.presence.hear(now) {
            self.follow_contact(now);
        }
    }

    pub(super) fn note_activity(&mut self, now: Timestamp) {
        self.lifecycle.note_activity(now);
        self.watcher.forget_silence();
    }

    /// Stores events that are new. If they would pass the log's limit, it fails the run instead.
    pub(super) fn append(
        &mut self,
        events: &[AgentEvent<'_>],
        source: Source,
        step: &mut Step<'_>,
    ) -> Result<()> {
        let bytes: usize = events.iter().map(|event| event.text.len()).sum();
        self.check_room(bytes, step)?;
        let mut upcoming = bytes + events.len();
        for event in events {
            let is_late = self.ending().is_some();
            let is_terminal = event.kind == EventKind::RunError
                || (event.kind == EventKind::RunFinished && source == Source::Agent);
            if is_terminal && !is_late {
                self.inbox.give_up(&mut self.log, step);
            }
            self.log.append(event, upcoming, self.arrival(), step);
            upcoming -= event.text.len() + 1;
            self.note_facts(event, step);
            if is_terminal && self.can_collect() {
                self.begin_collecting_late(step.now);
                self.collecting.note_last_word();
            }
            if is_late {
                continue;
            }
            match event.kind {
                EventKind::Supervisor => {
                    self.presence.expect_heartbeats();
                    continue;
                }
                // An agent with no supervisor may send these, and that promises no heartbeats.
                EventKind::Usage | EventKind::Processes => continue,
                _ => {}
            }
            self.note_activity(step.now);
            self.streamed_finish = None;
            if is_terminal {
                self.end_with_event(event, step);
            } else if event.kind == EventKind::RunFinished {
                self.streamed_finish = Some((self.log.last_seq(), event.text.into()));
            }
        }
        Ok(())
    }

    fn arrival(&self) -> Arrival {
        match self.ending() {
            None => Arrival::BeforeEnd,
            Some(_) if self.collecting.is_finishing() => Arrival::WhileCollecting,
            Some(_) => Arrival::Late,
        }
    }

    /// Takes what an event says of messages, usage and processes. A late event counts too.
    fn note_facts(&mut self, event: &AgentEvent<'_>, step: &mut Step<'_>) {
        match event.kind {
            EventKind::Receipt => {
                let id = event.receipt().unwrap_or_default();
                if let Some(message) = self.inbox.hear_receipt(&id, &mut self.log, step) {
                    self.note_delivery(message);
                }
            }
            EventKind::Usage => {
                let [usage, cost_usd, done] = event.value(["usage", "costUsd", "done"]);
                self.meter
                    .hear(usage, cost_usd, done == Some("true"), &step.config.prices);
            }
            EventKind::Processes => {
                if let [Some(busy @ ("true" | "false"))] = event.value(["busy"]) {
                    self.presence.note_processes(busy == "true", step.now);
                }
            }
            EventKind::Work(Span::Tool, Edge::Start | Edge::Chunk) => self.meter.note_more_work(),
            _ => {}
        }
    }

    /// Shuts the log and fails the run if `bytes` more would pass the log's limit.
    pub(super) fn check_room(&mut self, bytes: usize, step: &mut Step<'_>) -> Result<()> {
        self.log
            .check_room(bytes, step.config)
            .inspect_err(|fault| {
                self.log.shut();
                self.fail_and_stop(RunError::new("log_limit", &fault.message), step);
            })
    }

    pub(super) fn note_exit(&mut self, exit: AgentExit) {
        self.settling.close_bridge("the agent has exited", exit.at);
        self.presence.note_exit(exit);
        self.lifecycle.release();
        self.log.shut();
    }

    fn hear_heartbeat(&mut self, agent: Introduction<'_>, written: u64, step: &mut Step<'_>) {
        self.presence.time_heartbeat(step.now);
        self.claim(agent, step);
        self.presence.expect_heartbeats();
        self.log.expect(written);
    }

    fn hear_exit(
        &mut self,
        agent: Introduction<'_>,
        exit: Exit,
        step: &mut Step<'_>,
    ) -> Result<()> {
        if self.presence.exit().is_some() {
            return Ok(());
        }
        // Events that a shut log refused will never arrive.
        if let Some(offset) = exit.offset.filter(|_| !self.log.is_shut()) {
            self.log.check_no_gap(offset)?;
        }
        let exit = AgentExit {
            code: exit.code,
            signal: exit.signal.map(|signal| match signal {
                Signal::Name(name) => Signal::Name(cut(&name, 64).to_owned()),
                number => number,
            }),
            error: exit.error.as_ref().map(RunError::bounded),
            at: step.now,
        };
        // The outcome comes first, so that the exit's own error is not hidden by one about what the
        // agent has not declared.
        self.end_for_agent(failure_of(&exit), step);
        self.claim(agent, step);
        self.note_exit(exit);
        Ok(())
    }

    pub(super) fn claim(&mut self, agent: Introduction<'_>, step: &mut Step<'_>) {
        self.presence.claim(agent.instance);
        self.declare(agent.can, step);
        self.note_contact(step.now);
    }

    fn follow_contact(&mut self, at: Timestamp) {
        self.watcher.note_contact();
        self.lifecycle.note_contact(at);
    }
}

/// What an exit means for a run that has had no terminal event.
fn failure_of(exit: &AgentExit) -> Option<RunError> {
    let how = match (exit.code, &exit.signal) {
        _ if exit.error.is_some() => return exit.error.clone(),
        (Some(0), None) => return None,
        (_, Some(signal)) => format!("was killed by signal {signal}"),
        (Some(code), None) => format!("exited with code {code}"),
        (None, None) => "exited with no code".to_owned(),
    };
    Some(RunError::new(
        "agent_exited",
        format!("the agent {how} before it finished the run"),
    ))
}
