//! Linux processes: starting them, reading their output, and finding all their descendants.

mod busyness;
mod command_line;
mod interrupts;
mod pipes;
mod reaper;
mod sampler;
mod status;
mod stdin;
mod table;
mod tree;

pub use command_line::{CommandLine, GivenFile};
pub use interrupts::Interrupts;
pub use pipes::{Drain, Pipes, Stream};
pub use reaper::{Process, Reaper, end_with_parent};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
pub use sampler::Sampler;
pub use status::{Status, signal_name};
pub use stdin::StdinWriter;
pub use tree::{Family, Tree};

/// Keeps other processes of the same user from reading this one's memory and environment.
pub fn hide_memory() -> std::io::Result<()> {
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}
