//! Brings a database up to this build's schema.

use super::{Connection, Database, SqlRow};
use crate::{engine::fault::Result, protocol::ErrorCode};

/// A released migration is never edited: add the next one.
pub const THREAD_MIGRATIONS: &[&str] = &[
    include_str!("../../../migrations/thread/0001_init.sql"),
    include_str!("../../../migrations/thread/0002_messages.sql"),
    include_str!("../../../migrations/thread/0003_files.sql"),
];
pub const INDEX_MIGRATIONS: &[&str] = &[
    include_str!("../../../migrations/index/0001_init.sql"),
    include_str!("../../../migrations/index/0002_owners.sql"),
];

impl<C: Connection> Database<C> {
    /// Whether there are tables. The first call migrates them, or refuses a newer schema.
    pub fn exists(&self) -> Result<bool> {
        if let Some(exists) = self.exists.get() {
            return Ok(exists);
        }
        let exists = !self
            .connection
            .select(
                "SELECT 1 FROM sqlite_master WHERE name = 'schema_version'",
                &[],
            )?
            .is_empty();
        if exists {
            let stored = self
                .connection
                .select("SELECT version FROM schema_version", &[])?;
            self.upgrade(stored.first().map_or(Ok(0), |row| row.number(0))? as usize)?;
        }
        self.exists.set(Some(exists));
        Ok(exists)
    }

    pub(super) fn create(&self) -> Result<()> {
        // Durable Objects do not allow `PRAGMA user_version`.
        self.execute(
            "CREATE TABLE schema_version (id INTEGER PRIMARY KEY, version INTEGER NOT NULL)",
            &[],
        )?;
        self.apply(self.migrations)
    }

    fn upgrade(&self, stored: usize) -> Result<()> {
        match self.migrations.get(stored..) {
            Some([]) => Ok(()),
            Some(missing) => self.connection.atomically(&mut || self.apply(missing)),
            None => Err(ErrorCode::SchemaTooNew.because(format!(
                "the stored schema is version {stored}, newer than this build's {}; deploy the newer release again",
                self.migrations.len()
            ))),
        }
    }

    fn apply(&self, migrations: &[&str]) -> Result<()> {
        migrations
            .iter()
            .try_for_each(|sql| self.execute(sql, &[]))?;
        self.execute(
            "INSERT OR REPLACE INTO schema_version VALUES (1, ?)",
            &[(self.migrations.len() as u64).into()],
        )
    }
}
