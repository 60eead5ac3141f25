//! Runwarden looks after long-running AI agent runs from a Cloudflare Durable Object. It stores
//! each run's record and event log, serves the agent's host tools, and fails runs that have
//! really stalled, without taking the tools from an agent that is still there.
//!
//! A Worker crate needs only [`export!`]. It can bring its own [`Watchdog`] and [`HostTools`].
//! Without the default `cloudflare` feature this crate is just the wire types, [`protocol`].

// Without the feature, the parts of `protocol` that only the coordinator uses are dead.
#![cfg_attr(not(feature = "cloudflare"), allow(dead_code, unused_imports))]

pub mod protocol;

#[cfg(feature = "cloudflare")]
mod cloudflare;
#[cfg(any(test, feature = "cloudflare"))]
mod engine;

#[cfg(any(test, feature = "cloudflare"))]
pub use engine::{
    bridge::{HostTools, NoHostTools, ToolOutput},
    watchdog::{BoxError, DefaultWatchdog, Ruling, RunView, Verdict, Watchdog},
};

/// What [`export!`] expands to. It is not for use in any other way, and may change.
#[cfg(feature = "cloudflare")]
#[doc(hidden)]
pub mod __export {
    pub use crate::cloudflare::{Coordinator, Index, serve};
}

#[cfg(test)]
#[path = "../tests/core/mod.rs"]
mod tests;
