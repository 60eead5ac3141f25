//! What a checkpoint says about itself. This is a stored format, and it never holds a secret.

use serde::{Deserialize, Serialize};

use super::Progress;
use crate::agents::Conversation;

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub version: u32,
    /// The first run of the chain of retries that saved it. The diff's baseline is that run's.
    pub first_run_id: String,
    /// Where the working folder was.
    pub folder: String,
    #[serde(flatten)]
    pub remembered: Option<Remembered>,
}

/// An agent's conversation, and what it is known to hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    pub agent: String,
    pub conversation: Conversation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holds: Option<Holds>,
}

/// The conversation holds the opening messages of a chain of retries, and some of its later ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holds {
    pub first_run_id: String,
    /// The ids of the later messages.
    pub messages: Vec<String>,
}

impl Remembered {
    /// What is known once the agent has made this progress. `carried` are the ids of the messages
    /// that a retry has taken over. An agent that has read its opening has them all: it was given
    /// those that its conversation lacked.
    pub fn after(
        earlier: Option<&Self>,
        agent: &str,
        first_run_id: &str,
        carried: &[String],
        progress: Progress,
    ) -> Option<Self> {
        let conversation = progress.conversation?;
        let holds = if progress.has_answered || !progress.delivered.is_empty() {
            Some(Holds {
                first_run_id: first_run_id.to_owned(),
                messages: [carried, &progress.delivered].concat(),
            })
        } else {
            earlier
                .filter(|earlier| earlier.is(agent, &conversation))
                .and_then(|earlier| earlier.holds.clone())
        };
        Some(Self {
            agent: agent.to_owned(),
            conversation,
            holds,
        })
    }

    pub fn is(&self, agent: &str, conversation: &Conversation) -> bool {
        self.agent == agent && self.conversation.id == conversation.id
    }

    /// The later messages of this chain that it holds. `None` if it lacks even the opening ones.
    pub fn messages_of(&self, first_run_id: &str) -> Option<&[String]> {
        let holds = self.holds.as_ref()?;
        (holds.first_run_id == first_run_id).then_some(&holds.messages)
    }
}
