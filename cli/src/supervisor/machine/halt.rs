//! The reasons from outside to end a run, and how they follow from what the link has heard.

use std::time::Duration;

use runwarden::protocol::{Phase, Status};

use super::ending::{Failure, Stop};
use crate::link::Standing;

pub enum Halt {
    Stop(Stop),
    /// The supervisor got this signal.
    Signal(i32),
    /// The link or the spool has failed for good.
    Failure(Failure),
}

impl Halt {
    /// The halt that the link's standing calls for, if any. `has_begun` is whether the run has events.
    pub fn of_link(standing: &Standing, has_begun: bool) -> Option<Self> {
        if let Some(Err(why)) = &standing.end {
            return Some(Self::Failure(Failure::of_supervisor("link_refused", why)));
        }
        let ack = standing.ack.as_ref()?;
        let stop = ack.stop.as_ref();
        // A run can end without a stop, as with `onStall: "detach"`. An agent that has begun may then
        // go on, but none may start.
        let has_ended_unstarted = ack.phase == Phase::Ended && !has_begun;
        let reason = stop
            .map(|stop| stop.reason.clone())
            .or_else(|| standing.closed.clone())
            .or_else(|| has_ended_unstarted.then(|| "the run has ended".to_owned()))?;
        // A stop's reason is usually the code, but not if someone cancels a run that has failed.
        let is_cancel = ack.phase == Phase::Stopping || ack.status == Status::Aborted;
        Some(Self::Stop(Stop {
            code: is_cancel.then(|| "aborted".to_owned()),
            reason,
            grace: stop.map(|stop| Duration::from_millis(stop.grace_ms)),
        }))
    }
}
