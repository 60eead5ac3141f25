//! The runner behind `runwarden serve`. [`server`] takes launches, [`supervisors`] starts a process
//! for each, and an [`Order`] tells that process what to do.

mod order;
mod server;
mod supervisors;

pub use order::Order;
pub use server::serve;
pub use supervisors::Runner;
