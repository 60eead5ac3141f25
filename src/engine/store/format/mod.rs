//! A run as it is stored. All of this is JSON, so every name here is a released format: give a new
//! field a default, and never rename one.
//!
//! A live run is built from these structs and turned back into them (`run/stored.rs`). Its parts
//! may change shape freely; they share only small values, such as [`Ending`] and [`OpenCall`].

mod progress;
mod spec;
mod state;

pub(crate) use progress::*;
pub(crate) use spec::*;
pub(crate) use state::*;
