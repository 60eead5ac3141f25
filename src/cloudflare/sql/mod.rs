//! An object's SQLite database: its schema, and the statements that read and write it.

mod connection;
mod durable;
mod files;
mod index;
mod keys;
mod migrate;
mod read;
mod write;

use std::{cell::Cell, rc::Rc};

pub use connection::{Connection, SqlRow, Value};
pub use durable::DurableSql;
pub use migrate::{INDEX_MIGRATIONS, THREAD_MIGRATIONS};

use crate::engine::fault::Result;

/// Creates its tables with its first write, so that an object which is only asked about a run it
/// does not have stores nothing.
#[derive(Clone)]
pub struct Database<C = DurableSql> {
    connection: C,
    migrations: &'static [&'static str],
    /// Whether there are tables; `None` until that has been looked up.
    exists: Rc<Cell<Option<bool>>>,
}

impl<C: Connection> Database<C> {
    pub fn new(connection: C, migrations: &'static [&'static str]) -> Self {
        Self {
            connection,
            migrations,
            exists: Rc::default(),
        }
    }

    /// Call this when the object's storage has been deleted.
    pub fn note_erased(&self) {
        self.exists.set(None);
    }

    /// Runs `body` in a transaction, which is rolled back if it fails.
    fn transaction(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let is_new = !self.exists()?;
        self.connection.atomically(&mut || {
            if is_new {
                self.create()?;
            }
            body()
        })?;
        self.exists.set(Some(true));
        Ok(())
    }

    fn execute(&self, sql: &str, values: &[Value<'_>]) -> Result<()> {
        self.connection.execute(sql, values)
    }

    /// A database that has no tables yet gives no rows.
    fn query(&self, sql: &str, values: &[Value<'_>]) -> Result<Vec<C::Row>> {
        if self.exists()? {
            self.connection.select(sql, values)
        } else {
            Ok(Vec::new())
        }
    }

    fn first(&self, sql: &str, values: &[Value<'_>]) -> Result<Option<C::Row>> {
        Ok(self.query(sql, values)?.into_iter().next())
    }
}
