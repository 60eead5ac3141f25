//! A thread's writes.

use super::{
    Connection, Database, Value,
    keys::{INLINE_BYTES, Slot, run_scoped},
};
use crate::engine::{
    fault::Result,
    json,
    log::{ROW_BYTES, Row},
    store::{RunKey, Settled, StoredRun, Write, format::StoredProgress},
};

/// The rows of each table that one step of a purge removes, and the bits below the run in its key.
/// Log rows are usually small, and documents are large.
const PURGES: [(&str, u8, u16); 4] = [
    ("log", 36, 200),
    ("calls", 32, 200),
    ("messages", 32, 200),
    ("documents", 36, 20),
];

impl<C: Connection> Database<C> {
    pub(super) fn write(&self, write: &Write<'_>) -> Result<()> {
        match *write {
            Write::InsertRun(run) => self.execute(
                "INSERT INTO runs (key, id, progress, state, spec) VALUES (?, ?, ?, ?, ?)",
                &[run.key.into(), run.spec.id.as_str().into(), Value::json(&run.progress), Value::json(&run.state), Value::json(&*run.spec)],
            ),
            Write::UpdateRun(run, settled) => self.update_run(run, settled),
            Write::ForgetRun(key) => {
                self.execute("UPDATE runs SET id = NULL, closed_at = 0 WHERE key = ?", &[key.into()])?;
                self.discard_files_of(key)
            }
            Write::Document(key, name, text) => self.write_document(key, Slot::Run(name), text),
            Write::EraseDocument(key, name) => self.execute(
                "DELETE FROM documents WHERE id BETWEEN (?1 << 36) | (?2 << 4) AND (?1 << 36) | (?2 << 4) | 15",
                &[key.into(), Slot::Run(name).into()],
            ),
            Write::Log(key, row, progress) => self.write_row(key, row, progress),
            Write::InsertCall(key, call) => self.execute(
                "INSERT INTO calls (id, key, name, state, origin, created_at, args) VALUES ((? << 32) | ?, ?, ?, ?, ?, ?, ?)",
                &[
                    key.into(),
                    call.number.into(),
                    call.key.as_ref().map(|text| run_scoped(key, text)).into(),
                    call.name.as_str().into(),
                    Value::word(&call.state),
                    call.origin.as_ref().map(Value::word).into(),
                    call.created_at.0.into(),
                    self.inline(key, Slot::Args(call.number), call.args.as_str())?,
                ],
            ),
            Write::UpdateCall(key, number, state, outcome) => {
                let text = outcome.map(json::to_string);
                let outcome = text.as_deref().map(|text| self.inline(key, Slot::Outcome(number), text));
                self.execute(
                    "UPDATE calls SET state = ?, outcome = ? WHERE id = (? << 32) | ?",
                    &[Value::word(&state), outcome.transpose()?.into(), key.into(), number.into()],
                )
            }
            Write::InsertMessage(key, message) => self.execute(
                "INSERT INTO messages VALUES ((? << 32) | ?, ?, ?, ?)",
                &[
                    key.into(),
                    message.number.into(),
                    message.key.as_ref().map(|text| run_scoped(key, text)).into(),
                    Value::word(&message.state),
                    message.seq.0.unsigned_abs().into(),
                ],
            ),
            Write::UpdateMessage(key, number, state) => self.execute(
                "UPDATE messages SET state = ? WHERE id = (? << 32) | ?",
                &[Value::word(&state), key.into(), number.into()],
            ),
            Write::PutFile(shelf, file) => self.put_file(shelf, file),
            Write::DiscardFile(shelf, id) => self.discard_file(shelf, id),
            Write::DeleteFile(shelf, id) => self.delete_file(shelf, id),
            Write::InsertMail(mail) => self.execute(
                "INSERT INTO outbox (recipient, due, attempts, posted_at, run_id, name, body) VALUES (?, ?, 0, ?, ?, ?, ?)",
                &[
                    mail.recipient.name().into(),
                    mail.due.0.into(),
                    mail.posted_at.0.into(),
                    mail.run_id.as_str().into(),
                    mail.name.as_str().into(),
                    mail.body.as_str().into(),
                ],
            ),
            Write::RetryMail(id, mail) => self.execute(
                "UPDATE outbox SET due = ?, attempts = ? WHERE id = ?",
                &[mail.due.0.into(), u64::from(mail.attempts).into(), id.0.into()],
            ),
            Write::DeleteMail(id) => self.execute("DELETE FROM outbox WHERE id = ?", &[id.0.into()]),
        }
    }

    pub(super) fn purge_step(&self, run: RunKey) -> Result<()> {
        for (table, bits, limit) in PURGES {
            let rows = format!(
                "SELECT id FROM {table} WHERE id >= (?1 << {bits}) AND id < ((?1 + 1) << {bits})"
            );
            self.execute(
                &format!("DELETE FROM {table} WHERE id IN ({rows} LIMIT {limit})"),
                &[run.into()],
            )?;
            if self
                .first(&format!("{rows} LIMIT 1"), &[run.into()])?
                .is_some()
            {
                return Ok(());
            }
        }
        self.execute("DELETE FROM runs WHERE key = ?", &[run.into()])
    }

    fn update_run(&self, run: &StoredRun, settled: Option<Settled>) -> Result<()> {
        self.execute(
            "UPDATE runs SET progress = ?, state = ? WHERE key = ?",
            &[
                Value::json(&run.progress),
                Value::json(&run.state),
                run.key.into(),
            ],
        )?;
        // This is a statement of its own, because assigning to an indexed column costs a row even if its value stays.
        let Some(Settled { closed_at, status }) = settled else {
            return Ok(());
        };
        self.execute(
            "UPDATE runs SET closed_at = ?, status = ? WHERE key = ? AND closed_at IS NULL",
            &[closed_at.0.into(), Value::word(&status), run.key.into()],
        )
    }

    fn write_row(&self, run: RunKey, row: &Row, progress: Option<&StoredProgress>) -> Result<()> {
        let mut parts = (0_u64..)
            .zip(row.lines.as_bytes().chunks(ROW_BYTES))
            .peekable();
        while let Some((part, lines)) = parts.next() {
            self.execute(
                "INSERT INTO log VALUES ((? << 36) | (? << 4) | ?, ?, ?, ?, ?)",
                &[
                    run.into(),
                    row.first.0.unsigned_abs().into(),
                    part.into(),
                    row.at.0.into(),
                    (row.count as u64).into(),
                    progress
                        .filter(|_| parts.peek().is_none())
                        .map(Value::json)
                        .into(),
                    lines.into(),
                ],
            )?;
        }
        Ok(())
    }

    /// The value for a column of `calls`: the text, or NULL with the text put in `documents`.
    fn inline<'a>(&self, run: RunKey, slot: Slot, text: &'a str) -> Result<Value<'a>> {
        if text.len() > INLINE_BYTES {
            self.write_document(run, slot, text)?;
        }
        Ok((text.len() <= INLINE_BYTES)
            .then_some(text.as_bytes())
            .into())
    }

    fn write_document(&self, run: RunKey, slot: Slot, text: &str) -> Result<()> {
        (0_u64..)
            .zip(text.as_bytes().chunks(ROW_BYTES))
            .try_for_each(|(part, bytes)| {
                self.execute(
                    "INSERT INTO documents VALUES ((? << 36) | (? << 4) | ?, ?)",
                    &[run.into(), slot.into(), part.into(), bytes.into()],
                )
            })
    }
}
