//! When to repeat a failed request, and when to stop.

use std::time::{Duration, Instant};

/// Pauses between attempts. They double, and have jitter so that the agents of a restarted
/// coordinator do not all return at once.
#[derive(Default)]
pub struct Backoff {
    attempts: u32,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(100);
    /// A restarted coordinator allows its agents 5 s to reconnect. This leaves one of those seconds
    /// for the connection itself.
    pub const LONGEST: Duration = Duration::from_secs(4);

    pub fn pause(&mut self) -> Duration {
        let full = (Self::FIRST * (1 << self.attempts.min(8))).min(Self::LONGEST);
        self.attempts = self.attempts.saturating_add(1);
        full.mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    pub fn reset(&mut self) {
        self.attempts = 0;
    }
}

/// Decides when to believe a refusal that may be a gateway's imitation of the coordinator's.
///
/// A real 401 or 404 is repeated for ever, while a gateway's ends with its outage. So the refusal is
/// believed once every attempt has met it for a while.
pub struct Doubt {
    hold: Duration,
    refused_since: Option<Instant>,
}

impl Default for Doubt {
    fn default() -> Self {
        Self {
            hold: Self::HOLD,
            refused_since: None,
        }
    }
}

impl Doubt {
    /// How long a refusal must last.
    pub const HOLD: Duration = Duration::from_secs(15);

    /// For a request that gives up after `limit`. A wrong key is then reported well before that.
    pub fn within(limit: Duration) -> Self {
        Self {
            hold: Self::HOLD.min(limit / 3),
            refused_since: None,
        }
    }

    /// Notes whether an attempt met the refusal, and says whether that has now lasted long enough.
    pub fn believes(&mut self, is_refused: bool, now: Instant) -> bool {
        self.refused_since = is_refused.then(|| self.refused_since.unwrap_or(now));
        self.refused_since
            .is_some_and(|since| now - since >= self.hold)
    }

    /// Notes that an attempt did not meet the refusal.
    pub fn reset(&mut self) {
        self.refused_since = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_four_seconds_and_no_further() {
        let mut backoff = Backoff::default();
        let pauses: Vec<_> = (0..100).map(|_| backoff.pause()).collect();
        assert!(pauses[0] <= Duration::from_millis(100));
        assert!(pauses[99] >= Duration::from_secs(2));
        assert!(pauses.iter().all(|pause| *pause <= Duration::from_secs(4)));
    }

    #[test]
    fn a_refusal_is_believed_once_it_has_lasted_without_a_break() {
        let start = Instant::now();
        let mut doubt = Doubt::default();
        for (second, is_refused, is_believed) in [
            (0, true, false),
            (14, true, false),
            (15, false, false),
            (16, true, false),
            (30, true, false),
            (31, true, true),
        ] {
            let now = start + Duration::from_secs(second);
            assert_eq!(doubt.believes(is_refused, now), is_believed, "{second}");
        }
    }
}
