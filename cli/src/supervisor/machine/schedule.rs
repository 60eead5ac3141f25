//! When the next checkpoint is saved while the agent works.

use std::time::Duration;

use tokio::time::Instant;

use super::{io::Output, outbox::Outbox};
use crate::checkpoint::Moment;

#[derive(Default)]
pub struct Schedule {
    interval: Option<Duration>,
    due: Option<Instant>,
    is_saving: bool,
}

impl Schedule {
    /// The agent has been started.
    pub fn start(&mut self, now: Instant, interval: Option<Duration>) {
        self.interval = interval;
        if !self.is_saving {
            self.due = interval.map(|interval| now + interval);
        }
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        self.due
    }

    pub fn is_saving(&self) -> bool {
        self.is_saving
    }

    pub fn save_if_due(&mut self, now: Instant, outbox: &mut Outbox) {
        if self.due.take_if(|due| *due <= now).is_some() {
            outbox.push(Output::SaveCheckpoint(Moment::Interval));
            self.is_saving = true;
        }
    }

    /// The interval counts from the end of a save, so that slow ones never pile up.
    pub fn handle_saved(&mut self, now: Instant) {
        self.is_saving = false;
        self.start(now, self.interval);
    }
}
