//! What all the agents that can be talked to have in common.
//!
//! A [`TwoWay`] driver only speaks its agent's protocol. A [`Dialogue`] decides what it says and
//! when: which message comes next, when to interrupt, how to answer a prompt and when to stop.

mod content;
mod dialogue;
mod interface;
mod prompts;
mod queue;

pub use content::Part;
pub use dialogue::Dialogue;
pub use interface::{Start, TwoWay, UserInput};
pub use queue::Message;

pub use super::permissions::{Answer, Prompt, PromptId};
