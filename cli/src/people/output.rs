//! What these commands write on stdout.

use std::io::{self, Write};

use runwarden::protocol::Json;
pub use runwarden::protocol::explain::{shorten, span};
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::terminal::one_line;

/// A parsed reply together with its JSON text, so that `--json` also prints the fields that a later
/// coordinator adds.
pub struct Reply<T> {
    pub value: T,
    pub json: Json,
}

impl<'de, T: de::DeserializeOwned> Deserialize<'de> for Reply<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Json::deserialize(deserializer)?;
        let value = json.parse().map_err(de::Error::custom)?;
        Ok(Self { value, json })
    }
}

impl<T> Reply<T> {
    /// Prints the JSON, or else one line for people.
    pub fn print(&self, json: bool, line: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        print(&if json {
            json_line(self.json.as_str())
        } else {
            one_line(&line(&self.value)) + "\n"
        })
    }
}

pub fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    Ok(stdout.flush()?)
}

/// Whether the program that reads stdout has closed it, as `head` does once it has read enough.
pub fn reader_left(error: &anyhow::Error) -> bool {
    let error = error.downcast_ref::<io::Error>();
    error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// JSON as a line that is safe for a terminal. JSON allows DEL and the C1 control characters
/// unescaped, and terminals obey them, so they are escaped here.
pub fn json_line(json: &str) -> String {
    let mut line = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        match c {
            '\x7f'..='\u{9f}' => line.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => line.push(c),
        }
    }
    line + "\n"
}

/// An enum's value as the API spells it.
pub fn word(value: &impl Serialize) -> String {
    Json::of(value).parse().unwrap_or_default()
}

/// Rows in aligned columns. No cell can control the terminal or start a row of its own.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let rows: Vec<_> = rows
        .iter()
        .map(|row| row.each_ref().map(|cell| one_line(cell)))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line += cell;
            line += &" ".repeat(width + 2 - cell.chars().count());
        }
        line.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_value_and_loses_its_controls() {
        let json = "{\"a\":\"\u{9b}2J\x7f é\",\"n\":18446744073709551615}";
        assert_eq!(
            json_line(json),
            "{\"a\":\"\\u009b2J\\u007f é\",\"n\":18446744073709551615}\n"
        );
    }

    #[test]
    fn a_cell_stays_in_its_row() {
        let rows = [["a", "b"], ["é\nforged", "\x1b[2J"]].map(|row| row.map(String::from));
        assert_eq!(table(&rows), "a         b\né forged  ␛[2J\n");
    }
}
