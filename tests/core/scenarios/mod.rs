//! Faults that people have met in other systems, at the default limits.

mod ag_ui;
mod bridge;
mod budgets;
mod collecting;
mod costs;
mod downloads;
mod extensions;
mod files;
mod history;
#[cfg(feature = "cloudflare")]
mod index;
mod launching;
mod log;
mod loops;
mod memory;
mod messages;
mod nudges;
mod outages;
mod overrides;
mod owners;
mod prompts;
mod quiet;
mod requests;
mod retries;
mod secrets;
mod threads;
mod verdicts;
mod watchdog;
