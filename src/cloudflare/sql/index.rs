//! The statements of the index of all runs.

use super::{Connection, Database, SqlRow, Value};
use crate::{
    engine::{
        fault::Result,
        index::{Filter, IndexEntry},
    },
    protocol::{Phase, RunPage, Status, Summary, Timestamp},
};

/// Far longer than any request that carries older news of a deleted run can be under way.
const KEEP_DELETED_MS: u64 = 3_600_000;
const UPSERT: &str = "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET \
    revision = excluded.revision, status = excluded.status, phase = excluded.phase, \
    waiting = excluded.waiting, summary = excluded.summary, owner = excluded.owner, \
    warned = excluded.warned WHERE excluded.revision > revision";

impl<C: Connection> Database<C> {
    pub fn update_index(&self, entries: &[IndexEntry], now: Timestamp) -> Result<()> {
        self.transaction(&mut || {
            entries.iter().try_for_each(|entry| self.upsert(entry))?;
            if entries.iter().all(|entry| entry.summary.is_some()) {
                return Ok(());
            }
            self.execute(
                "DELETE FROM runs WHERE (started_at, id) IN \
                 (SELECT started_at, id FROM runs WHERE summary IS NULL AND revision < ? LIMIT 500)",
                &[now.0.saturating_sub(KEEP_DELETED_MS).into()],
            )
        })
    }

    fn upsert(&self, entry: &IndexEntry) -> Result<()> {
        let summary = entry.summary.as_ref();
        let values = [
            entry.started_at.0.into(),
            entry.id.as_str().into(),
            entry.revision.into(),
            summary.map(|summary| Value::word(&summary.status)).into(),
            summary.map(|summary| Value::word(&summary.phase)).into(),
            u64::from(summary.is_some_and(|summary| summary.waiting_calls > 0)).into(),
            summary.map(Value::json).into(),
            summary.and_then(|summary| summary.owner.as_deref()).into(),
            u64::from(summary.is_some_and(|summary| summary.warned)).into(),
        ];
        self.execute(UPSERT, &values)
    }

    pub fn list_index(&self, filter: &Filter) -> Result<RunPage> {
        let position = filter.index_position()?;
        // SQLite has no statistics here, and might go through all owners' runs of one status.
        let index = match (&filter.owner, filter.warned) {
            (Some(_), _) => "INDEXED BY runs_by_owner",
            (None, Some(true)) => "INDEXED BY runs_warned",
            (None, _) => "",
        };
        let mut sql = format!("SELECT summary FROM runs {index} WHERE summary IS NOT NULL");
        let mut values = Vec::new();
        // Saying what a live phase or a warning implies lets SQLite use its indexes on status.
        let is_live =
            filter.phase.is_some_and(|phase| phase != Phase::Ended) || filter.warned == Some(true);
        let implied = is_live.then_some(Status::Running);
        if let Some(owner) = &filter.owner {
            sql.push_str(" AND owner = ?");
            values.push(owner.as_str().into());
            // SQLite then reads at most a page of each status, so one index serves with a status
            // and without.
            if filter.status.or(implied).is_none() {
                sql.push_str(" AND status IN ('running', 'completed', 'failed', 'aborted')");
            }
        }
        for status in [filter.status, implied].into_iter().flatten() {
            sql.push_str(" AND status = ?");
            values.push(Value::word(&status));
        }
        if let Some(phase) = filter.phase {
            sql.push_str(" AND phase = ?");
            values.push(Value::word(&phase));
        }
        // These are not parameters, since a partial index is used only for a constant.
        for (column, wanted) in [("waiting", filter.waiting), ("warned", filter.warned)] {
            if let Some(wanted) = wanted {
                sql.extend([" AND ", column, if wanted { " = 1" } else { " = 0" }]);
            }
        }
        if let Some((started_at, id)) = &position {
            sql.push_str(" AND (started_at, id) < (?, ?)");
            values.extend([started_at.0.into(), id.as_str().into()]);
        }
        // One more than the limit shows whether there is another page.
        sql.push_str(" ORDER BY started_at DESC, id DESC LIMIT ?");
        values.push((filter.limit as u64 + 1).into());
        let rows = self.query(&sql, &values)?;
        let shown = rows.iter().take(filter.limit).map(|row| row.json(0));
        let runs: Vec<Summary> = shown.collect::<Result<_>>()?;
        let last = runs.last().filter(|_| rows.len() > runs.len());
        Ok(RunPage {
            cursor: last.map(Filter::index_cursor),
            runs,
        })
    }
}
