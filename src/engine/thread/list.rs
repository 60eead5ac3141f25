//! Listing runs: one thread's exactly, and what the index of all threads is told.

use serde::{Deserialize, Serialize};

use super::Thread;
use crate::{
    engine::{
        fault::{Fault, Result},
        run::RunKey,
        store::Store,
    },
    protocol::{Phase, RunId, RunPage, Status, Summary, Timestamp},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    pub status: Option<Status>,
    pub phase: Option<Phase>,
    pub waiting: Option<bool>,
    pub limit: usize,
    pub cursor: Option<String>,
}

impl Filter {
    pub fn bad_cursor() -> Fault {
        Fault::invalid("cursor: not a cursor of this list")
    }

    fn passes(&self, run: &Summary) -> bool {
        self.status.is_none_or(|status| status == run.status)
            && self.phase.is_none_or(|phase| phase == run.phase)
            && self
                .waiting
                .is_none_or(|waiting| waiting == (run.waiting_calls > 0))
    }
}

/// A run's news for the index. It waits in the outbox as JSON, so its names are a released format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct IndexEntry {
    pub id: RunId,
    pub started_at: Timestamp,
    /// The index keeps the highest, so entries may come twice and in any order.
    pub revision: u64,
    /// `None` once the run is deleted.
    pub summary: Option<Summary>,
}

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
                found.extend(self.store.run(&id)?.map(|run| (run.key, run.summary())));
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
