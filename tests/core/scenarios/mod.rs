//! Faults that people have met in other systems, at the default limits.

mod bridge;
mod costs;
mod launching;
mod log;
mod memory;
mod messages;
mod outages;
mod overrides;
mod prompts;
mod quiet;
mod requests;
mod threads;
mod watchdog;
