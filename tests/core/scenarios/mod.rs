//! Faults that people have met in other systems, at the default limits.

mod bridge;
mod budgets;
mod collecting;
mod costs;
mod files;
mod launching;
mod log;
mod loops;
mod memory;
mod messages;
mod nudges;
mod outages;
mod overrides;
mod prompts;
mod quiet;
mod requests;
mod retries;
mod secrets;
mod threads;
mod watchdog;
