//! A run's life after its end: the lingering bridge, its closing, and the clean-up.

use std::time::Duration;

use super::{
    Change, CleanUp, Closure, Launch, Listening, Run, Step, Task, agent::RECONNECT,
    watch::HOOK_SLACK,
};
use crate::{
    engine::{
        config::Config,
        retry::{RETRY_WINDOW, Retry},
    },
    protocol::{Limit, Timeout, Timestamp},
};

const LONGEST_LINGER: Duration = Duration::from_secs(24 * 3600);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(600);

impl Run {
    /// Whether the bridge has closed and its last call has an answer, so that the coordinator
    /// will write no more events.
    pub fn is_closed(&self) -> bool {
        self.state.closure.is_some() && self.progress.calls.is_empty()
    }

    /// When its bridge closed, if the run will never need the alarm again.
    pub fn settled_at(&self) -> Option<Timestamp> {
        let is_settled = self.state.clean_up == CleanUp::Done && !self.holds_thread();
        self.state
            .closure
            .as_ref()
            .filter(|_| is_settled)
            .map(|closure| closure.at)
    }

    pub fn is_cleaning_up(&self) -> bool {
        matches!(&self.state.clean_up, CleanUp::Trying(retry) if retry.in_flight)
    }

    pub fn wants_clean_up(&self, now: Timestamp) -> bool {
        matches!(&self.state.clean_up, CleanUp::Trying(retry) if retry.is_ready(now))
    }

    pub fn begin_clean_up(&mut self, thread_idle: bool, step: &mut Step<'_>) {
        if let CleanUp::Trying(retry) = &mut self.state.clean_up {
            let attempt = retry.begin(step.now + step.judge.hook_limit() + HOOK_SLACK);
            step.effects.tasks.push(Task::CleanUp {
                attempt,
                thread_idle,
            });
        }
    }

    pub fn handle_cleaned_up(
        &mut self,
        attempt: u32,
        result: Result<(), String>,
        step: &mut Step<'_>,
    ) {
        let closed_at = self
            .state
            .closure
            .as_ref()
            .map_or(step.now, |closure| closure.at);
        let CleanUp::Trying(retry) = &mut self.state.clean_up else {
            return;
        };
        match result {
            _ if !retry.is_making(attempt) => {}
            Ok(()) => self.state.clean_up = CleanUp::Done,
            Err(why) if step.now.since(closed_at) >= RETRY_WINDOW => {
                self.state.clean_up = CleanUp::Done;
                let why = format!("{why}; giving up after 24h");
                step.effects
                    .changes
                    .push(Change::Trouble("on_run_settled", why));
            }
            Err(why) => {
                retry.fail(step.now, LONGEST_RETRY_WAIT);
                step.effects
                    .changes
                    .push(Change::Trouble("on_run_settled", why));
            }
        }
    }

    /// When a lingering bridge closes, as things stand.
    pub(super) fn closes_at(&self, config: &Config, now: Timestamp) -> Option<Timestamp> {
        let ended_at = self.ending().filter(|_| self.state.closure.is_none())?.at;
        let in_use = !self.progress.calls.is_empty() || self.is_streaming();
        let renewed_at = [
            in_use.then_some(now),
            self.unheard_since(),
            self.progress.last_answer_at,
        ]
        .into_iter()
        .flatten()
        .fold(ended_at, Timestamp::max);
        let due = (renewed_at + self.duration(config, Timeout::Linger))
            .max(self.memory.audible_from + self.last_chance(config))
            .min(ended_at + LONGEST_LINGER);
        let grace = self
            .state
            .linger_grace
            .map(|grace| grace.since + self.duration(config, Timeout::Warning));
        Some(due.max(grace.unwrap_or(due)))
    }

    /// For how long without a break the coordinator must listen before it closes a bridge.
    fn last_chance(&self, config: &Config) -> Duration {
        self.duration(config, Timeout::Linger)
            .min(self.duration(config, Timeout::Warning))
    }

    /// When the object must be awake in order to close a lingering bridge on time.
    pub(super) fn last_chance_from(&self, config: &Config, now: Timestamp) -> Option<Timestamp> {
        let needed = (self.last_chance(config) + RECONNECT).as_millis() as u64;
        Some(Timestamp(
            self.closes_at(config, now)?.0.saturating_sub(needed),
        ))
    }

    pub(super) fn linger_deadline(&self, config: &Config, now: Timestamp) -> Option<Timestamp> {
        self.last_chance_from(config, now)
            .filter(|from| *from > now && !self.state.agent.linked)
            .or_else(|| self.closes_at(config, now))
    }

    pub(super) fn expire_linger(&mut self, step: &mut Step<'_>) {
        let Some(deadline) = self
            .closes_at(step.config, step.now)
            .filter(|at| *at <= step.now)
        else {
            return;
        };
        let listening = self.state.linger_grace.unwrap_or(Listening::new(deadline));
        self.state.linger_grace = listening.again_if_late(deadline, step.now);
        if self.state.linger_grace.is_some() {
            return;
        }
        let reason = if self
            .ending()
            .is_some_and(|ending| deadline >= ending.at + LONGEST_LINGER)
        {
            format!("the run ended over {} ago", Limit::After(LONGEST_LINGER))
        } else {
            let linger = self.limit(step.config, Timeout::Linger);
            format!("the run ended, and its agent made no contact for {linger} (the linger limit)")
        };
        self.close_bridge(&reason, step);
    }

    /// The only way in which the bridge closes.
    pub(super) fn close_bridge(&mut self, reason: &str, step: &mut Step<'_>) {
        self.state.closure.get_or_insert_with(|| Closure {
            at: step.now,
            reason: reason.to_owned(),
        });
    }

    pub(super) fn review_clean_up(&mut self, step: &Step<'_>) -> Option<Timestamp> {
        // A launch that is under way may yet start the sandbox that has to be cleaned up.
        let is_launching = matches!(self.state.launch, Launch::Trying { .. });
        if self.state.clean_up == CleanUp::NotYet && self.is_closed() && !is_launching {
            self.state.clean_up = CleanUp::Trying(Retry::new(step.now));
        }
        match &self.state.clean_up {
            CleanUp::Trying(retry) => Some(retry.due),
            CleanUp::NotYet | CleanUp::Done => None,
        }
    }

    pub(super) fn expire_clean_up(&mut self, step: &mut Step<'_>) {
        if matches!(&self.state.clean_up, CleanUp::Trying(retry) if retry.is_overrun(step.now)) {
            self.recover_clean_up(step);
        }
    }

    pub(super) fn recover_clean_up(&mut self, step: &mut Step<'_>) {
        if let CleanUp::Trying(retry) = &self.state.clean_up {
            self.handle_cleaned_up(retry.attempts, Err("it never returned".to_owned()), step);
        }
    }
}
