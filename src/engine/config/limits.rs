//! A run's limits: its own where it has set them, and otherwise the app's.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::Config;
use crate::{
    engine::fault::{Fault, Result},
    protocol::{
        Allowance, Budget, BudgetChanges, Limit, OnLoop, OnStall, PatchRun, Timeout,
        TimeoutChanges, Timeouts,
    },
};

/// What a run was created or patched with.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct OwnLimits {
    pub timeouts: BTreeMap<Timeout, Limit>,
    pub on_stall: Option<OnStall>,
    pub rescue: RescueLimits,
}

/// Stored with the run, so these names are a format. In a budget, 0 stands for `"none"`.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RescueLimits {
    pub nudges: Option<u32>,
    pub on_loop: Option<OnLoop>,
    pub tokens: Option<f64>,
    pub usd: Option<f64>,
    pub retries: Option<u32>,
}

impl RescueLimits {
    pub fn change_budget(&mut self, changes: BudgetChanges) {
        let stored =
            |allowance: Option<Allowance>| allowance.map(|given| given.amount().unwrap_or(0.0));
        self.tokens = changes.tokens.map_or(self.tokens, stored);
        self.usd = changes.usd.map_or(self.usd, stored);
    }
}

impl OwnLimits {
    pub fn over<'a>(&'a self, config: &'a Config) -> Limits<'a> {
        Limits { own: self, config }
    }

    /// These limits with a patch applied.
    pub fn patched(&self, patch: &PatchRun) -> Result<Self> {
        let mut patched = self.clone();
        match &patch.timeouts {
            Some(Some(changes)) => patched.change(changes)?,
            Some(None) => patched.timeouts.clear(),
            None => {}
        }
        patched.on_stall = patch.on_stall.unwrap_or(self.on_stall);
        let rescue = &mut patched.rescue;
        rescue.nudges = patch.nudges.unwrap_or(rescue.nudges);
        rescue.on_loop = patch.on_loop.unwrap_or(rescue.on_loop);
        rescue.retries = patch.retries.unwrap_or(rescue.retries);
        match patch.budget {
            Some(Some(changes)) => rescue.change_budget(changes),
            Some(None) => {
                rescue.tokens = None;
                rescue.usd = None;
            }
            None => {}
        }
        Ok(patched)
    }

    pub fn change(&mut self, changes: &TimeoutChanges) -> Result<()> {
        for (&timeout, &change) in changes {
            let Some(limit) = change else {
                self.timeouts.remove(&timeout);
                continue;
            };
            check_limit(timeout, limit)
                .map_err(|why| Fault::invalid(format!("timeouts.{}: {why}", timeout.name())))?;
            self.timeouts.insert(timeout, limit);
        }
        Ok(())
    }
}

/// The limits that are in effect.
#[derive(Clone, Copy)]
pub(crate) struct Limits<'a> {
    own: &'a OwnLimits,
    config: &'a Config,
}

impl Limits<'_> {
    pub fn get(self, timeout: Timeout) -> Limit {
        let own = self.own.timeouts.get(&timeout).copied();
        own.unwrap_or_else(|| self.config.timeouts.get(timeout))
    }

    /// For the limits that cannot be `"none"`.
    pub fn duration(self, timeout: Timeout) -> Duration {
        self.get(timeout).duration().unwrap_or_default()
    }

    pub fn all(self) -> Timeouts {
        Timeouts::new(Timeout::ALL.map(|timeout| (timeout, self.get(timeout))))
    }

    pub fn on_stall(self) -> OnStall {
        self.own.on_stall.unwrap_or(self.config.on_stall)
    }

    pub fn nudges(self) -> u32 {
        self.own.rescue.nudges.unwrap_or(self.config.nudges)
    }

    pub fn on_loop(self) -> OnLoop {
        self.own.rescue.on_loop.unwrap_or(self.config.on_loop)
    }

    pub fn retries(self) -> u32 {
        self.own.rescue.retries.unwrap_or(self.config.retries)
    }

    /// `None` if neither tokens nor dollars are limited.
    pub fn budget(self) -> Option<Budget> {
        let limit = |own: Option<f64>, app| own.or(app).filter(|amount| *amount > 0.0);
        let budget = Budget {
            tokens: limit(self.own.rescue.tokens, self.config.budget_tokens)
                .map(|tokens| tokens as u64),
            usd: limit(self.own.rescue.usd, self.config.budget_usd),
        };
        (budget != Budget::default()).then_some(budget)
    }
}

/// Refuses `"none"` for the limits that end a wait of the coordinator's own.
pub(super) fn check_limit(timeout: Timeout, limit: Limit) -> Result<(), String> {
    let is_finite = matches!(
        timeout,
        Timeout::Warning | Timeout::Grace | Timeout::Linger | Timeout::Collect
    );
    if is_finite && limit == Limit::Never {
        return Err(r#"this limit cannot be "none"; give a duration such as "90s""#.to_owned());
    }
    Ok(())
}
