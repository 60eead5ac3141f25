//! What a WebSocket tail is sent.
//!
//! A socket is sent all that it has missed as it opens. From then on it needs only the events just
//! stored, so nothing about it changes from one event to the next, and the object can hibernate.

use std::ops::Range;

use crate::{
    engine::{
        fault::Result,
        log::{FRAME_BYTES, LogEntry, Row},
        run::Run,
        store::{Store, attachment::TailAttachment},
        thread::Thread,
    },
    protocol::Seq,
};

/// What one socket is sent before it must reconnect. The runtime does not say how much a client
/// has taken, so all that was sent counts as still in memory until the client reconnects.
const SOCKET_BYTES: u64 = 24 << 20;
/// What any socket is replayed, whatever is left of the budget, so that each one makes progress.
const FREE_REPLAY_BYTES: u64 = 64 << 10;
/// How much of the budget a replay asks for at a time.
const REPLAY_STEP_BYTES: u64 = 2 << 20;
/// What one commit sends to all of a run's tails together.
const BROADCAST_BYTES: usize = 32 << 20;

/// A socket that is opening.
pub(crate) struct Replay<'a> {
    pub run: &'a Run,
    pub after: Seq,
    pub late: bool,
}

/// What to do with a socket after its replay.
pub(crate) enum Replayed {
    /// Send the status frame, and close it.
    Finish,
    Follow(TailAttachment),
    /// Close it with 1013, so that the client reconnects from where it has got to.
    AskToResume,
}

impl Replay<'_> {
    /// Whether the socket is expected to stay open. That has to be known before it is accepted.
    ///
    /// It is a guess from the average size of an event. A wrong one costs one reconnection at most,
    /// since a tail that has caught up is never far behind.
    pub fn may_follow(&self) -> bool {
        let [events, seen] = [self.run.log().last_seq(), self.after].map(count);
        let missed_bytes = framed_bytes(self.run) / events.max(1) * events.saturating_sub(seen);
        !self.run.ends_tails(self.late) && missed_bytes <= SOCKET_BYTES
    }

    /// `reserve` asks the budget for that many bytes in all. `send` gets frames, one on each line.
    pub fn send<S: Store>(
        &self,
        thread: &Thread<S>,
        reserve: &mut dyn FnMut(usize) -> bool,
        send: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<Replayed> {
        let Self {
            run,
            mut after,
            late,
        } = *self;
        let end = run.last_seq(late);
        let mut sent = 0;
        let mut room = FREE_REPLAY_BYTES;
        while after < end {
            if sent >= room {
                room = sent + REPLAY_STEP_BYTES;
                if sent >= SOCKET_BYTES || !reserve(room as usize) {
                    return Ok(Replayed::AskToResume);
                }
            }
            let stretch = thread.stretch(run, after, end, (room - sent) as usize)?;
            let entries = stretch.entries().take_while(|entry| {
                let has_room = sent < room;
                if has_room {
                    after = entry.seq;
                    sent += entry.chunk.len() as u64 + FRAME_BYTES;
                }
                has_room
            });
            send(&frames(entries))?;
        }
        Ok(if run.ends_tails(late) {
            Replayed::Finish
        } else if self.may_follow() {
            Replayed::Follow(TailAttachment {
                run: run.id().clone(),
                after: self.after,
                late,
                allowance: framed_bytes(run) + SOCKET_BYTES.saturating_sub(sent),
            })
        } else {
            Replayed::AskToResume
        })
    }
}

/// The rows of one commit, on their way to the sockets that follow the run.
pub(crate) struct Broadcast {
    last_seq: Seq,
    last_late_seq: Seq,
    log_bytes: u64,
    commit_bytes: usize,
}

impl Broadcast {
    pub fn new(run: &Run, rows: &[Row]) -> Self {
        Self {
            last_seq: run.last_seq(false),
            last_late_seq: run.last_seq(true),
            log_bytes: framed_bytes(run),
            commit_bytes: rows.iter().map(Row::framed_bytes).sum(),
        }
    }

    /// How many sockets can be sent these rows. The others are asked to resume.
    pub fn room(&self) -> usize {
        BROADCAST_BYTES / self.commit_bytes.max(1)
    }

    /// Which of a row's events a socket gets.
    pub fn part_for(&self, tail: &TailAttachment, row: &Row) -> Range<u32> {
        let last = if tail.late {
            self.last_late_seq
        } else {
            self.last_seq
        };
        let index_after = |seq: Seq| (seq.0 + 1 - row.first.0).clamp(0, row.count as i64) as u32;
        index_after(tail.after)..index_after(last)
    }

    pub fn exhausts(&self, tail: &TailAttachment) -> bool {
        self.log_bytes > tail.allowance
    }
}

/// The frames of these events, one on each line.
pub(crate) fn frames<'a>(entries: impl Iterator<Item = LogEntry<'a>>) -> String {
    let mut text = String::new();
    for entry in entries {
        if !text.is_empty() {
            text.push('\n');
        }
        entry.write_to(&mut text);
    }
    text
}

/// The size of the whole log as a tail is sent it.
fn framed_bytes(run: &Run) -> u64 {
    run.log().bytes() + FRAME_BYTES * count(run.log().last_seq())
}

/// How many events there are up to and including this one.
fn count(last: Seq) -> u64 {
    last.plus(1).0.unsigned_abs()
}
