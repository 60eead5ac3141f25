//! Keeps secrets out of what the supervisor reports.
//!
//! A [`Masker`] knows the values, and masks whole texts. An [`EventMasker`] masks a run's events,
//! where a value may be spread over several. There is no I/O here.

mod events;
mod json;
mod patterns;
mod pieces;
mod spellings;
mod stream;
mod suspects;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, sync::Arc};

pub use events::EventMasker;
use patterns::Patterns;
use runwarden::protocol::Json;

use crate::variables;

/// What stands in for a value. It is no longer than the shortest value, so an event that fitted
/// its limit still does.
const MARK: &str = "[masked]";
/// A shorter value would match ordinary text too often.
const SHORTEST_VALUE: usize = 8;
/// A variable is only presumed to hold a credential, so its value must be longer still.
const SHORTEST_CREDENTIAL: usize = 12;
const CREDENTIAL_ENDINGS: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASSWORD"];
/// An error quotes the end of a process's output after this.
const QUOTE_START: &str = ":\n";

#[derive(Clone)]
pub struct Masker(Arc<Patterns>);

impl Masker {
    /// Masks a run's secrets, the relay's token, and the credentials in this process's environment.
    pub fn for_run<'a>(secrets: impl IntoIterator<Item = &'a str>, relay_token: &str) -> Self {
        let mut given: Vec<String> = secrets.into_iter().map(str::to_owned).collect();
        given.push(relay_token.to_owned());
        let mut withheld = Vec::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy();
            let value = value.to_string_lossy().into_owned();
            match is_credential(&name, &value) {
                true if variables::WITHHELD.contains(&&*name) => withheld.push(value),
                true => given.push(value),
                false => {}
            }
        }
        Self(Arc::new(Patterns::new(&given, &withheld)))
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.replace(text, MARK)
    }

    /// As [`Self::text`]. The output that an error quotes has lost its start, so it may also begin
    /// in the middle of a value.
    pub fn error(&self, message: &str) -> String {
        let mut message = self.text(message).into_owned();
        if let Some(start) = message.find(QUOTE_START).map(|at| at + QUOTE_START.len())
            && let Some(bytes) = self.0.remainder_at_start(&message[start..])
        {
            message.replace_range(start..start + bytes, MARK);
        }
        message
    }

    pub fn json(&self, value: &Json) -> Json {
        let masked = json::mask(&self.0, value.as_str(), json::Keys::Masked);
        serde_json::from_str(&masked).unwrap_or_else(|_| Json::of(MARK))
    }
}

fn is_credential(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let mut endings = CREDENTIAL_ENDINGS.into_iter();
    value.len() >= SHORTEST_CREDENTIAL && endings.any(|ending| name.ends_with(ending))
}
