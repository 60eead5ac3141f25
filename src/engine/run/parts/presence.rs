//! Whether the agent is there, and whether the coordinator could have heard it.

use std::time::Duration;

use super::listening::RECONNECT;
use crate::{
    engine::{
        fault::Result,
        message::Abilities,
        store::format::{StoredProgress, StoredState},
    },
    protocol::{
        Agent, AgentExit, AgentState, ErrorCode, Processes, Timestamp, explain::USUAL_BEAT,
    },
};

#[derive(Clone)]
pub(crate) struct Presence {
    /// The `Runwarden-Instance` that has claimed the run.
    instance: Option<String>,
    liveness: Liveness,
    link: Link,
    last_seen_at: Option<Timestamp>,
    /// The link's last ping. It is kept apart from `last_seen_at` so that a ping writes nothing.
    pinged_at: Option<Timestamp>,
    /// Before this time the agent may have been unable to reach the coordinator. It is not stored.
    audible_from: Timestamp,
    processes: Option<Processes>,
    /// The longest silence before a heartbeat over HTTP, in seconds, if that is longer than usual.
    slowest_beat: Option<u64>,
}

#[derive(Clone)]
enum Liveness {
    /// It has never sent a heartbeat, so the `heartbeat` clock does not run.
    Assumed,
    /// It sends heartbeats, and is missed when they stop.
    Beating,
    /// It has been missed. An app's own judge can say so of an agent that never sent a heartbeat.
    Lost {
        was_beating: bool,
    },
    Exited(AgentExit),
}

#[derive(Clone, Copy, PartialEq)]
enum Link {
    None,
    Open,
    /// The agent's end closed it at this time. That is not stored.
    Closed(Timestamp),
    /// A restart cut the link, and that was noticed at this time. Its last ping is unknown, so the
    /// `heartbeat` clock counts from here.
    Cut(Timestamp),
}

impl Presence {
    pub fn restore(state: &StoredState, progress: &StoredProgress) -> Self {
        let agent = &state.agent;
        let liveness = match agent.exit.clone() {
            Some(exit) => Liveness::Exited(exit),
            None if agent.lost => Liveness::Lost {
                was_beating: agent.beats,
            },
            None if agent.beats => Liveness::Beating,
            None => Liveness::Assumed,
        };
        let link = if agent.linked {
            Link::Open
        } else {
            agent.link_cut_at.map_or(Link::None, Link::Cut)
        };
        Self {
            instance: agent.instance.clone(),
            liveness,
            link,
            last_seen_at: progress.last_seen_at,
            pinged_at: None,
            audible_from: Timestamp::default(),
            processes: agent.processes,
            slowest_beat: agent.slowest_beat,
        }
    }

    pub fn save(&self, state: &mut StoredState, progress: &mut StoredProgress) {
        let agent = &mut state.agent;
        agent.instance.clone_from(&self.instance);
        agent.beats = self.sends_heartbeats();
        agent.lost = self.is_lost();
        agent.linked = self.is_linked();
        agent.link_cut_at = self.link_cut_at();
        agent.exit = self.exit().cloned();
        agent.processes = self.processes;
        agent.slowest_beat = self.slowest_beat;
        progress.last_seen_at = self.last_seen_at;
    }

    pub fn last_seen_at(&self) -> Option<Timestamp> {
        self.last_seen_at.max(self.pinged_at)
    }

    /// Since when the agent is known to have made no contact.
    pub fn unheard_since(&self) -> Option<Timestamp> {
        self.last_seen_at().max(self.link_cut_at())
    }

    pub fn audible_from(&self) -> Timestamp {
        self.audible_from
    }

    pub fn sends_heartbeats(&self) -> bool {
        matches!(
            self.liveness,
            Liveness::Beating | Liveness::Lost { was_beating: true }
        )
    }

    /// How long the agent may take between heartbeats. An app's own agent can be slower than the
    /// supervisor, and should not seem to miss every beat.
    pub fn beat(&self) -> Duration {
        self.slowest_beat.map_or(USUAL_BEAT, Duration::from_secs)
    }

    /// Call this before the heartbeat is noted as contact.
    pub fn time_heartbeat(&mut self, now: Timestamp) {
        let silence = now.since(self.last_seen_at().unwrap_or(now)).as_secs();
        if !self.is_linked() && silence > self.beat().as_secs() {
            self.slowest_beat = Some(silence);
        }
    }

    pub fn is_lost(&self) -> bool {
        matches!(self.liveness, Liveness::Lost { .. })
    }

    pub fn is_linked(&self) -> bool {
        self.link == Link::Open
    }

    /// When the link closed, if the agent has made no contact since.
    pub fn hung_up_at(&self) -> Option<Timestamp> {
        match self.link {
            Link::Closed(at) if Some(at) >= self.last_seen_at() => Some(at),
            _ => None,
        }
    }

    pub fn exit(&self) -> Option<&AgentExit> {
        match &self.liveness {
            Liveness::Exited(exit) => Some(exit),
            _ => None,
        }
    }

    /// The agent as the record shows it. `seen_now` is set while a runner's stream is open, and
    /// `is_missing` if it is to be shown as lost although no warning has said so.
    pub fn describe(
        &self,
        seen_now: Option<Timestamp>,
        is_missing: bool,
        can: Option<Abilities>,
    ) -> Agent {
        let last_seen_at = seen_now.or(self.last_seen_at());
        let state = match self.liveness {
            Liveness::Exited(_) => AgentState::Exited,
            Liveness::Lost { .. } => AgentState::Lost,
            _ if is_missing => AgentState::Lost,
            _ if last_seen_at.is_some() => AgentState::Alive,
            _ => AgentState::Unknown,
        };
        Agent {
            state,
            last_seen_at,
            exit: self.exit().cloned(),
            can: can.map(Abilities::words),
            processes: self.processes,
        }
    }

    pub fn processes(&self) -> Option<Processes> {
        self.processes
    }

    pub fn note_processes(&mut self, busy: bool, since: Timestamp) {
        if self.processes.is_none_or(|known| known.busy != busy) {
            self.processes = Some(Processes { busy, since });
        }
    }

    /// Whether a `Runwarden-Instance` has claimed the run.
    pub fn is_claimed(&self) -> bool {
        self.instance.is_some()
    }

    pub fn check_claim(&self, instance: Option<&str>) -> Result<()> {
        match self.instance.as_deref() {
            Some(owner) if Some(owner) != instance => Err(ErrorCode::Claimed.because(
                "another agent has claimed this run: the Runwarden-Instance header differs",
            )),
            _ => Ok(()),
        }
    }

    pub fn claim(&mut self, instance: Option<&str>) {
        if self.instance.is_none() {
            self.instance = instance.map(str::to_owned);
        }
    }

    /// Notes any contact. False if it means nothing, because the agent has exited.
    pub fn hear(&mut self, now: Timestamp) -> bool {
        let is_there = self.come_back();
        if is_there {
            self.last_seen_at = Some(now);
        }
        is_there
    }

    /// Notes a ping that the runtime answered. False if it is no news.
    pub fn hear_ping(&mut self, at: Timestamp) -> bool {
        let is_news = Some(at) > self.last_seen_at() && self.come_back();
        if is_news {
            self.pinged_at = Some(at);
        }
        is_news
    }

    /// Has the last ping stored. Call it when the run's row is written anyway: otherwise, once
    /// memory was lost, that same ping would look like news and undo a warning that came after it.
    pub fn keep_last_ping(&mut self) {
        self.last_seen_at = self.last_seen_at();
    }

    pub fn expect_heartbeats(&mut self) {
        match &mut self.liveness {
            Liveness::Assumed => self.liveness = Liveness::Beating,
            Liveness::Lost { was_beating } => *was_beating = true,
            Liveness::Beating | Liveness::Exited(_) => {}
        }
    }

    pub fn miss(&mut self) {
        if self.exit().is_none() {
            self.liveness = Liveness::Lost {
                was_beating: self.sends_heartbeats(),
            };
        }
    }

    pub fn note_exit(&mut self, exit: AgentExit) {
        self.liveness = Liveness::Exited(exit);
        self.processes = None;
    }

    pub fn open_link(&mut self) {
        self.link = Link::Open;
        // The silence before a link opens was an outage, and says nothing of the agent's pace.
        self.slowest_beat = None;
    }

    pub fn close_link(&mut self, now: Timestamp) {
        self.link = Link::Closed(now);
    }

    pub fn note_link_cut(&mut self, now: Timestamp) {
        self.link = Link::Cut(now);
    }

    /// Notes that the coordinator may not have heard the agent until now, because it was down or
    /// could not store anything. Waits that end in a failure then start afresh.
    pub fn note_deafness(&mut self, now: Timestamp) {
        self.audible_from = now + RECONNECT;
    }

    fn come_back(&mut self) -> bool {
        match self.liveness {
            Liveness::Exited(_) => return false,
            Liveness::Lost { was_beating: true } => self.liveness = Liveness::Beating,
            Liveness::Lost { was_beating: false } => self.liveness = Liveness::Assumed,
            Liveness::Assumed | Liveness::Beating => {}
        }
        true
    }

    fn link_cut_at(&self) -> Option<Timestamp> {
        match self.link {
            Link::Cut(at) => Some(at),
            Link::None | Link::Open | Link::Closed(_) => None,
        }
    }
}
