//! The `RunIndex` object: summaries of all runs, for `GET /runs` alone.

use worker::Response;

use super::{
    http::{Request, no_content, reply_json},
    sql::{Database, INDEX_MIGRATIONS, Value},
    time::now,
};
use crate::{
    engine::{
        fault::{Fault, Result},
        json::{self, Object},
        thread::{Filter, IndexEntry},
    },
    protocol::{Phase, RunId, Status},
};

/// Far longer than any request that carries older news of a deleted run can be under way.
const KEEP_DELETED_MS: u64 = 3_600_000;
const UPSERT: &str = "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET \
    revision = excluded.revision, status = excluded.status, phase = excluded.phase, \
    waiting = excluded.waiting, summary = excluded.summary WHERE excluded.revision > revision";

/// The index's Durable Object.
pub struct Index(Database);

impl Index {
    /// Touches no storage.
    pub fn new(state: worker::State) -> Self {
        Self(Database::new(
            &super::js::State::of(state),
            INDEX_MIGRATIONS,
        ))
    }

    /// A POST brings entries from a thread. A GET is the app's, and the router has admitted it.
    pub async fn fetch(&self, request: worker::Request) -> Response {
        let request = Request::new(request.inner());
        let result = match request.method.as_str() {
            "POST" => request.body().await.and_then(|body| self.store(&body)),
            _ => request
                .query()
                .filter()
                .and_then(|filter| self.list(&filter)),
        };
        request.reply(result).await
    }

    fn store(&self, body: &[u8]) -> Result<Response> {
        let entries: Vec<IndexEntry> =
            serde_json::from_str(json::utf8(body)?).map_err(Fault::unreadable)?;
        self.0.transaction(&mut || {
            for IndexEntry { id, started_at, revision, summary } in &entries {
                let summary = summary.as_ref();
                self.0.run(
                    UPSERT,
                    &[
                        started_at.0.into(),
                        id.as_str().into(),
                        (*revision).into(),
                        summary.map(|summary| Value::word(&summary.status)).into(),
                        summary.map(|summary| Value::word(&summary.phase)).into(),
                        u64::from(summary.is_some_and(|summary| summary.waiting_calls > 0)).into(),
                        summary.map(Value::json).into(),
                    ],
                )?;
            }
            if entries.iter().all(|entry| entry.summary.is_some()) {
                return Ok(());
            }
            self.0.run(
                "DELETE FROM runs WHERE (started_at, id) IN \
                 (SELECT started_at, id FROM runs WHERE summary IS NULL AND revision < ? LIMIT 500)",
                &[now().0.saturating_sub(KEEP_DELETED_MS).into()],
            )
        })?;
        Ok(no_content(204))
    }

    fn list(&self, filter: &Filter) -> Result<Response> {
        let mut sql =
            "SELECT started_at, id, summary FROM runs WHERE summary IS NOT NULL".to_owned();
        let mut values = Vec::new();
        // Saying what a live phase implies lets SQLite use its index on status.
        let implied = filter
            .phase
            .filter(|phase| *phase != Phase::Ended)
            .map(|_| Status::Running);
        for status in [filter.status, implied].into_iter().flatten() {
            sql.push_str(" AND status = ?");
            values.push(Value::word(&status));
        }
        if let Some(phase) = filter.phase {
            sql.push_str(" AND phase = ?");
            values.push(Value::word(&phase));
        }
        if let Some(waiting) = filter.waiting {
            sql.push_str(if waiting {
                " AND waiting = 1"
            } else {
                " AND waiting = 0"
            });
        }
        if let Some(cursor) = &filter.cursor {
            let position = cursor
                .split_once('.')
                .and_then(|(at, id)| Some((at.parse::<u64>().ok()?, RunId::parse(id)?)));
            let (started_at, id) = position.ok_or_else(Filter::bad_cursor)?;
            sql.push_str(" AND (started_at, id) < (?, ?)");
            values.extend([started_at.into(), id.as_str().into()]);
        }
        sql.push_str(" ORDER BY started_at DESC, id DESC LIMIT ?");
        values.push((filter.limit as u64 + 1).into());
        let rows = self.0.query(&sql, &values)?;
        let shown = rows.get(..filter.limit).unwrap_or(&rows);
        let last = shown.last().filter(|_| rows.len() > shown.len());
        let cursor = last
            .map(|row| Ok::<_, Fault>(format!("{}.{}", row.number(0)?, row.text(1)?)))
            .transpose()?;
        let runs = shown
            .iter()
            .map(|row| row.text(2))
            .collect::<Result<Vec<_>>>()?;
        Ok(reply_json(
            200,
            Object::new()
                .with_json("runs", &json::array(runs))
                .with("cursor", &cursor)
                .finish(),
        ))
    }
}
