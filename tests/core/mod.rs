//! The core on a virtual clock, with storage that fails on demand.

mod fake_store;
mod formats;
mod fuzz;
mod model;
mod scenarios;
mod world;
