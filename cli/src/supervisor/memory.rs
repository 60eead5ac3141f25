//! What `serve` remembers of a thread from one run to the next. This is a stored format.

use serde::{Deserialize, Serialize};

use crate::agents::{Agent, Conversation};

#[derive(Serialize, Deserialize)]
pub struct Memory {
    agent: String,
    conversation: Conversation,
}

impl Memory {
    pub fn new(agent: &Agent, conversation: Conversation) -> Self {
        Self {
            agent: agent.name(),
            conversation,
        }
    }

    /// The conversation, if it is with this agent.
    pub fn conversation_of(self, agent: &Agent) -> Option<Conversation> {
        (self.agent == agent.name()).then_some(self.conversation)
    }
}
