//! The engine on a virtual clock, with storage that fails on demand.

mod fake_store;
mod formats;
mod fuzz;
mod model;
mod scenarios;
#[cfg(feature = "cloudflare")]
mod sqlite;
#[cfg(feature = "cloudflare")]
mod store_contract;
mod world;
