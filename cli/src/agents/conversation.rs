//! The agent's own conversation, which a later run can resume.

use runwarden::protocol::scan::Node;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::events::{Events, Usage};

/// The longest id of a conversation.
const ID_BYTES: usize = 256;

/// What it takes to resume an agent's conversation. `serve` stores this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: String,
    /// Its tokens so far, for an agent that reports only that total.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    /// Its cost so far, likewise.
    #[serde(default, rename = "costUsd", skip_serializing_if = "Option::is_none")]
    cost_usd: Option<f64>,
}

impl Conversation {
    pub fn new(id: String) -> Self {
        Self {
            id,
            usage: None,
            cost_usd: None,
        }
    }
}

/// Follows what one process says about its conversation.
#[derive(Default)]
pub struct ConversationTracker {
    /// The conversation that the agent was asked to resume, as it was before this run.
    resumed: Option<Conversation>,
    current: Option<Conversation>,
    is_lost: bool,
}

impl ConversationTracker {
    pub fn new(resumed: Option<Conversation>) -> Self {
        Self {
            resumed,
            ..Self::default()
        }
    }

    /// Whether the agent was asked to resume a conversation.
    pub fn is_resumed(&self) -> bool {
        self.resumed.is_some()
    }

    /// The agent has named its conversation.
    pub fn note(&mut self, id: Node<'_>, events: &mut Events) {
        let Some(id) = id.string().filter(|id| id.len() <= ID_BYTES) else {
            return;
        };
        if self.current.as_ref().is_none_or(|known| known.id != id) {
            events.custom("agent.conversation", json!({"id": id}));
            let resumed = self.resumed.clone().filter(|resumed| resumed.id == id);
            self.current = Some(resumed.unwrap_or_else(|| Conversation::new(id.into_owned())));
        }
    }

    pub fn current(&self) -> Option<&Conversation> {
        self.current.as_ref()
    }

    /// The agent says that it cannot find a conversation. Once it has named its own, it has found
    /// that one, and the words must be about something else.
    pub fn note_lost(&mut self) {
        self.is_lost |= self.resumed.is_some() && self.current.is_none();
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost
    }

    /// Notes the conversation's total of tokens, and returns the part that this run has used.
    pub fn share_of(&mut self, total: Usage) -> Usage {
        let earlier = self.before().and_then(|before| before.usage.as_ref());
        let share = total.since(earlier.unwrap_or(&Usage::default()));
        if let Some(current) = &mut self.current {
            current.usage = Some(total);
        }
        share
    }

    /// Notes the conversation's total cost, and returns what it was before this run.
    pub fn note_cost(&mut self, total: f64) -> f64 {
        if let Some(current) = &mut self.current {
            current.cost_usd = Some(total);
        }
        self.before()
            .and_then(|before| before.cost_usd)
            .unwrap_or(0.0)
    }

    /// The current conversation, as it was before this run.
    fn before(&self) -> Option<&Conversation> {
        let id = &self.current.as_ref()?.id;
        self.resumed.as_ref().filter(|resumed| resumed.id == *id)
    }
}
