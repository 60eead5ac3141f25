//! A run as the wire shows it.

use super::Run;
use crate::{
    engine::{
        bridge::{Outcome, StoredCall},
        config::Config,
        text::cut,
    },
    protocol::{
        Ack, Agent, AgentState, Bridge, BridgeState, Call, Created, Record, RunError, Seq, Status,
        Summary, Timeout, Timeouts, Timestamp, Watch,
    },
};

/// Keeps a page of summaries, and a batch for the index, well inside a request.
const SUMMARY_MESSAGE_BYTES: usize = 512;

impl Run {
    pub fn status(&self) -> Status {
        self.ending()
            .map_or(Status::Running, |ending| ending.status)
    }

    /// The last event that a viewer gets, with or without late events.
    pub fn last_seq(&self, late: bool) -> Seq {
        self.ending()
            .filter(|_| !late)
            .map_or(self.progress.last_seq, |ending| ending.last_seq)
    }

    /// Whether a tail that has sent everything is over.
    pub fn ends_tails(&self, late: bool) -> bool {
        if late {
            self.is_closed()
        } else {
            self.ending().is_some()
        }
    }

    pub fn is_warned(&self) -> bool {
        self.state.watch.warning.is_some() || self.state.watch.noted.is_some()
    }

    pub fn record(&self, config: &Config, now: Timestamp) -> Record {
        let ending = self.ending();
        Record {
            run_id: self.id().clone(),
            thread_id: self.spec.thread_id.clone(),
            status: self.status(),
            phase: self.phase(),
            started_at: self.spec.started_at,
            updated_at: self.progress.updated_at,
            finished_at: ending.map(|ending| ending.at),
            last_seq: self.last_seq(false),
            error: ending.and_then(|ending| ending.error.clone()),
            result: ending.and_then(|ending| ending.result.clone()),
            usage: ending.and_then(|ending| ending.usage.clone()),
            metadata: self.spec.metadata.clone(),
            timeouts: Timeouts::new(
                Timeout::ALL.map(|timeout| (timeout, self.limit(config, timeout))),
            ),
            on_stall: self.on_stall(config),
            late_events: self.progress.late_events,
            waiting_calls: self.waiting_calls(),
            agent: self.agent(now),
            bridge: self.bridge(config, now),
            watchdog: self.watchdog(config),
            launch: self.state.launch.trouble(),
        }
    }

    pub fn summary(&self) -> Summary {
        let error = self.ending().and_then(|ending| ending.error.as_ref());
        Summary {
            run_id: self.id().clone(),
            thread_id: self.spec.thread_id.clone(),
            status: self.status(),
            phase: self.phase(),
            started_at: self.spec.started_at,
            updated_at: self.progress.updated_at,
            finished_at: self.ending().map(|ending| ending.at),
            error: error.map(|error| {
                RunError::new(&error.code, cut(&error.message, SUMMARY_MESSAGE_BYTES))
            }),
            warned: self.is_warned(),
            waiting_calls: self.waiting_calls(),
        }
    }

    pub fn ack(&self, config: &Config) -> Ack {
        let heartbeat = self.limit(config, Timeout::Heartbeat).duration();
        Ack {
            offset: self.progress.offset,
            last_seq: self.last_seq(false),
            status: self.status(),
            phase: self.phase(),
            stop: self.state.stop.as_ref().map(|order| order.stop.clone()),
            heartbeat_ms: heartbeat.map(|limit| limit.as_millis() as u64),
        }
    }

    pub fn created(&self, config: &Config) -> Created {
        let tokens = self.spec.tokens.clone();
        Created {
            run_id: self.id().clone(),
            thread_id: self.spec.thread_id.clone(),
            agent_url: self.url(config, "_agent"),
            bridge_url: self.url(config, "_bridge"),
            agent_token: tokens.agent,
            bridge_token: tokens.bridge,
            viewer_token: tokens.viewer,
        }
    }

    pub fn url(&self, config: &Config, route: &str) -> String {
        format!(
            "{}/{route}/{}",
            config.public_url.as_ref().unwrap_or(&self.spec.origin),
            self.id()
        )
    }

    pub fn call(&self, call: StoredCall) -> Call {
        let (result, structured_content, error) = match call.outcome.map(Outcome::into_result) {
            Some(Ok((result, structured))) => (Some(result), structured, None),
            Some(Err(error)) => (None, None, Some(error)),
            None => (None, None, None),
        };
        Call {
            call_id: self.call_id(call.number),
            name: call.name,
            args: call.args,
            state: call.state,
            created_at: call.created_at,
            result,
            structured_content,
            error,
        }
    }

    fn agent(&self, now: Timestamp) -> Agent {
        let facts = &self.state.agent;
        let last_seen_at = if self.is_streaming() {
            Some(now)
        } else {
            self.last_seen_at()
        };
        let state = match last_seen_at {
            _ if facts.exit.is_some() => AgentState::Exited,
            _ if facts.lost => AgentState::Lost,
            Some(_) => AgentState::Alive,
            None => AgentState::Unknown,
        };
        Agent {
            state,
            last_seen_at,
            exit: facts.exit.clone(),
        }
    }

    fn bridge(&self, config: &Config, now: Timestamp) -> Bridge {
        let Some(closes_at) = self.closes_at(config, now) else {
            let state = if self.state.closure.is_some() {
                BridgeState::Closed
            } else {
                BridgeState::Open
            };
            return Bridge {
                state,
                closes_at: None,
            };
        };
        let cancel = self.state.stop.as_ref().filter(|order| order.cancelled);
        let closes_at = cancel.map_or(closes_at, |order| order.window_ends.min(closes_at));
        Bridge {
            state: BridgeState::Lingering,
            closes_at: Some(closes_at),
        }
    }

    fn watchdog(&self, config: &Config) -> Watch {
        let view = self.view(config);
        let mut clocks: Vec<_> = view.clocks().collect();
        clocks.sort_by_key(|running| running.deadline);
        let (clock, deadline) = match (&self.state.watch.warning, self.state.watch.noted) {
            (Some(warning), _) => (
                Some(warning.clock),
                Some(self.warning_deadline(warning, config)),
            ),
            (None, Some(clock)) => (Some(clock), None),
            (None, None) => view
                .first_due(|_| true)
                .map(|first| (first.clock, first.deadline))
                .unzip(),
        };
        Watch {
            clock,
            deadline,
            warned: self.is_warned(),
            open: self.progress.work.listed().to_vec(),
            clocks,
        }
    }
}
