//! The wire types of the HTTP API, shared by the coordinator and its clients.
//!
//! Types that may gain fields are `#[non_exhaustive]`: build a request from its `Default` or its
//! constructor and assign the fields you need.
//!
//! The hidden modules are code that the coordinator shares with the supervisor. They may change in
//! any release.

#[doc(hidden)]
pub mod ag_ui;
mod agent;
mod app;
mod budget;
mod call;
mod error;
mod error_code;
#[doc(hidden)]
pub mod explain;
mod file;
mod history;
mod id;
mod json;
pub mod limits;
mod message;
mod other;
mod outgoing;
mod own_event;
mod prompt;
mod record;
mod rescue;
#[doc(hidden)]
pub mod scan;
mod secrets;
mod signal;
mod signature;
mod time;
mod timeouts;
mod verdict;

pub use agent::*;
pub use app::*;
pub use budget::*;
pub use call::*;
pub use error::*;
pub use error_code::ErrorCode;
pub use file::*;
pub use history::*;
pub use id::*;
pub use json::Json;
pub use message::*;
use other::or_other;
pub use outgoing::*;
pub(crate) use own_event::{Notice, OwnEvent};
pub use prompt::*;
pub use record::*;
pub use rescue::*;
pub use secrets::*;
pub use signal::Signal;
pub use signature::*;
pub use time::*;
pub use timeouts::*;
pub use verdict::*;

/// Tells `null` from an absent key, for a field marked `#[serde(default)]`.
pub(crate) fn present<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de>,
{
    T::deserialize(deserializer).map(Some)
}

/// For `#[serde(skip_serializing_if)]`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
