//! Whether a run whose sandbox was lost is started again, and with what.

use super::{Run, Step};
use crate::{
    engine::{
        access::Tokens,
        config::Config,
        store::{
            RunKey,
            format::{RetryOrigin, Spec},
        },
        text::digest,
    },
    protocol::{RunId, Status, Timestamp},
};

/// The failures that are the sandbox's, and not the agent's.
const LOSSES: [&str; 3] = ["agent_lost", "interrupted", "supervisor_lost"];

impl Run {
    /// The run that the app created: this one, unless it is a retry.
    pub fn first_id(&self) -> &RunId {
        self.spec
            .retry
            .as_ref()
            .map_or(self.id(), |retry| &retry.first)
    }

    pub fn retried_as(&self) -> Option<&RunId> {
        self.retried_as.as_ref()
    }

    /// For a run that has just ended. Only a runner can be given the new tokens, so one is needed.
    pub fn wants_retry(&self, config: &Config) -> bool {
        let limits = self.limits.over(config);
        let ending = self
            .ending()
            .filter(|ending| ending.status == Status::Failed);
        let error = ending.and_then(|ending| ending.error.as_ref());
        error.is_some_and(|error| LOSSES.contains(&error.code.as_str()))
            && limits.retries() > 0
            && self.spec.launch
            && config.runner.is_some()
            && limits
                .budget()
                .is_none_or(|budget| self.meter.overrun(budget).is_none())
    }

    /// The queued run that takes this one's place. `carried` is how many of this run's later
    /// messages have been added to its opening ones.
    pub fn successor(&self, key: RunKey, carried: usize, config: &Config, now: Timestamp) -> Self {
        let Spec {
            seed,
            tokens,
            thread_id,
            retry,
            ..
        } = &*self.spec;
        // The first release stored no seed. Then the tokens have to do, since no sandbox has all three.
        let seed = digest(
            &["retry", seed, &tokens.agent, &tokens.bridge, &tokens.viewer],
            24,
        );
        let spec = Spec {
            id: RunId::derive(thread_id, &["retry", &seed]),
            started_at: now,
            tokens: Tokens::for_retry(&seed, tokens),
            nonce: digest(&["nonce", &seed], 8),
            fingerprint: None,
            retry: Some(RetryOrigin {
                of: self.id().clone(),
                first: self.first_id().clone(),
                carried: carried + retry.as_ref().map_or(0, |retry| retry.carried),
            }),
            seed,
            ..Spec::clone(&self.spec)
        };
        let limits = self.limits.over(config);
        let mut own = self.limits.clone();
        own.rescue.retries = Some(limits.retries().saturating_sub(1));
        if let Some(budget) = limits.budget() {
            let tokens = budget
                .tokens
                .map(|limit| limit.saturating_sub(self.meter.tokens()) as f64);
            let usd = budget
                .usd
                .map(|limit| limit - self.meter.cost_usd().unwrap_or(0.0));
            own.rescue.tokens = tokens.or(own.rescue.tokens);
            // Whole millionths spare the record a figure such as 0.30000000000000004.
            own.rescue.usd = usd
                .map(|usd| (usd * 1e6).round().max(1.0) / 1e6)
                .or(own.rescue.usd);
        }
        Self::new(key, spec, own)
    }

    /// The work has passed to `successor`, so this run's agent must stop if it is still there.
    pub fn handle_retried(&mut self, successor: RunId, step: &mut Step<'_>) {
        self.retried_as = Some(successor);
        // One that is lost is dealt with when the successor starts, which it does not hold up.
        if self.may_resume() && !self.presence.is_lost() {
            self.order_stop("agent_lost", step);
        }
    }
}
