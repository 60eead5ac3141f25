//! A run's life after its end: the lingering bridge, its closing, and the clean-up.

use std::time::Duration;

use super::listening::RECONNECT;
use crate::{
    engine::{
        retry::{RETRY_WINDOW, Retry},
        run::step::{Change, Step, Task},
        store::format::{CleanUp, Closure, Listening, StoredState},
    },
    protocol::{Limit, Timestamp},
};

const LONGEST_LINGER: Duration = Duration::from_secs(24 * 3600);
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(crate) struct Settling {
    closure: Option<Closure>,
    /// The extra time that the bridge was last given because its alarm came late.
    late_grace: Option<Listening>,
    clean_up: CleanUp,
}

/// What decides when the bridge of an ended run closes.
#[derive(Clone, Copy)]
pub(crate) struct Lingering {
    pub ended_at: Timestamp,
    /// The last sign that the agent is still there.
    pub renewed_at: Timestamp,
    pub audible_from: Timestamp,
    /// The run's limits of these names.
    pub linger: Duration,
    pub warning: Duration,
}

impl Lingering {
    /// For how long without a break the coordinator must listen before it closes the bridge.
    fn last_chance(self) -> Duration {
        self.linger.min(self.warning)
    }
}

impl Settling {
    pub fn restore(state: &StoredState) -> Self {
        Self {
            closure: state.closure.clone(),
            late_grace: state.linger_grace,
            clean_up: state.clean_up.clone(),
        }
    }

    pub fn save(&self, state: &mut StoredState) {
        state.closure.clone_from(&self.closure);
        state.linger_grace = self.late_grace;
        state.clean_up = self.clean_up.clone();
    }

    pub fn closure(&self) -> Option<&Closure> {
        self.closure.as_ref()
    }

    /// The only way in which the bridge closes.
    pub fn close_bridge(&mut self, reason: &str, now: Timestamp) {
        self.closure.get_or_insert_with(|| Closure {
            at: now,
            reason: reason.to_owned(),
        });
    }

    /// When a lingering bridge closes, unless it is renewed.
    pub fn closes_at(&self, lingering: Lingering) -> Timestamp {
        let due = (lingering.renewed_at + lingering.linger)
            .max(lingering.audible_from + lingering.last_chance())
            .min(lingering.ended_at + LONGEST_LINGER);
        let grace = self.late_grace.map(|grace| grace.since + lingering.warning);
        due.max(grace.unwrap_or_default())
    }

    /// From when the object must be awake if it is to close the bridge on time.
    pub fn listens_from(&self, lingering: Lingering) -> Timestamp {
        let needed = (lingering.last_chance() + RECONNECT).as_millis() as u64;
        Timestamp(self.closes_at(lingering).0.saturating_sub(needed))
    }

    pub fn expire_linger(&mut self, lingering: Lingering, now: Timestamp) {
        let deadline = self.closes_at(lingering);
        if deadline > now {
            return;
        }
        let listening = self.late_grace.unwrap_or(Listening::new(deadline));
        self.late_grace = listening.again_if_late(deadline, now);
        if self.late_grace.is_some() {
            return;
        }
        let reason = if deadline >= lingering.ended_at + LONGEST_LINGER {
            format!("the run ended over {} ago", Limit::After(LONGEST_LINGER))
        } else {
            let linger = Limit::After(lingering.linger);
            format!("the run ended, and its agent made no contact for {linger} (the linger limit)")
        };
        self.close_bridge(&reason, now);
    }

    pub fn is_cleaned_up(&self) -> bool {
        self.clean_up == CleanUp::Done
    }

    pub fn is_cleaning_up(&self) -> bool {
        self.retry().is_some_and(|retry| retry.in_flight)
    }

    pub fn wants_clean_up(&self, now: Timestamp) -> bool {
        self.retry().is_some_and(|retry| retry.is_ready(now))
    }

    /// When the clean-up is next tried, or its present attempt is given up.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.retry().map(|retry| retry.due)
    }

    pub fn plan_clean_up(&mut self, now: Timestamp) {
        if self.clean_up == CleanUp::NotYet {
            self.clean_up = CleanUp::Trying(Retry::new(now));
        }
    }

    pub fn begin_clean_up(&mut self, thread_idle: bool, step: &mut Step<'_>) {
        if let CleanUp::Trying(retry) = &mut self.clean_up {
            let attempt = retry.begin(step.hook_deadline());
            step.start(Task::CleanUp {
                attempt,
                thread_idle,
            });
        }
    }

    pub fn finish_clean_up(
        &mut self,
        attempt: u32,
        result: Result<(), String>,
        step: &mut Step<'_>,
    ) {
        let closed_at = self.closure.as_ref().map_or(step.now, |closure| closure.at);
        let CleanUp::Trying(retry) = &mut self.clean_up else {
            return;
        };
        match result {
            _ if !retry.is_making(attempt) => {}
            Ok(()) => self.clean_up = CleanUp::Done,
            Err(why) if step.now.since(closed_at) >= RETRY_WINDOW => {
                self.clean_up = CleanUp::Done;
                step.note(Change::Trouble(
                    "on_run_settled",
                    format!("{why}; giving up after 24h"),
                ));
            }
            Err(why) => {
                retry.fail(step.now, LONGEST_BACKOFF);
                step.note(Change::Trouble("on_run_settled", why));
            }
        }
    }

    pub fn expire_clean_up(&mut self, step: &mut Step<'_>) {
        if self.retry().is_some_and(|retry| retry.is_overrun(step.now)) {
            self.recover(step);
        }
    }

    /// Counts an attempt that will never report as one that failed.
    pub fn recover(&mut self, step: &mut Step<'_>) {
        if let Some(retry) = self.retry() {
            self.finish_clean_up(retry.attempts, Err("it never returned".to_owned()), step);
        }
    }

    fn retry(&self) -> Option<&Retry> {
        match &self.clean_up {
            CleanUp::Trying(retry) => Some(retry),
            CleanUp::NotYet | CleanUp::Done => None,
        }
    }
}
