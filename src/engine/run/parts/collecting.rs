//! The wait for an agent's files, between a run's end and its agent's exit.

use std::time::Duration;

use crate::{
    engine::store::format::{Listening, StoredCollect, StoredState},
    protocol::Timestamp,
};

#[derive(Clone)]
pub(crate) struct Collecting(StoredCollect);

impl Collecting {
    pub fn restore(state: &StoredState) -> Self {
        Self(state.collect.clone())
    }

    pub fn save(&self, state: &mut StoredState) {
        state.collect = self.0.clone();
    }

    /// When the wait is given up, while it lasts. `limit` is the run's `collect`.
    pub fn deadline(&self, limit: Duration) -> Option<Timestamp> {
        self.0.wait.map(|wait| wait.since + limit)
    }

    pub fn is_waiting(&self) -> bool {
        self.0.wait.is_some()
    }

    pub fn is_finishing(&self) -> bool {
        self.0.finishing
    }

    pub fn is_forced(&self) -> bool {
        self.0.forced
    }

    pub fn begin(&mut self, now: Timestamp) {
        self.0.wait = (!self.0.forced).then(|| Listening::new(now));
    }

    /// The agent has sent its terminal event.
    pub fn note_last_word(&mut self) {
        self.0.finishing = true;
    }

    pub fn give_up(&mut self) {
        self.0.wait = None;
    }

    pub fn force(&mut self) {
        self.0.forced = true;
        self.give_up();
    }

    /// A late alarm means that the coordinator could take no files, so the wait then starts again.
    pub fn expire(&mut self, limit: Duration, now: Timestamp) {
        if let Some(deadline) = self.deadline(limit).filter(|deadline| *deadline <= now) {
            self.0.wait = self
                .0
                .wait
                .and_then(|wait| wait.again_if_late(deadline, now));
        }
    }
}
