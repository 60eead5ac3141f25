//! How long the coordinator listens for an agent before it fails the run or closes the bridge.

use std::time::Duration;

use crate::{engine::store::format::Listening, protocol::Timestamp};

/// How long an agent may take to come back once the coordinator has: the supervisor's longest
/// pause between attempts.
pub(super) const RECONNECT: Duration = Duration::from_secs(5);
/// An alarm later than this means that the coordinator was away, and could hear nobody.
const LATE: Duration = Duration::from_secs(10);
/// Bounds the wait on a platform whose alarms are always late.
const MOST_REPEATS: u8 = 10;

impl Listening {
    pub(super) fn new(since: Timestamp) -> Self {
        Self { since, repeats: 0 }
    }

    /// Another wait, if the alarm for `deadline` has come late.
    pub(super) fn again_if_late(self, deadline: Timestamp, now: Timestamp) -> Option<Self> {
        let is_late = now.since(deadline) > LATE && self.repeats < MOST_REPEATS;
        is_late.then(|| Self {
            since: now,
            repeats: self.repeats + 1,
        })
    }
}
