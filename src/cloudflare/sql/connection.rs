//! The little that the SQL here needs of SQLite. It is a trait so that native tests can run the
//! same statements on a SQLite of their own.

use std::borrow::Cow;

use serde::{Serialize, de::DeserializeOwned};

use crate::engine::{
    fault::{Fault, Result},
    json,
};

pub trait Connection {
    type Row: SqlRow;

    /// Runs one or more statements that return nothing.
    fn execute(&self, sql: &str, values: &[Value<'_>]) -> Result<()>;

    fn select(&self, sql: &str, values: &[Value<'_>]) -> Result<Vec<Self::Row>>;

    /// Runs `body` in a transaction, which is rolled back if it fails.
    fn atomically(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()>;

    /// The size of the database in bytes.
    fn size(&self) -> Result<u64>;
}

/// One row of a result.
pub trait SqlRow {
    fn is_null(&self, column: u32) -> bool;
    fn number(&self, column: u32) -> Result<u64>;
    fn text(&self, column: u32) -> Result<String>;
    fn bytes(&self, column: u32) -> Vec<u8>;

    fn json<T: DeserializeOwned>(&self, column: u32) -> Result<T> {
        serde_json::from_str(&self.text(column)?).map_err(Fault::unreadable)
    }
}

/// A statement's parameter.
pub enum Value<'a> {
    Null,
    /// It passes through a double, so it is exact only below 2^53.
    Number(u64),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
}

impl Value<'static> {
    pub fn json<T: Serialize>(value: &T) -> Self {
        Self::Text(json::to_string(value).into())
    }

    /// An enum's name on the wire.
    pub fn word<T: Serialize>(value: &T) -> Self {
        Self::Text(json::to_string(value).replace('"', "").into())
    }
}

impl From<u64> for Value<'_> {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

impl<T: Into<Self>> From<Option<T>> for Value<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
