//! The drivers for Codex: a two-way one for `codex app-server`, and a one-way one for `codex exec`.

mod command;
mod exec;
mod items;
mod notices;
mod server;

pub use command::{PROGRAM, command_line, unknown_argument};
pub use exec::Exec;
pub use server::two_way;

/// Codex prints nothing while it reasons or waits for the model, so the whole turn is a step.
const TURN: &str = "turn";
