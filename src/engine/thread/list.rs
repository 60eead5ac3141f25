//! Lists one thread's runs. Unlike the index, this is always current.

use std::{borrow::Cow, ops::Range};

use super::Thread;
use crate::{
    engine::{
        fault::{Fault, Result},
        index::Filter,
        run::Run,
        store::{RunKey, Store},
    },
    protocol::{Phase, RunId, RunPage, Status},
};

/// A thread has no index on owners, so a page ends after this many runs, even if it is not full.
const MOST_EXAMINED: usize = 500;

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
            && filter.waiting != Some(true)
            && filter.warned != Some(true);
        let mut gave_up_at = None;
        if wants_settled {
            let most = match filter.owner {
                Some(_) => MOST_EXAMINED,
                None => filter.limit + 1,
            };
            let ids = self.store.settled_runs(before, filter.status, most)?;
            let mut wanted = filter.limit + 1;
            for (count, id) in (1..).zip(ids) {
                let run = self.run(&id)?;
                let summary = run.summary();
                if filter.passes(&summary) {
                    found.insert(run.key(), summary);
                    wanted -= 1;
                }
                if wanted == 0 {
                    break;
                }
                gave_up_at = (count == most).then(|| run.key());
            }
        }
        let newest_first = found.into_iter().rev();
        let mut examined = newest_first.take_while(|(key, _)| Some(*key) >= gave_up_at);
        let mut runs = Vec::new();
        let mut last_shown = None;
        for (key, summary) in examined.by_ref().take(filter.limit) {
            runs.push(summary);
            last_shown = Some(key);
        }
        let next = examined.next().and(last_shown).or(gave_up_at);
        Ok(RunPage {
            runs,
            cursor: next.map(|key| key.0.to_string()),
        })
    }

    /// The oldest run whose key is `first` or later.
    pub fn run_from(&self, first: RunKey) -> Result<Option<Cow<'_, Run>>> {
        let unsettled = self.runs.range(first..).next().map(|(_, run)| run);
        let end = match unsettled {
            Some(run) => run.key().0,
            None => self.store.last_key()?.map_or(0, |last| last.0 + 1),
        };
        match self.oldest_settled(first.0..end)? {
            Some(id) => self.find(&id),
            None => Ok(unsettled.map(Cow::Borrowed)),
        }
    }

    /// Storage lists runs newest first, so this bisects. Unless runs have been deleted, the first
    /// key is the answer, and that is tried first.
    fn oldest_settled(&self, mut keys: Range<u32>) -> Result<Option<RunId>> {
        let newest_before =
            |key| Ok::<_, Fault>(self.store.settled_runs(RunKey(key), None, 1)?.pop());
        let earlier = newest_before(keys.start)?;
        let mut oldest = None;
        let mut key = keys.start;
        while !keys.is_empty() {
            let found = newest_before(key + 1)?;
            if found == earlier {
                keys.start = key + 1;
            } else {
                keys.end = key;
                oldest = found;
            }
            key = keys.start.midpoint(keys.end);
        }
        Ok(oldest)
    }

    /// The oldest run that has not ended. A retry counts as older than the runs that it has overtaken.
    pub fn oldest_live_run(&self) -> Option<&Run> {
        let live = self.runs.values().filter(|run| run.ending().is_none());
        live.min_by_key(|run| run.phase() == Phase::Queued && run.spec().retry.is_none())
    }
}
