//! An object's SQLite database.

mod keys;
mod migrate;
mod read;
mod write;

use std::{cell::Cell, rc::Rc};

pub use migrate::{INDEX_MIGRATIONS, THREAD_MIGRATIONS};
use serde::{Serialize, de::DeserializeOwned};
use wasm_bindgen::{JsCast, JsValue};
use worker::js_sys::{Array, Uint8Array};

use super::js::{self, Sql, State, Storage};
use crate::engine::{
    fault::{Fault, Result},
    json,
};

/// Creates its tables with its first write, so that an object which is only asked about a run it
/// does not have stores nothing.
#[derive(Clone)]
pub struct Database {
    storage: Storage,
    sql: Sql,
    migrations: &'static [&'static str],
    /// Whether there are tables; `None` until that has been looked up.
    exists: Rc<Cell<Option<bool>>>,
}

impl Database {
    pub fn new(state: &State, migrations: &'static [&'static str]) -> Self {
        let storage = state.storage();
        Self {
            sql: storage.sql(),
            storage,
            migrations,
            exists: Rc::default(),
        }
    }

    /// Runs `body` in a transaction, which is rolled back if it fails.
    pub fn transaction(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let is_new = !self.exists()?;
        self.atomically(&mut || {
            if is_new {
                self.create()?;
            }
            body()
        })?;
        self.exists.set(Some(true));
        Ok(())
    }

    /// Runs a statement that returns nothing, inside a transaction.
    pub fn run(&self, sql: &str, values: &[Value]) -> Result<()> {
        self.execute(sql, values).map(drop)
    }

    pub fn query(&self, sql: &str, values: &[Value]) -> Result<Vec<Record>> {
        if self.exists()? {
            self.select(sql, values)
        } else {
            Ok(Vec::new())
        }
    }

    pub fn first(&self, sql: &str, values: &[Value]) -> Result<Option<Record>> {
        Ok(self.query(sql, values)?.into_iter().next())
    }

    /// Removes everything, tables included. It takes effect at once; the future says when it is
    /// durable.
    pub fn erase(&self) -> impl Future<Output = Result<JsValue, JsValue>> + use<> {
        self.exists.set(None);
        js::settle(self.storage.delete_all())
    }

    fn atomically(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let mut failure = None;
        let committed = self.storage.transaction(&mut || {
            failure = body().err();
            // Throwing is what rolls it back.
            failure.as_ref().map_or(Ok(()), |_| Err(JsValue::NULL))
        });
        failure.map_or(committed.map_err(Fault::from), Err)
    }

    fn select(&self, sql: &str, values: &[Value]) -> Result<Vec<Record>> {
        let rows = js::collect(&self.execute(sql, values)?.raw()?)?;
        Ok(rows
            .iter()
            .map(|row| Record(row.unchecked_into()))
            .collect())
    }

    fn execute(&self, sql: &str, values: &[Value]) -> Result<js::Cursor> {
        Ok(self
            .sql
            .exec(sql, &values.iter().map(|value| &value.0).collect())?)
    }
}

/// A statement's parameter. A number passes through a double, so it is exact only below 2^53.
pub struct Value(JsValue);

impl Value {
    pub fn json<T: Serialize>(value: &T) -> Self {
        json::to_string(value).as_str().into()
    }

    /// An enum's name on the wire.
    pub fn word<T: Serialize>(value: &T) -> Self {
        json::to_string(value).trim_matches('"').into()
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self((number as f64).into())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<&[u8]> for Value {
    fn from(bytes: &[u8]) -> Self {
        Self(Uint8Array::from(bytes).into())
    }
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self(JsValue::NULL), Into::into)
    }
}

/// One row of a result.
pub struct Record(Array);

impl Record {
    pub fn is_null(&self, column: u32) -> bool {
        self.0.get(column).is_null()
    }

    pub fn number(&self, column: u32) -> Result<u64> {
        self.0
            .get(column)
            .as_f64()
            .map(|number| number as u64)
            .ok_or_else(|| Fault::unreadable("not a number"))
    }

    pub fn text(&self, column: u32) -> Result<String> {
        self.0
            .get(column)
            .as_string()
            .ok_or_else(|| Fault::unreadable("not text"))
    }

    pub fn json<T: DeserializeOwned>(&self, column: u32) -> Result<T> {
        serde_json::from_str(&self.text(column)?).map_err(Fault::unreadable)
    }

    pub fn bytes(&self, column: u32) -> Vec<u8> {
        Uint8Array::new(&self.0.get(column)).to_vec()
    }
}
