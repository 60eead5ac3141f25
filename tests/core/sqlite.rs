//! A native SQLite, on which the Worker's own statements can run.

use std::rc::Rc;

use rusqlite::{params_from_iter, types::Value as Cell};

use crate::{
    cloudflare::sql::{Connection, SqlRow, Value},
    engine::fault::{Fault, Result},
};

#[derive(Clone)]
pub struct Sqlite(Rc<rusqlite::Connection>);

impl Sqlite {
    pub fn in_memory() -> Self {
        Self(Rc::new(rusqlite::Connection::open_in_memory().unwrap()))
    }
}

impl Connection for Sqlite {
    type Row = Vec<Cell>;

    fn execute(&self, sql: &str, values: &[Value<'_>]) -> Result<()> {
        // Only a migration has several statements, and it has no parameters.
        if values.is_empty() {
            self.0.execute_batch(sql).map_err(Fault::unreadable)
        } else {
            self.select(sql, values).map(drop)
        }
    }

    fn select(&self, sql: &str, values: &[Value<'_>]) -> Result<Vec<Self::Row>> {
        let values = values.iter().map(|value| match value {
            Value::Null => Cell::Null,
            // A Durable Object binds every number as a double.
            Value::Number(number) => Cell::Real(*number as f64),
            Value::Text(text) => Cell::Text(text.to_string()),
            Value::Bytes(bytes) => Cell::Blob(bytes.to_vec()),
        });
        let mut statement = self.0.prepare(sql).unwrap();
        let columns = statement.column_count();
        let rows = statement.query_map(params_from_iter(values), |row| {
            (0..columns).map(|column| row.get(column)).collect()
        });
        rows.and_then(Iterator::collect).map_err(Fault::unreadable)
    }

    fn atomically(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let transaction = self.0.unchecked_transaction().unwrap();
        body()?;
        transaction.commit().map_err(Fault::unreadable)
    }

    fn size(&self) -> Result<u64> {
        self.select(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
            &[],
        )?[0]
            .number(0)
    }
}

impl SqlRow for Vec<Cell> {
    fn is_null(&self, column: u32) -> bool {
        self[column as usize] == Cell::Null
    }

    fn number(&self, column: u32) -> Result<u64> {
        match self[column as usize] {
            Cell::Integer(number) => Ok(number as u64),
            Cell::Real(number) => Ok(number as u64),
            _ => Err(Fault::unreadable("not a number")),
        }
    }

    fn text(&self, column: u32) -> Result<String> {
        match &self[column as usize] {
            Cell::Text(text) => Ok(text.clone()),
            _ => Err(Fault::unreadable("not text")),
        }
    }

    fn bytes(&self, column: u32) -> Vec<u8> {
        match &self[column as usize] {
            Cell::Blob(bytes) => bytes.clone(),
            _ => Vec::new(),
        }
    }
}
