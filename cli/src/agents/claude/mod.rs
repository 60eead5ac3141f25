//! The drivers for Claude Code. [`stream`] reads its output, and is the whole one-way driver.
//! [`live`] adds what it takes to talk to it.

mod blocks;
mod command;
mod inputs;
mod live;
mod requests;
mod result;
mod side_work;
mod stream;
mod tokens;

pub use command::{PROGRAM, command_line, unknown_argument};
pub use live::two_way;
use runwarden::protocol::{ag_ui::NAME_BYTES, scan::Node};
pub use stream::Claude;

use crate::events::clip;

/// The most blocks, tasks, hooks or ids of each kind that are remembered.
const REMEMBERED: usize = 256;

/// An id or a name, cut to a length that is safe to remember.
fn name(node: Node<'_>) -> String {
    clip(&node.text(), NAME_BYTES).into_owned()
}
