//! Every decision that the coordinator makes. Nothing here does I/O or reads a clock.
//!
//! Start at [`thread`]: one `Input` goes in, is stored in one transaction, and leaves `Effect`s for
//! the caller to carry out.

pub(crate) mod access;
pub(crate) mod alarm;
pub(crate) mod bridge;
pub(crate) mod budget;
pub(crate) mod config;
pub(crate) mod fault;
pub(crate) mod files;
pub(crate) mod index;
pub(crate) mod json;
pub(crate) mod log;
pub(crate) mod mail;
pub(crate) mod message;
pub(crate) mod report;
pub(crate) mod retry;
pub(crate) mod run;
pub(crate) mod store;
pub(crate) mod tail;
pub(crate) mod text;
pub(crate) mod thread;
pub(crate) mod watchdog;
