//! One run's state machine. An input changes the run and adds its effects to a [`Step`].
//!
//! An input that is refused leaves the run as it was, apart from what its own docs say.

mod agent;
mod call_limits;
mod calls;
mod ending;
mod launch;
mod record;
mod settle;
mod state;
mod step;
mod watch;
mod work;

use std::{rc::Rc, time::Duration};

pub(crate) use calls::{Decision, Execution};
pub(crate) use launch::{LAUNCH_LIMIT, LaunchResult};
pub(crate) use state::*;
pub(crate) use step::{Change, Effects, Step, Task};

use crate::{
    engine::config::Config,
    protocol::{Limit, OnStall, Phase, RunId, Timeout, Timestamp},
};

#[derive(Clone)]
pub(crate) struct Run {
    pub key: RunKey,
    pub spec: Rc<Spec>,
    pub state: State,
    pub progress: Progress,
    pub memory: Memory,
}

impl Run {
    /// A queued run.
    pub fn new(key: RunKey, spec: Spec) -> Self {
        let progress = Progress::new(spec.started_at);
        Self::restore(key, spec, State::default(), progress)
    }

    pub fn restore(key: RunKey, spec: Spec, state: State, progress: Progress) -> Self {
        Self {
            key,
            spec: Rc::new(spec),
            state,
            progress,
            memory: Memory::default(),
        }
    }

    pub fn id(&self) -> &RunId {
        &self.spec.id
    }

    pub fn phase(&self) -> Phase {
        match self.state.stage {
            Stage::Queued => Phase::Queued,
            Stage::Starting { .. } => Phase::Starting,
            Stage::Active { .. } => Phase::Active,
            Stage::Stopping => Phase::Stopping,
            Stage::Ended(_) => Phase::Ended,
        }
    }

    pub fn ending(&self) -> Option<&Ending> {
        match &self.state.stage {
            Stage::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    pub fn limit(&self, config: &Config, timeout: Timeout) -> Limit {
        let own = self.state.timeouts.get(&timeout).copied();
        own.unwrap_or_else(|| config.timeouts.get(timeout))
    }

    pub fn on_stall(&self, config: &Config) -> OnStall {
        self.state.on_stall.unwrap_or(config.on_stall)
    }

    /// One of the limits that cannot be `"none"`.
    fn duration(&self, config: &Config, timeout: Timeout) -> Duration {
        self.limit(config, timeout).duration().unwrap_or_default()
    }

    /// Leaves the queue.
    pub fn start(&mut self, step: &mut Step<'_>) {
        self.state.stage = Stage::Starting { since: step.now };
        self.plan_launch(step);
    }

    /// Does whatever has fallen due. It is harmless when nothing has.
    pub fn handle_timeout(&mut self, step: &mut Step<'_>) {
        self.expire_calls(step);
        self.expire_launch(step);
        self.watch(step);
        self.expire_stop_window(step);
        self.expire_linger(step);
        self.expire_clean_up(step);
    }

    /// Accounts for what was in flight when the object's memory was lost.
    pub fn handle_restart(&mut self, step: &mut Step<'_>) {
        self.recover_calls(step);
        self.recover_ruling();
        self.recover_launch(step);
        self.recover_clean_up(step);
    }

    /// Whether losing memory now would be taken for a restart, and so prolong a wait.
    ///
    /// An object that wakes cannot tell hibernation from a restart, unless the agent's link is
    /// still open. So it does not hibernate while it listens for an agent that has no link.
    pub fn must_stay_awake(&self, config: &Config, now: Timestamp) -> bool {
        let is_listening = self.state.watch.warning.is_some()
            || self
                .last_chance_from(config, now)
                .is_some_and(|from| from <= now);
        self.has_unattended_call() || (is_listening && !self.state.agent.linked)
    }

    /// Draws the consequences of an input, and works out when the run next needs the alarm.
    pub fn review(&mut self, step: &mut Step<'_>) {
        self.drain_calls(step);
        self.review_launch();
        let deadlines = [
            self.review_watch(step),
            self.calls_deadline(step.config),
            self.launch_deadline(step.now),
            self.stop_window_deadline(),
            self.linger_deadline(step.config, step.now),
            self.review_clean_up(step),
        ];
        self.memory.due = earliest(deadlines);
        // Whatever is asked of a settled run later, it never holds its thread again.
        self.state.agent.out_of_the_way |= self.settled_at().is_some();
    }
}

pub(crate) fn earliest(times: impl IntoIterator<Item = Option<Timestamp>>) -> Option<Timestamp> {
    times.into_iter().flatten().min()
}
