//! The statements of the `files` table.

use super::{Connection, Database, SqlRow, Value};
use crate::engine::{
    fault::Result,
    files::StoredFile,
    store::{FileFilter, RunKey, Shelf, Totals},
};

impl<C: Connection> Database<C> {
    pub(super) fn read_files(
        &self,
        shelf: Shelf,
        filter: FileFilter<'_>,
    ) -> Result<Vec<StoredFile>> {
        let (clauses, value) = match filter {
            FileFilter::All => ("AND ? IS NULL ORDER BY name, id", Value::Null),
            FileFilter::First(count) => ("ORDER BY id LIMIT ?", (count as u64).into()),
            FileFilter::Id(id) => ("AND id = ?", id.into()),
            FileFilter::Key(key) => ("AND key = ?", key.into()),
            FileFilter::Name(name) => ("AND name IS ?", name.into()),
        };
        let sql = format!("SELECT file FROM files WHERE shelf = ? {clauses}");
        let rows = self.query(&sql, &[shelf.into(), value])?;
        rows.iter().map(|row| row.json(0)).collect()
    }

    pub(super) fn count_artifacts(&self, run: RunKey, except: &str) -> Result<Totals> {
        let sql = "SELECT count(*), total(size) FROM \
                   (SELECT max(size) AS size FROM files WHERE shelf = ? AND name != ? GROUP BY name)";
        let Some(row) = self.first(sql, &[run.into(), except.into()])? else {
            return Ok(Totals::default());
        };
        Ok(Totals {
            count: row.number(0)? as usize,
            bytes: row.number(1)?,
        })
    }

    pub(super) fn put_file(&self, shelf: Shelf, file: &StoredFile) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)",
            &[
                shelf.into(),
                file.id.as_str().into(),
                file.key.as_str().into(),
                file.name().into(),
                file.size().into(),
                Value::json(file),
            ],
        )
    }

    pub(super) fn discard_file(&self, shelf: Shelf, id: &str) -> Result<()> {
        self.execute(
            "UPDATE files SET shelf = ? WHERE shelf = ? AND id = ?",
            &[Shelf::Trash.into(), shelf.into(), id.into()],
        )
    }

    pub(super) fn delete_file(&self, shelf: Shelf, id: &str) -> Result<()> {
        self.execute(
            "DELETE FROM files WHERE shelf = ? AND id = ?",
            &[shelf.into(), id.into()],
        )
    }

    /// Discards a forgotten run's files, and the thread's checkpoints if no run is left.
    pub(super) fn discard_files_of(&self, run: RunKey) -> Result<()> {
        self.execute(
            "UPDATE files SET shelf = ? WHERE shelf IN \
             (?, (SELECT ? WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id IS NOT NULL)))",
            &[Shelf::Trash.into(), run.into(), Shelf::Checkpoints.into()],
        )
    }
}
