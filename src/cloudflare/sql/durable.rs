//! A Durable Object's own SQLite.

use wasm_bindgen::{JsCast, JsValue};
use worker::js_sys::{Array, Uint8Array};

use super::connection::{Connection, SqlRow, Value};
use crate::{
    cloudflare::js::{self, Sql, State, Storage},
    engine::fault::{Fault, Result},
};

#[derive(Clone)]
pub struct DurableSql {
    storage: Storage,
    sql: Sql,
}

impl DurableSql {
    pub fn new(state: &State) -> Self {
        let storage = state.storage();
        Self {
            sql: storage.sql(),
            storage,
        }
    }

    fn cursor(&self, sql: &str, values: &[Value<'_>]) -> Result<js::Cursor> {
        let values = values.iter().map(|value| match value {
            Value::Null => JsValue::NULL,
            Value::Number(number) => (*number as f64).into(),
            Value::Text(text) => JsValue::from_str(text),
            Value::Bytes(bytes) => Uint8Array::from(*bytes).into(),
        });
        Ok(self.sql.exec(sql, &values.collect())?)
    }
}

impl Connection for DurableSql {
    type Row = DurableRow;

    fn execute(&self, sql: &str, values: &[Value<'_>]) -> Result<()> {
        self.cursor(sql, values).map(drop)
    }

    fn select(&self, sql: &str, values: &[Value<'_>]) -> Result<Vec<DurableRow>> {
        let rows = js::collect(&self.cursor(sql, values)?.raw()?)?;
        Ok(rows
            .iter()
            .map(|row| DurableRow(row.unchecked_into()))
            .collect())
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

    fn size(&self) -> Result<u64> {
        Ok(self.sql.size()? as u64)
    }
}

pub struct DurableRow(Array);

impl SqlRow for DurableRow {
    fn is_null(&self, column: u32) -> bool {
        self.0.get(column).is_null()
    }

    fn number(&self, column: u32) -> Result<u64> {
        let number = self.0.get(column).as_f64().map(|number| number as u64);
        number.ok_or_else(|| Fault::unreadable("not a number"))
    }

    fn text(&self, column: u32) -> Result<String> {
        self.0
            .get(column)
            .as_string()
            .ok_or_else(|| Fault::unreadable("not text"))
    }

    fn bytes(&self, column: u32) -> Vec<u8> {
        Uint8Array::new(&self.0.get(column)).to_vec()
    }
}
