//! Lists one thread's runs. Unlike the index, this is always current.

use super::Thread;
use crate::{
    engine::{
        fault::Result,
        index::Filter,
        run::Run,
        store::{RunKey, Store},
    },
    protocol::{Phase, RunPage, Status},
};

impl<S: Store> Thread<S> {
    pub fn list(&self, filter: &Filter) -> Result<RunPage> {
        let before = filter
            .cursor
            .as_deref()
            .map_or(Ok(u32::MAX), str::parse)
            .map_err(|_| Filter::bad_cursor())?;
        let before = RunKey(before);
        let live = self
            .runs
            .range(..before)
            .map(|(key, run)| (*key, run.summary()));
        let mut found = std::collections::BTreeMap::new();
        found.extend(live.filter(|(_, summary)| filter.passes(summary)));
        let wants_settled = filter.phase.is_none_or(|phase| phase == Phase::Ended)
            && filter.status != Some(Status::Running)
            && filter.waiting != Some(true);
        if wants_settled {
            for id in self
                .store
                .settled_runs(before, filter.status, filter.limit + 1)?
            {
                found.extend(
                    self.store
                        .run(&id)?
                        .map(|run| (run.key, Run::restore(run).summary())),
                );
            }
        }
        let last_shown = found.keys().rev().nth(filter.limit.saturating_sub(1));
        let cursor = last_shown
            .filter(|_| found.len() > filter.limit)
            .map(|key| key.0.to_string());
        Ok(RunPage {
            runs: found.into_values().rev().take(filter.limit).collect(),
            cursor,
        })
    }
}
