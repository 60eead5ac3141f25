//! What lists of runs are asked, and what the index of all threads is told.

use serde::{Deserialize, Serialize};

use crate::{
    engine::fault::{Fault, Result},
    protocol::{Phase, RunId, Status, Summary, Timestamp},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    pub status: Option<Status>,
    pub phase: Option<Phase>,
    pub waiting: Option<bool>,
    pub warned: Option<bool>,
    pub owner: Option<String>,
    pub limit: usize,
    pub cursor: Option<String>,
}

impl Filter {
    pub fn bad_cursor() -> Fault {
        Fault::invalid("cursor: not a cursor of this list")
    }

    /// The creation time and id of the last run on the page before, for the index.
    pub fn index_position(&self) -> Result<Option<(Timestamp, RunId)>> {
        let parse = |cursor: &str| {
            let (started_at, id) = cursor.split_once('.')?;
            Some((Timestamp(started_at.parse().ok()?), RunId::parse(id)?))
        };
        let cursor = self.cursor.as_deref();
        cursor
            .map(|cursor| parse(cursor).ok_or_else(Self::bad_cursor))
            .transpose()
    }

    pub fn index_cursor(last: &Summary) -> String {
        format!("{}.{}", last.started_at.0, last.run_id)
    }

    pub fn passes(&self, run: &Summary) -> bool {
        self.status.is_none_or(|status| status == run.status)
            && self.warned.is_none_or(|warned| warned == run.warned)
            && (self.owner.is_none() || self.owner == run.owner)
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
