//! Everything that depends on which agent is running. There is no I/O here.
//!
//! Each agent or output format has one [`Driver`](driver::Driver), in a module of its own. The
//! module of an agent CLI also has that CLI's command line. A [`Session`] runs a driver for one
//! process: it splits the process's output into lines, and collects what the driver yields.

mod ag_ui;
mod agent;
mod claude;
mod codex;
mod conversation;
mod driver;
mod opencode;
mod opening;
mod plain;
mod prompt;
mod session;
#[cfg(test)]
mod tests;
mod wiring;

pub use agent::{Agent, Cli, Format};
pub use conversation::Conversation;
pub use driver::Stdin;
pub use opening::{Opening, PromptSource};
pub use prompt::has_earlier_turn;
pub use session::Session;
pub use wiring::{MCP_TOKEN, MCP_URL, Wiring};
