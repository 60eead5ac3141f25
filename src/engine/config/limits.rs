//! A run's limits: its own where it has set them, and otherwise the app's.

use std::{collections::BTreeMap, time::Duration};

use super::Config;
use crate::{
    engine::fault::{Fault, Result},
    protocol::{Limit, OnStall, PatchRun, Timeout, TimeoutChanges, Timeouts},
};

/// What a run was created or patched with.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct OwnLimits {
    pub timeouts: BTreeMap<Timeout, Limit>,
    pub on_stall: Option<OnStall>,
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
}

/// Refuses `"none"` for the limits that end a wait of the coordinator's own.
pub(super) fn check_limit(timeout: Timeout, limit: Limit) -> Result<(), String> {
    let is_finite = matches!(timeout, Timeout::Warning | Timeout::Grace | Timeout::Linger);
    if is_finite && limit == Limit::Never {
        return Err(r#"this limit cannot be "none"; give a duration such as "90s""#.to_owned());
    }
    Ok(())
}
