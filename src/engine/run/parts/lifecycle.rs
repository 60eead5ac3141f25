//! Where a run is between its queue and its outcome, and whether its agent has been told to stop.

use std::time::Duration;

use crate::{
    engine::store::format::{Ending, Stage, StopOrder, StoredProgress, StoredState},
    protocol::{Phase, RunError, Status, Stop, Timestamp},
};

/// What the stop window adds to `grace`: time to hear of the stop, and to report the exit.
const STOP_SLACK: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(crate) struct Lifecycle {
    stage: Stage,
    /// The last activity, and finally the end.
    updated_at: Timestamp,
    stop: Option<StopOrder>,
    /// The agent can no longer be using the thread's workspace.
    is_released: bool,
    /// The run failed because its agent could not be heard.
    is_given_up: bool,
    /// When the run left the queue.
    turn: Option<Timestamp>,
}

impl Lifecycle {
    pub fn restore(state: &StoredState, progress: &StoredProgress) -> Self {
        Self {
            stage: state.stage.clone(),
            updated_at: progress.updated_at,
            stop: state.stop.clone(),
            is_released: state.agent.out_of_the_way,
            is_given_up: state.agent.given_up,
            turn: state.turn.or(match state.stage {
                Stage::Starting { since } | Stage::Active { since, .. } => Some(since),
                _ => None,
            }),
        }
    }

    pub fn save(&self, state: &mut StoredState, progress: &mut StoredProgress) {
        state.stage = self.stage.clone();
        state.stop.clone_from(&self.stop);
        state.agent.out_of_the_way = self.is_released;
        state.agent.given_up = self.is_given_up;
        state.turn = self.turn;
        progress.updated_at = self.updated_at;
    }

    pub fn phase(&self) -> Phase {
        match self.stage {
            Stage::Queued => Phase::Queued,
            Stage::Starting { .. } => Phase::Starting,
            Stage::Active { .. } => Phase::Active,
            Stage::Stopping => Phase::Stopping,
            Stage::Ended(_) => Phase::Ended,
        }
    }

    pub fn ending(&self) -> Option<&Ending> {
        match &self.stage {
            Stage::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    pub fn updated_at(&self) -> Timestamp {
        self.updated_at
    }

    /// Set while the run is starting or active.
    pub fn left_queue_at(&self) -> Option<Timestamp> {
        match self.stage {
            Stage::Starting { since } | Stage::Active { since, .. } => Some(since),
            _ => None,
        }
    }

    /// When it left the queue, also after its end.
    pub fn turn(&self) -> Option<Timestamp> {
        self.turn
    }

    /// Set while the run is active.
    pub fn first_contact_at(&self) -> Option<Timestamp> {
        match self.stage {
            Stage::Active { contact_at, .. } => Some(contact_at),
            _ => None,
        }
    }

    pub fn stop(&self) -> Option<&Stop> {
        self.stop.as_ref().map(|order| &order.stop)
    }

    pub fn is_cancelled(&self) -> bool {
        self.stop.as_ref().is_some_and(|order| order.cancelled)
    }

    /// The end of the stop window, by when an agent that was told to stop is taken to have gone.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.stop.as_ref().map(|order| order.window_ends)
    }

    pub fn is_released(&self) -> bool {
        self.is_released
    }

    pub fn is_given_up(&self) -> bool {
        self.is_given_up
    }

    pub fn leave_queue(&mut self, now: Timestamp) {
        self.stage = Stage::Starting { since: now };
        self.turn = Some(now);
    }

    pub fn note_contact(&mut self, at: Timestamp) {
        if let Stage::Starting { since } = self.stage
            && at >= since
        {
            self.stage = Stage::Active {
                since,
                contact_at: at,
            };
        }
    }

    pub fn note_activity(&mut self, now: Timestamp) {
        if self.ending().is_none() {
            self.updated_at = now;
        }
    }

    /// Tells the agent to stop because the run has failed.
    pub fn order_stop(&mut self, reason: &str, grace: Duration, now: Timestamp) {
        self.stop = Some(StopOrder {
            stop: Stop {
                reason: reason.to_owned(),
                grace_ms: grace.as_millis() as u64,
            },
            window_ends: now + grace + STOP_SLACK,
            cancelled: false,
        });
    }

    /// Repeating a cancel changes neither its reason nor its stop window.
    pub fn cancel(&mut self, reason: &str, grace: Duration, now: Timestamp) {
        if !self.is_cancelled() {
            self.order_stop(reason, grace, now);
        }
        if let Some(order) = &mut self.stop {
            order.cancelled = true;
        }
        if self.ending().is_none() {
            self.stage = Stage::Stopping;
        }
    }

    /// The outcome of a run that ends now for any reason but its agent's own `RUN_FINISHED`.
    pub fn outcome(&self, failure: Option<RunError>) -> (Status, Option<RunError>) {
        match (&self.stage, self.stop(), failure) {
            (Stage::Stopping, Some(stop), _) => (
                Status::Aborted,
                Some(RunError::new("aborted", &stop.reason)),
            ),
            (_, _, Some(error)) => (Status::Failed, Some(error)),
            (_, _, None) => (Status::Completed, None),
        }
    }

    pub fn end(&mut self, ending: Ending) {
        self.updated_at = ending.at;
        self.stage = Stage::Ended(ending);
    }

    pub fn release(&mut self) {
        self.is_released = true;
    }

    pub fn give_up(&mut self) {
        self.is_given_up = true;
    }
}
