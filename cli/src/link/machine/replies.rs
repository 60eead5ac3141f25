//! What the machine does with the coordinator's replies.

use std::time::Instant;

use runwarden::protocol::Ack;
use tracing::debug;

use super::{Machine, Output, connection::Sent, refusal::Refusal};
use crate::{
    client::ApiError,
    link::{backlog::Backlog, wire::Incoming},
};

impl Machine {
    /// The coordinator has answered an [`Output::SideHeartbeat`].
    pub fn handle_side_answer(&mut self, answer: &Ack, now: Instant) {
        // Messages and parked calls must not wait for a dead or clogged connection.
        if let Some(ack) = &mut self.standing.ack {
            raise_counts(ack, answer);
        }
        // The coordinator is back, so a first request that is still unanswered went astray.
        if matches!(&self.connection, Some(connection) if !connection.has_been_answered()) {
            self.reconnect_at(now);
        }
    }

    /// Something has arrived on the current connection.
    pub fn handle_incoming(
        &mut self,
        incoming: Incoming,
        backlog: &mut impl Backlog,
        now: Instant,
    ) {
        let Some(connection) = &mut self.connection else {
            return;
        };
        connection.handle_heard(now);
        let is_frame = connection.is_socket();
        if is_frame {
            self.dialer.handle_socket_frame();
        }
        let reply = match incoming {
            Incoming::Pong => return self.backoff.reset(),
            Incoming::State(state) => return self.note_state(state, backlog),
            Incoming::Reply(reply) => reply,
        };
        // A reply that nothing asked for says no more than a heartbeat's would.
        let sent = connection.take_answered().unwrap_or(Sent::Heartbeat);
        match reply {
            Ok(ack) => self.accepted(sent, ack, backlog),
            Err(error) => {
                let refusal = self.refusals.classify(&error, sent, is_frame, now);
                self.refused(sent, refusal, &error, backlog, now);
            }
        }
    }

    fn accepted(&mut self, sent: Sent, ack: Ack, backlog: &mut impl Backlog) {
        self.refusals.handle_accepted(sent);
        match sent {
            Sent::Exit => return self.finish(Ok(())),
            Sent::Batch(batch) => {
                debug!(
                    "events {}..{} are stored",
                    batch.start.offset, batch.end.offset
                );
                self.batches.handle_stored(batch);
                self.backoff.reset();
            }
            Sent::Heartbeat if self.batches.stored() == backlog.end() => self.backoff.reset(),
            // If heartbeats get through and batches do not, the pauses must still grow.
            Sent::Heartbeat => {}
        }
        self.note_state(ack, backlog);
    }

    pub(super) fn note_state(&mut self, mut state: Ack, backlog: &mut impl Backlog) {
        if state.offset > self.batches.stored().offset || self.standing.ack.is_none() {
            self.resume_at(state.offset, backlog);
        }
        backlog.release(self.batches.stored().offset);
        // A side heartbeat's answer may have overtaken this one.
        if let Some(known) = &self.standing.ack {
            raise_counts(&mut state, known);
        }
        self.standing.ack = Some(state);
        self.standing.trouble = None;
    }

    fn resume_at(&mut self, offset: u64, backlog: &mut impl Backlog) {
        match backlog.seek(offset) {
            Ok(position) => self.batches.resume_at(position),
            Err(error) => self.finish(Err(format!("{error:#}"))),
        }
    }

    fn refused(
        &mut self,
        sent: Sent,
        refusal: Refusal,
        error: &ApiError,
        backlog: &mut impl Backlog,
        now: Instant,
    ) {
        let why = match error {
            ApiError::Refused { reply, .. } => reply.error.clone(),
            other => other.to_string(),
        };
        match refusal {
            Refusal::Outage => {
                if let Sent::Batch(batch) = sent {
                    self.batches.handle_lost(batch);
                }
                self.reconnect_later(error.to_string(), now);
            }
            Refusal::LogClosed if matches!(sent, Sent::Exit) => self.finish(Ok(())),
            Refusal::LogClosed => {
                self.standing.closed.get_or_insert(why);
                self.outputs.push_back(Output::CloseJournal);
            }
            // The exit was sent behind the batch that closed the log. It goes again, without an offset.
            Refusal::Gap(_) if self.standing.closed.is_some() => self.reconnect_at(now),
            Refusal::Gap(offset) => {
                self.resume_at(offset, backlog);
                self.reconnect_later(error.to_string(), now);
            }
            Refusal::BadEvent(batch) if !self.batches.is_substitute(batch) => {
                self.batches.handle_refused(batch, &why);
                self.refusals.handle_accepted(sent);
                // The batches behind the refused one are void, and a new connection forgets them.
                self.reconnect_at(now);
            }
            // A gateway that refuses even the short warning is simply down.
            Refusal::BadEvent(_) if error.is_outage() => {
                self.reconnect_later(error.to_string(), now);
            }
            Refusal::BadEvent(_) | Refusal::Final => self.finish(Err(error.to_string())),
        }
    }
}

fn raise_counts(ack: &mut Ack, other: &Ack) {
    ack.messages = ack.messages.max(other.messages);
    ack.wakeups = ack.wakeups.max(other.wakeups);
}
