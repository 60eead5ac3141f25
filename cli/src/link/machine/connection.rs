//! One connection: what has been sent on it, and when the next request is due.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::{
    batches::{Batch, Batches},
    dialer::Transport,
};
use crate::{
    client::Backoff,
    link::{backlog::Backlog, wire::Request},
    spool::Position,
};

/// How long the connection may be silent once the agent has gone. The usual limit is longer than
/// the supervisor waits for its exit to be delivered, so a dead connection would lose the exit.
const SILENCE_AT_END: Duration = Duration::from_secs(3);

/// A request that awaits its reply.
#[derive(Clone, Copy, Debug)]
pub enum Sent {
    Batch(Batch),
    Heartbeat,
    Exit,
}

pub struct Connection {
    transport: Transport,
    opened_at: Instant,
    last_heard: Option<Instant>,
    /// Each with the time at which it was sent, oldest first.
    unanswered: VecDeque<(Sent, Instant)>,
    /// Where the next batch starts.
    next: Position,
    last_batch: Option<Instant>,
    /// Set while a batch that is not full waits for the flush interval.
    batch_due: Option<Instant>,
    last_heartbeat: Option<Instant>,
    last_side_heartbeat: Option<Instant>,
    /// When the agent exited, if this connection was open by then.
    agent_exited_at: Option<Instant>,
    is_exit_sent: bool,
}

impl Connection {
    pub fn new(transport: Transport, now: Instant) -> Self {
        // Opening a socket counts as a heartbeat, and the coordinator has answered it.
        let greeted = (transport == Transport::Socket).then_some(now);
        Self {
            transport,
            opened_at: now,
            last_heard: greeted,
            unanswered: VecDeque::new(),
            next: Position::default(),
            last_batch: None,
            batch_due: None,
            last_heartbeat: greeted,
            last_side_heartbeat: None,
            agent_exited_at: None,
            is_exit_sent: false,
        }
    }

    pub fn is_socket(&self) -> bool {
        self.transport == Transport::Socket
    }

    /// Where the next batch starts.
    pub fn next(&self) -> Position {
        self.next
    }

    pub fn has_been_answered(&self) -> bool {
        self.last_heard.is_some()
    }

    pub fn handle_heard(&mut self, now: Instant) {
        self.last_heard = Some(now);
    }

    pub fn handle_agent_exit(&mut self, now: Instant) {
        self.agent_exited_at = Some(now);
    }

    /// Takes the request that a reply has just answered.
    pub fn take_answered(&mut self) -> Option<Sent> {
        self.unanswered.pop_front().map(|(sent, _)| sent)
    }

    /// The oldest batch that awaits its reply, and when it was sent.
    pub fn oldest_batch(&self) -> Option<(Batch, Instant)> {
        self.unanswered.iter().find_map(|(sent, at)| match sent {
            Sent::Batch(batch) => Some((*batch, *at)),
            _ => None,
        })
    }

    pub fn silent_since(&self) -> Instant {
        self.last_heard.unwrap_or(self.opened_at)
    }

    /// When to give this connection up because the agent has exited and nothing is heard. One that
    /// opens after the exit has no such deadline, since it may just be slow.
    pub fn end_deadline(&self) -> Option<Instant> {
        Some(self.agent_exited_at?.max(self.silent_since()) + SILENCE_AT_END)
    }

    /// The heartbeat to send on this connection, if one is due.
    pub fn poll_heartbeat(
        &mut self,
        interval: Duration,
        written: u64,
        now: Instant,
    ) -> Option<Request> {
        if self.heartbeat_due(interval) > now {
            return None;
        }
        self.last_heartbeat = Some(now);
        if self.is_socket() {
            return Some(Request::Ping);
        }
        // HTTP requests go one at a time, so a second heartbeat would only wait behind the first.
        let mut unanswered = self.unanswered.iter();
        if unanswered.any(|(sent, _)| matches!(sent, Sent::Heartbeat)) {
            return None;
        }
        self.unanswered.push_back((Sent::Heartbeat, now));
        Some(Request::Heartbeat { written })
    }

    fn heartbeat_due(&self, interval: Duration) -> Instant {
        self.last_heartbeat
            .map_or(self.opened_at, |last| last + interval)
    }

    /// Whether to send a heartbeat beside this connection, as a request of its own. Call this
    /// before [`Self::poll_heartbeat`].
    pub fn poll_side_heartbeat(&mut self, interval: Duration, now: Instant) -> bool {
        let is_due = self
            .side_heartbeat_due(interval)
            .is_some_and(|due| due <= now);
        if is_due {
            self.last_side_heartbeat = Some(now);
        }
        is_due
    }

    /// A connection that is dead or clogged may not be given up for minutes, and the coordinator
    /// must not take the agent for dead or silent meanwhile. So once a heartbeat or a batch has been
    /// unanswered for one interval, a side heartbeat goes out every interval.
    fn side_heartbeat_due(&self, interval: Duration) -> Option<Instant> {
        if !self.has_been_answered() {
            // This is still an attempt to reconnect, and those are at most one backoff apart.
            let last = self.last_side_heartbeat.unwrap_or(self.opened_at);
            return Some(last + interval.min(Backoff::LONGEST));
        }
        let heartbeat = self.last_heartbeat.filter(|at| Some(*at) > self.last_heard);
        let batch = self.oldest_batch().map(|(_, at)| at);
        let waiting_since = heartbeat.into_iter().chain(batch).min()?;
        let last = self.last_side_heartbeat.unwrap_or(waiting_since);
        Some(waiting_since.max(last) + interval)
    }

    /// The next batch, if one is due.
    pub fn poll_batch(
        &mut self,
        batches: &Batches,
        backlog: &impl Backlog,
        flush_interval: Duration,
        now: Instant,
    ) -> anyhow::Result<Option<Request>> {
        self.batch_due = None;
        if self.next.offset <= batches.stored().offset {
            self.next = batches.stored();
        }
        let waiting = backlog.end().byte - self.next.byte;
        // Over HTTP, small batches would queue up behind one slow round trip.
        let is_busy = !self.is_socket() && !self.unanswered.is_empty();
        let Some(limit) = batches.room(self.next).filter(|_| waiting > 0 && !is_busy) else {
            return Ok(None);
        };
        let due = self.last_batch.map_or(now, |last| last + flush_interval);
        if due > now && waiting < limit && backlog.exit().is_none() {
            self.batch_due = Some(due);
            return Ok(None);
        }
        let (batch, events) = batches.read(backlog, self.next, limit)?;
        self.unanswered.push_back((Sent::Batch(batch), now));
        self.next = batch.end;
        self.last_batch = Some(now);
        let offset = batch.start.offset;
        Ok(Some(Request::Append { offset, events }))
    }

    /// The exit, once every event has been sent or the log takes no more.
    pub fn poll_exit(
        &mut self,
        backlog: &impl Backlog,
        is_log_closed: bool,
        now: Instant,
    ) -> Option<Request> {
        if is_log_closed {
            self.batch_due = None;
        }
        if self.is_exit_sent || (self.next.byte < backlog.end().byte && !is_log_closed) {
            return None;
        }
        let mut exit = backlog.exit()?.clone();
        exit.offset = (!is_log_closed).then_some(backlog.end().offset);
        self.unanswered.push_back((Sent::Exit, now));
        self.is_exit_sent = true;
        Some(Request::Exit(exit))
    }

    /// When one of the `poll_` methods, or [`Self::end_deadline`], next needs a look.
    pub fn deadline(&self, heartbeat_interval: Duration) -> Instant {
        let side_heartbeat = self.side_heartbeat_due(heartbeat_interval);
        [side_heartbeat, self.batch_due, self.end_deadline()]
            .into_iter()
            .flatten()
            .fold(self.heartbeat_due(heartbeat_interval), Instant::min)
    }
}
