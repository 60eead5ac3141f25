//! The link's logic, without sockets or a clock.
//!
//! The loop in `link/task.rs` repeats these steps:
//!
//! 1. Call [`Machine::handle_tick`], which does whatever is due.
//! 2. Carry out each [`Output`] of [`Machine::poll_output`], in order.
//! 3. Publish [`Machine::standing`], and stop if it has an `end`.
//! 4. Wait for a new event in the journal, for [`Machine::poll_timeout`], or for something from the
//!    network. Pass the last to its `handle_` method.

mod batches;
mod connection;
mod dialer;
mod refusal;
mod replies;
mod standing;
#[cfg(test)]
mod tests;

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use batches::Batches;
use connection::{Connection, Sent};
use dialer::{Dialer, Transport};
use refusal::Refusals;
use runwarden::protocol::{Ack, Limit, Phase, ag_ui::UNWATCHED_INTERVAL};
pub use standing::Standing;
use tracing::debug;

use super::{backlog::Backlog, wire::Request};
use crate::client::Backoff;

pub const FLUSH_INTERVAL: Duration = Duration::from_millis(50);
const SHORTEST_HEARTBEAT: Duration = Duration::from_millis(10);
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(10);
/// Over HTTP, only a heartbeat's reply can tell a queued run that its turn has come.
const QUEUE_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Pace {
    /// The least time between two batches that are not full, if the user has chosen one.
    pub flush_interval: Option<Duration>,
    /// How long a connection may be silent before it is dropped.
    pub inactivity: Duration,
}

/// Something for the loop to do. `written` is how many events the supervisor has produced in all,
/// from which the coordinator can tell output that is on its way from silence.
#[derive(Debug, PartialEq)]
pub enum Output {
    /// Try to open a WebSocket. If it opens, it replaces the current connection.
    OpenSocket { written: u64 },
    /// Make plain HTTP the current connection.
    UseHttp,
    /// Close the current connection, and abandon any attempt to open a WebSocket.
    Disconnect,
    /// Send this on the current connection.
    Send(Request),
    /// Post a heartbeat apart from the current connection.
    SideHeartbeat { written: u64 },
    /// Stop storing events, since the coordinator takes no more.
    CloseJournal,
    /// Add a warning to the journal.
    Warn { code: &'static str, message: String },
}

pub struct Machine {
    pace: Pace,
    standing: Standing,
    dialer: Dialer,
    backoff: Backoff,
    connection: Option<Connection>,
    batches: Batches,
    refusals: Refusals,
    has_agent_exited: bool,
    outputs: VecDeque<Output>,
}

impl Machine {
    pub fn new(pace: Pace, now: Instant) -> Self {
        let mut dialer = Dialer::default();
        dialer.start(now);
        Self {
            pace,
            standing: Standing::default(),
            dialer,
            backoff: Backoff::default(),
            connection: None,
            batches: Batches::default(),
            refusals: Refusals::default(),
            has_agent_exited: false,
            outputs: VecDeque::new(),
        }
    }

    pub fn standing(&self) -> &Standing {
        &self.standing
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// When [`Self::handle_tick`] must be called, if nothing else happens before.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let connection = self.connection.as_ref().map(|connection| {
            let silence = connection.silent_since() + self.pace.inactivity;
            connection.deadline(self.heartbeat_interval()).min(silence)
        });
        connection.into_iter().chain(self.dialer.deadline()).min()
    }

    /// Time has passed, the backlog has grown, or another input has been handled.
    pub fn handle_tick(&mut self, backlog: &impl Backlog, now: Instant) {
        if self.standing.end.is_some() {
            return;
        }
        if !self.has_agent_exited && backlog.exit().is_some() {
            self.has_agent_exited = true;
            if let Some(connection) = &mut self.connection {
                connection.handle_agent_exit(now);
            }
        }
        self.drop_if_silent(now);
        while let Some(transport) = self.dialer.poll(now) {
            let written = backlog.end().offset;
            self.outputs.push_back(match transport {
                Transport::Socket => Output::OpenSocket { written },
                Transport::Http => {
                    debug!("no WebSocket is open; using HTTP");
                    self.connection = Some(Connection::new(transport, now));
                    Output::UseHttp
                }
            });
        }
        if let Err(error) = self.send_what_is_due(backlog, now) {
            self.finish(Err(format!("{error:#}")));
        }
    }

    /// The WebSocket of [`Output::OpenSocket`] is open, and `state` was its first frame.
    pub fn handle_socket_opened(&mut self, state: Ack, backlog: &mut impl Backlog, now: Instant) {
        debug!(offset = state.offset, "the WebSocket is open");
        self.dialer.handle_socket_opened();
        self.refusals.handle_accepted(Sent::Heartbeat);
        self.connection = Some(Connection::new(Transport::Socket, now));
        self.note_state(state, backlog);
    }

    /// The WebSocket of [`Output::OpenSocket`] did not open.
    pub fn handle_socket_failed(&mut self, now: Instant) {
        self.dialer.handle_socket_failed(now);
    }

    /// The current connection has gone.
    pub fn handle_cut(&mut self, now: Instant) {
        self.refusals.handle_no_reply();
        self.reconnect_later("the link was cut".to_owned(), now);
    }

    /// A third of the run's `heartbeat` limit, so that two heartbeats in a row may be lost.
    fn heartbeat_interval(&self) -> Duration {
        let ack = self.standing.ack.as_ref();
        let limit = ack.and_then(|ack| ack.heartbeat_ms);
        let limit = limit.map_or(Duration::MAX, Duration::from_millis);
        let interval = limit.min(self.pace.inactivity) / 3;
        let is_socket = self.connection.as_ref().is_some_and(Connection::is_socket);
        let is_polling = !is_socket && ack.is_some_and(|ack| ack.phase == Phase::Queued);
        let longest = if is_polling {
            QUEUE_POLL
        } else {
            LONGEST_HEARTBEAT
        };
        interval.clamp(SHORTEST_HEARTBEAT, longest)
    }

    fn drop_if_silent(&mut self, now: Instant) {
        let Some(connection) = &self.connection else {
            return;
        };
        if connection.silent_since() + self.pace.inactivity <= now {
            let silence = Limit::After(self.pace.inactivity);
            let trouble = format!("the coordinator was silent for {silence}");
            self.outputs.push_back(Output::Warn {
                code: "bridge.sse_inactivity_timeout",
                message: format!("{trouble}; reconnecting"),
            });
            self.refusals.handle_no_reply();
            self.reconnect_later(trouble, now);
        } else if connection.end_deadline().is_some_and(|due| due <= now) {
            self.reconnect_at(now);
        }
    }

    fn send_what_is_due(&mut self, backlog: &impl Backlog, now: Instant) -> anyhow::Result<()> {
        let interval = self.heartbeat_interval();
        let Some(connection) = &mut self.connection else {
            return Ok(());
        };
        let written = backlog.end().offset;
        if connection.poll_side_heartbeat(interval, now) {
            debug!("a reply is overdue; sending a heartbeat beside the connection");
            self.outputs.push_back(Output::SideHeartbeat { written });
        }
        let heartbeat = connection.poll_heartbeat(interval, written, now);
        self.outputs.extend(heartbeat.map(Output::Send));

        let is_log_closed = self.standing.closed.is_some();
        if !is_log_closed {
            // Only the coordinator's first reply says at which offset to start.
            if self.standing.ack.is_none() {
                return Ok(());
            }
            // Only a socket hears at once that a tail has connected.
            let is_unwatched = connection.is_socket()
                && self.standing.ack.as_ref().is_some_and(|ack| ack.unwatched);
            let may_wait = is_unwatched && !backlog.is_urgent(connection.next());
            let usual = if may_wait {
                UNWATCHED_INTERVAL
            } else {
                FLUSH_INTERVAL
            };
            let flush_interval = self.pace.flush_interval.unwrap_or(usual);
            while let Some(batch) =
                connection.poll_batch(&self.batches, backlog, flush_interval, now)?
            {
                self.outputs.push_back(Output::Send(batch));
            }
        }
        let exit = connection.poll_exit(backlog, is_log_closed, now);
        self.outputs.extend(exit.map(Output::Send));
        Ok(())
    }

    fn reconnect_later(&mut self, trouble: String, now: Instant) {
        let pause = self.backoff.pause();
        debug!("{trouble}; reconnecting in {pause:.1?}");
        self.standing.trouble = Some(trouble);
        self.reconnect_at(now + pause);
    }

    fn reconnect_at(&mut self, at: Instant) {
        let connection = self.connection.take();
        if let Some((batch, _)) = connection.and_then(|connection| connection.oldest_batch()) {
            self.batches.handle_lost(batch);
        }
        self.outputs.push_back(Output::Disconnect);
        self.dialer.start(at);
    }

    fn finish(&mut self, end: Result<(), String>) {
        debug!("the link is done: {end:?}");
        self.standing.end.get_or_insert(end);
    }
}
