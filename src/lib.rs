//! Runwarden looks after long-running AI agent runs from a Cloudflare Durable Object. It stores
//! each run's record and event log, serves the agent's host tools, and fails runs that have
//! really stalled, without taking the tools from an agent that is still there.
//!
//! A Worker crate needs only [`export!`]. It can bring its own [`Watchdog`] and [`HostTools`].
//! Without the default `cloudflare` feature this crate is just the wire types, [`protocol`].

// Without the feature, nothing but the tests drives the core.
#![cfg_attr(not(feature = "cloudflare"), allow(dead_code, unused_imports))]

pub mod protocol;

#[cfg(any(test, feature = "cloudflare"))]
mod access;
#[cfg(any(test, feature = "cloudflare"))]
mod bridge;
#[cfg(any(test, feature = "cloudflare"))]
mod budget;
#[cfg(feature = "cloudflare")]
mod cloudflare;
#[cfg(any(test, feature = "cloudflare"))]
mod config;
#[cfg(any(test, feature = "cloudflare"))]
mod fault;
#[cfg(any(test, feature = "cloudflare"))]
mod json;
#[cfg(any(test, feature = "cloudflare"))]
mod log;
#[cfg(any(test, feature = "cloudflare"))]
mod retry;
#[cfg(any(test, feature = "cloudflare"))]
mod run;
#[cfg(any(test, feature = "cloudflare"))]
mod store;
#[cfg(any(test, feature = "cloudflare"))]
mod tail;
#[cfg(any(test, feature = "cloudflare"))]
mod text;
#[cfg(any(test, feature = "cloudflare"))]
mod thread;
#[cfg(any(test, feature = "cloudflare"))]
mod watchdog;

#[cfg(any(test, feature = "cloudflare"))]
pub use {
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
