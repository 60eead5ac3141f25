//! A thread's [`Store`] in SQLite.

use std::{ops::RangeInclusive, rc::Rc};

use super::{
    Connection, Database, SqlRow, Value,
    keys::{Slot, run_scoped},
};
use crate::{
    engine::{
        bridge::{CallNumber, StoredCall},
        fault::{Fault, Result},
        files::StoredFile,
        log::{ROW_BYTES, Row},
        mail::{Mail, MailId, Recipient},
        message::{MessageNumber, StoredMessage},
        store::{
            Document, Expiring, FileFilter, RunKey, Shelf, Store, StoredRun, Totals, Write,
            format::StoredProgress,
        },
    },
    protocol::{CallState, RunId, Seq, Status, Timestamp},
};

/// A run's row, and the progress on its log's last row.
macro_rules! select_runs {
    ($condition:literal) => {
        concat!(
            "SELECT key, spec, state, progress, (SELECT progress FROM log \
             WHERE log.id >= (key << 36) AND log.id < ((key + 1) << 36) ORDER BY log.id DESC LIMIT 1) \
             FROM runs WHERE ",
            $condition
        )
    };
}

impl<C: Connection> Store for Database<C> {
    fn commit(&self, writes: &[Write<'_>]) -> Result<()> {
        match writes {
            // The usual append is one statement, and so a transaction by itself.
            [only @ Write::Log(_, row, _)] if row.lines.len() <= ROW_BYTES => self.write(only),
            _ => self.transaction(&mut || writes.iter().try_for_each(|write| self.write(write))),
        }
    }

    fn purge(&self, run: RunKey) -> Result<()> {
        self.transaction(&mut || self.purge_step(run))
    }

    fn size(&self) -> Result<u64> {
        Ok(if self.exists()? {
            self.connection.size()?
        } else {
            0
        })
    }

    fn last_key(&self) -> Result<Option<RunKey>> {
        self.first("SELECT key FROM runs ORDER BY key DESC LIMIT 1", &[])?
            .as_ref()
            .map(run_key)
            .transpose()
    }

    fn unsettled_runs(&self) -> Result<Vec<StoredRun>> {
        self.query(select_runs!("closed_at IS NULL"), &[])?
            .iter()
            .map(stored_run)
            .collect()
    }

    fn run(&self, id: &RunId) -> Result<Option<StoredRun>> {
        self.first(select_runs!("runs.id = ?"), &[id.as_str().into()])?
            .as_ref()
            .map(stored_run)
            .transpose()
    }

    fn settled_runs(
        &self,
        before: RunKey,
        status: Option<Status>,
        limit: usize,
    ) -> Result<Vec<RunId>> {
        let rows = self.query(
            "SELECT id FROM runs NOT INDEXED WHERE key < ?1 AND closed_at > 0 AND (?2 IS NULL OR status = ?2) \
             ORDER BY key DESC LIMIT ?3",
            &[before.into(), status.as_ref().map(Value::word).into(), (limit as u64).into()],
        )?;
        rows.iter().map(|row| row.text(0).map(RunId)).collect()
    }

    fn next_to_expire(&self) -> Result<Option<Expiring>> {
        let sql = "SELECT key, id, closed_at FROM runs WHERE closed_at IS NOT NULL ORDER BY closed_at LIMIT 1";
        let Some(row) = self.first(sql, &[])? else {
            return Ok(None);
        };
        Ok(Some(if row.is_null(1) {
            Expiring::Forgotten(run_key(&row)?)
        } else {
            Expiring::Settled {
                id: RunId(row.text(1)?),
                closed_at: Timestamp(row.number(2)?),
            }
        }))
    }

    fn rows(&self, run: RunKey, events: RangeInclusive<Seq>, bytes: usize) -> Result<Vec<Row>> {
        let (first, last) = self.span(run, events, bytes)?;
        let parts = self.query(
            "SELECT (id >> 4) & 0xffffffff, count, at, lines FROM log \
             WHERE id BETWEEN (?1 << 36) | (?2 << 4) AND (?1 << 36) | (?3 << 4) | 15 ORDER BY id",
            &[run.into(), first.into(), last.into()],
        )?;
        let mut rows = Vec::new();
        let mut parts = parts.iter().peekable();
        while let Some(part) = parts.next() {
            let first = part.number(0)?;
            let mut lines = part.bytes(3);
            while let Some(more) = parts.next_if(|next| next.number(0) == Ok(first)) {
                lines.extend(more.bytes(3));
            }
            rows.push(Row {
                first: Seq(first as i64),
                count: part.number(1)? as usize,
                at: Timestamp(part.number(2)?),
                lines: String::from_utf8(lines).map_err(Fault::unreadable)?,
            });
        }
        Ok(rows)
    }

    fn document(&self, run: RunKey, name: Document) -> Result<Option<String>> {
        self.read_document(run, Slot::Run(name))
    }

    fn call(&self, run: RunKey, number: CallNumber) -> Result<Option<StoredCall>> {
        let sql = "SELECT key, name, json_quote(state), created_at, args, outcome, json_quote(origin) FROM calls WHERE id = (? << 32) | ?";
        let Some(row) = self.first(sql, &[run.into(), number.into()])? else {
            return Ok(None);
        };
        let text = |column, slot| {
            if row.is_null(column) {
                return self.read_document(run, slot);
            }
            String::from_utf8(row.bytes(column))
                .map(Some)
                .map_err(Fault::unreadable)
        };
        let args = text(4, Slot::Args(number))?.unwrap_or_default();
        let outcome = text(5, Slot::Outcome(number))?;
        Ok(Some(StoredCall {
            number,
            key: idempotency_key(&row),
            name: row.text(1)?,
            state: row.json(2)?,
            origin: row.json(6)?,
            created_at: Timestamp(row.number(3)?),
            args: serde_json::from_str(&args).map_err(Fault::unreadable)?,
            outcome: outcome
                .as_deref()
                .map(serde_json::from_str)
                .transpose()
                .map_err(Fault::unreadable)?,
        }))
    }

    fn call_with_key(&self, run: RunKey, key: &str) -> Result<Option<CallNumber>> {
        let row = self.first(
            "SELECT id & 0xffffffff FROM calls WHERE key = ?",
            &[run_scoped(run, key)],
        )?;
        row.as_ref().map(call_number).transpose()
    }

    fn calls(
        &self,
        run: RunKey,
        after: CallNumber,
        state: Option<CallState>,
        limit: usize,
    ) -> Result<Vec<CallNumber>> {
        let rows = self.query(
            "SELECT id & 0xffffffff FROM calls WHERE id > (?1 << 32) | ?2 AND id < ((?1 + 1) << 32) \
             AND (?3 IS NULL OR state = ?3) ORDER BY id LIMIT ?4",
            &[run.into(), after.into(), state.as_ref().map(Value::word).into(), (limit as u64).into()],
        )?;
        rows.iter().map(call_number).collect()
    }

    fn message(&self, run: RunKey, number: MessageNumber) -> Result<Option<StoredMessage>> {
        let sql = "SELECT key, json_quote(state), seq FROM messages WHERE id = (? << 32) | ?";
        let Some(row) = self.first(sql, &[run.into(), number.into()])? else {
            return Ok(None);
        };
        Ok(Some(StoredMessage {
            number,
            key: idempotency_key(&row),
            state: row.json(1)?,
            seq: Seq(row.number(2)? as i64),
        }))
    }

    fn message_with_key(&self, run: RunKey, key: &str) -> Result<Option<MessageNumber>> {
        let sql = "SELECT id & 0xffffffff FROM messages WHERE key = ?";
        let row = self.first(sql, &[run_scoped(run, key)])?;
        let number = row.map(|row| row.number(0)).transpose()?;
        Ok(number.map(|number| MessageNumber(number as u32)))
    }

    fn files(&self, shelf: Shelf, filter: FileFilter<'_>) -> Result<Vec<StoredFile>> {
        self.read_files(shelf, filter)
    }

    fn artifacts_except(&self, run: RunKey, name: &str) -> Result<Totals> {
        self.count_artifacts(run, name)
    }

    fn last_settled_turn(&self, since: Timestamp) -> Result<Option<(Timestamp, RunKey)>> {
        let sql = "SELECT key, json_extract(state, '$.turn') AS turn FROM runs \
                   WHERE closed_at >= ? AND turn IS NOT NULL ORDER BY turn DESC, key DESC LIMIT 1";
        let row = self.first(sql, &[since.0.into()])?;
        row.map(|row| Ok((Timestamp(row.number(1)?), run_key(&row)?)))
            .transpose()
    }

    fn mail(&self, recipient: Recipient, limit: usize) -> Result<Vec<(MailId, Mail)>> {
        let rows = self.query(
            "SELECT id, due, attempts, posted_at, run_id, name, body FROM outbox WHERE recipient = ? ORDER BY due LIMIT ?",
            &[recipient.name().into(), (limit as u64).into()],
        )?;
        let mail = rows.iter().map(|row| {
            let mail = Mail {
                recipient,
                due: Timestamp(row.number(1)?),
                attempts: row.number(2)? as u32,
                posted_at: Timestamp(row.number(3)?),
                run_id: RunId(row.text(4)?),
                name: row.text(5)?,
                body: row.text(6)?,
            };
            Ok((MailId(row.number(0)?), mail))
        });
        mail.collect()
    }
}

impl<C: Connection> Database<C> {
    /// The first `seq` of the first and of the last row to read. Sizes are looked up first, since
    /// a cursor that is left half read keeps its statement open.
    fn span(&self, run: RunKey, events: RangeInclusive<Seq>, bytes: usize) -> Result<(u64, u64)> {
        /// Few rows are smaller, so looking at more than this allows would mostly be wasted.
        const SMALL_ROW_BYTES: usize = 256;
        const MOST_ROWS: usize = 1000;

        let span = self.first(
            "SELECT min(seq), max(seq) FROM (\
               SELECT (id >> 4) & 0xffffffff AS seq, sum(size) OVER (ORDER BY id) - size AS before FROM (\
                 SELECT id, length(lines) AS size FROM log \
                 WHERE id >= (SELECT max(id) FROM log WHERE id <= (?1 << 36) | (?2 << 4)) AND id <= (?1 << 36) | (?5 << 4) \
                 ORDER BY id LIMIT ?3)) \
             WHERE before <= ?4",
            &[
                run.into(),
                events.start().0.unsigned_abs().into(),
                ((bytes / SMALL_ROW_BYTES).clamp(1, MOST_ROWS) as u64).into(),
                (bytes as u64).into(),
                events.end().0.unsigned_abs().into(),
            ],
        )?;
        let span = span.ok_or_else(|| Fault::unreadable("the log is missing"))?;
        Ok((span.number(0)?, span.number(1)?))
    }

    fn read_document(&self, run: RunKey, slot: Slot) -> Result<Option<String>> {
        let parts = self.query(
            "SELECT bytes FROM documents WHERE id BETWEEN (?1 << 36) | (?2 << 4) AND (?1 << 36) | (?2 << 4) | 15 ORDER BY id",
            &[run.into(), slot.into()],
        )?;
        let bytes = parts
            .iter()
            .map(|part| part.bytes(0))
            .reduce(|mut whole, part| {
                whole.extend(part);
                whole
            });
        bytes
            .map(String::from_utf8)
            .transpose()
            .map_err(Fault::unreadable)
    }
}

fn stored_run(row: &impl SqlRow) -> Result<StoredRun> {
    let from_log = (!row.is_null(4)).then(|| row.json(4)).transpose()?;
    Ok(StoredRun {
        key: run_key(row)?,
        spec: Rc::new(row.json(1)?),
        state: row.json(2)?,
        progress: row.json::<StoredProgress>(3)?.latest(from_log),
    })
}

/// The first column, without the run's key that [`run_scoped`] put before it.
fn idempotency_key(row: &impl SqlRow) -> Option<String> {
    Some(row.text(0).ok()?.split_once(' ')?.1.to_owned())
}

fn run_key(row: &impl SqlRow) -> Result<RunKey> {
    row.number(0).map(|key| RunKey(key as u32))
}

fn call_number(row: &impl SqlRow) -> Result<CallNumber> {
    row.number(0).map(|number| CallNumber(number as u32))
}
