//! What goes out on one connection, and when.

use std::{collections::VecDeque, time::Duration};

use runwarden::protocol::{Ack, Phase};
use tokio::time::Instant;

use super::{
    Journal, Pace,
    channel::{Channel, Endpoint, Request},
};
use crate::{spool::Position, sync::Task};

const BATCH_BYTES: u64 = 512 * 1024;
/// No batch is sent while this many bytes await their reply.
const WINDOW_BYTES: u64 = 4 * BATCH_BYTES;
/// The least and the most time between two heartbeats.
const HEARTBEAT: [Duration; 2] = [Duration::from_millis(10), Duration::from_secs(10)];
/// Over HTTP, a heartbeat's reply is the only news that the queue has moved.
const QUEUE_POLL: Duration = Duration::from_secs(1);

/// What the coordinator has taken and refused, on any connection.
#[derive(Default)]
pub struct Stored {
    /// The end of the events that are acknowledged.
    pub until: Position,
    /// Events before this offset go one at a time, to find the one that spoiled a batch.
    pub suspect_until: u64,
    /// An event that was refused, and the warning that takes its place.
    pub substitute: Option<(u64, Vec<u8>)>,
}

pub enum Sent {
    Batch { offset: u64, end: Position },
    Heartbeat,
    Exit,
}

pub struct Flight {
    pub channel: Channel,
    pace: Pace,
    next: Position,
    /// Oldest first.
    unanswered: VecDeque<Sent>,
    last_batch: Option<Instant>,
    last_beat: Option<Instant>,
    exit_sent: bool,
    /// When the coordinator last said anything here.
    pub last_heard: Instant,
    beat_aside: Option<Task<()>>,
}

impl Flight {
    pub(super) fn new(channel: Channel, pace: Pace) -> Self {
        let now = Instant::now();
        Self {
            // Opening a socket is a heartbeat.
            last_beat: channel.is_socket.then_some(now),
            channel,
            pace,
            next: Position::default(),
            unanswered: VecDeque::new(),
            last_batch: None,
            exit_sent: false,
            last_heard: now,
            beat_aside: None,
        }
    }

    /// The request that a reply has just answered.
    pub fn answered(&mut self) -> Option<Sent> {
        self.unanswered.pop_front()
    }

    fn request(&mut self, request: Request, sent: Sent) {
        self.channel.send(request);
        self.unanswered.push_back(sent);
    }

    /// Sends a heartbeat if one is due, and says when the next is.
    pub fn beat(&mut self, ack: Option<&Ack>, endpoint: &Endpoint) -> Instant {
        let limit = ack
            .and_then(|ack| ack.heartbeat_ms)
            .map_or(Duration::MAX, Duration::from_millis);
        let mut interval = (limit.min(self.pace.inactivity) / 3).clamp(HEARTBEAT[0], HEARTBEAT[1]);
        if !self.channel.is_socket && ack.is_some_and(|ack| ack.phase == Phase::Queued) {
            interval = interval.min(QUEUE_POLL);
        }
        let now = Instant::now();
        match self.last_beat.map(|last| last + interval) {
            Some(due) if due > now => return due,
            _ if self.channel.is_socket => self.channel.send(Request::Ping),
            _ if self
                .unanswered
                .iter()
                .any(|sent| matches!(sent, Sent::Heartbeat)) => {}
            _ => self.request(Request::Heartbeat, Sent::Heartbeat),
        }
        // A dead connection may be given up only after the run's `heartbeat` limit has passed.
        if self.last_beat.is_some_and(|last| self.last_heard < last) {
            self.beat_aside = Some(endpoint.beat_aside());
        }
        self.last_beat = Some(now);
        now + interval
    }

    /// Sends the batches that are due and then the exit, and says when the next batch is due.
    pub fn send(&mut self, journal: &Journal, stored: &Stored) -> anyhow::Result<Option<Instant>> {
        if self.next.offset <= stored.until.offset {
            self.next = stored.until;
        }
        let (spool, is_closed) = (journal.spool(), journal.is_closed());
        while self.next.byte < spool.end().byte && !is_closed {
            let (Position { offset, byte }, now) = (self.next, Instant::now());
            let is_suspect = offset < stored.suspect_until;
            let (size, window) = if is_suspect {
                (1, 1)
            } else {
                (BATCH_BYTES, WINDOW_BYTES)
            };
            // Over HTTP, small batches would queue up behind a slow round trip.
            let is_waiting = !self.channel.is_socket && !self.unanswered.is_empty();
            if byte - stored.until.byte >= window || is_waiting {
                return Ok(None);
            }
            let is_full = spool.end().byte - byte >= size;
            let due = self
                .last_batch
                .map_or(now, |last| last + self.pace.flush_interval);
            if due > now && !is_full && spool.manifest.exit.is_none() {
                return Ok(Some(due));
            }
            let (mut events, end) = spool.read(self.next, size)?;
            if let Some((_, warning)) = stored.substitute.as_ref().filter(|(at, _)| *at == offset) {
                events.clone_from(warning);
            }
            self.request(
                Request::Append { offset, events },
                Sent::Batch { offset, end },
            );
            (self.next, self.last_batch) = (end, Some(now));
        }
        if let Some(mut exit) = spool.manifest.exit.clone().filter(|_| !self.exit_sent) {
            exit.offset = (!is_closed).then_some(spool.end().offset);
            self.request(Request::Exit(exit), Sent::Exit);
            self.exit_sent = true;
        }
        Ok(None)
    }
}
