//! The runner behind `runwarden serve`. [`server`] takes launches, [`supervisors`] starts a process
//! for each, and an [`Order`] tells that process what to do. [`idle`] deletes the folders of threads
//! that are no longer used.

mod history;
mod idle;
mod order;
mod server;
mod supervisors;

pub use order::Order;
pub use server::serve;
pub use supervisors::{Runner, Settings};
