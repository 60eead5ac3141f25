//! Everything that depends on which agent is running. There is no I/O here.
//!
//! Each agent or output format has one [`Driver`](driver::Driver), in a module of its own. The
//! module of an agent CLI also has that CLI's command line. A [`Session`] runs a driver for one
//! process: it splits the process's output into lines, and collects what the driver yields. The
//! drivers of agents that take messages while they work share the logic in [`two_way`].

mod acp;
mod ag_ui;
mod agent;
mod arguments;
mod claude;
mod codex;
mod conversation;
mod driver;
mod gemini;
mod meter;
mod opencode;
mod opening;
mod permissions;
mod plain;
mod prompt;
mod rpc;
mod session;
#[cfg(test)]
mod tests;
mod two_way;
mod wiring;

pub use agent::{Agent, Cli, Format};
pub use conversation::Conversation;
pub use driver::Stdin;
pub use opening::{Opening, PromptSource};
pub use permissions::{Answer, Permissions, Prompt, PromptChange, PromptId};
pub use prompt::has_earlier_turn;
pub use session::Session;
pub use two_way::Message;
pub use wiring::{HostTools, MCP_TOKEN, MCP_URL, Wiring};
