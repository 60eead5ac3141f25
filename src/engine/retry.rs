//! Work that is tried until it succeeds, across restarts.

use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::protocol::Timestamp;

/// How long clean-ups and webhooks are retried.
pub(crate) const RETRY_WINDOW: Duration = Duration::from_secs(24 * 3600);

/// The wait after `attempts` failures: 250 ms, doubling up to `longest`.
pub(crate) fn backoff(attempts: u32, longest: Duration) -> Duration {
    Duration::from_millis(250 << attempts.saturating_sub(1).min(20)).min(longest)
}

/// The wait that a `Retry-After` header asks for, in seconds or as a date.
pub(crate) fn retry_after(header: &str, now: Timestamp) -> Option<Duration> {
    header
        .trim()
        .parse()
        .map(Duration::from_secs)
        .ok()
        .or_else(|| {
            let date = httpdate::parse_http_date(header.trim()).ok()?;
            Some((Timestamp(0) + date.duration_since(UNIX_EPOCH).ok()?).since(now))
        })
}

/// An attempt is stored before it is made, so that one which never reports back is retried too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Retry {
    pub attempts: u32,
    /// When the next attempt is due or, during one, when it is given up.
    pub due: Timestamp,
    pub in_flight: bool,
}

impl Retry {
    pub fn new(due: Timestamp) -> Self {
        Self {
            attempts: 0,
            due,
            in_flight: false,
        }
    }

    pub fn is_ready(&self, now: Timestamp) -> bool {
        !self.in_flight && self.due <= now
    }

    pub fn is_overrun(&self, now: Timestamp) -> bool {
        self.in_flight && self.due <= now
    }

    pub fn is_making(&self, attempt: u32) -> bool {
        self.in_flight && self.attempts == attempt
    }

    /// Starts an attempt and returns its number.
    pub fn begin(&mut self, give_up_at: Timestamp) -> u32 {
        *self = Self {
            attempts: self.attempts.saturating_add(1),
            due: give_up_at,
            in_flight: true,
        };
        self.attempts
    }

    pub fn fail(&mut self, now: Timestamp, longest_wait: Duration) {
        self.in_flight = false;
        self.due = now + backoff(self.attempts, longest_wait);
    }
}
