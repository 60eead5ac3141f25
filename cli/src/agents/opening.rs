//! What an agent is told when it starts.

use std::collections::BTreeSet;

use super::prompt;
use crate::events::Events;

/// The code of the warning that an agent does not get all of a message.
pub const PARTS_DROPPED: &str = "prompt.parts_dropped";

/// Where the agent learns what to do.
pub enum PromptSource {
    /// It reads the supervisor's own stdin.
    Inherited,
    Prompt(String),
    /// From the run's messages.
    Messages,
    /// From the body of the run's launch, if its format can take that, and otherwise as `Messages`.
    Launch(String),
}

/// What a driver is told at the start.
pub struct Opening<'a> {
    /// The agent's name in the log.
    pub agent: &'a str,
    pub source: &'a PromptSource,
    /// The run's messages, as a JSON array.
    pub messages: &'a str,
}

impl Opening<'_> {
    /// The prompt as plain text. `None` if the agent reads the supervisor's own stdin.
    pub fn text(&self, is_resumed: bool, events: &mut Events) -> Option<String> {
        match self.source {
            PromptSource::Inherited => None,
            PromptSource::Prompt(text) => Some(text.clone()),
            PromptSource::Messages | PromptSource::Launch(_) => {
                let prompt = prompt::from_messages(self.messages, is_resumed);
                let parts = prompt.attachments.iter();
                let dropped = BTreeSet::from_iter(parts.map(|part| part.get("type").text()));
                if !dropped.is_empty() {
                    let message = format!(
                        "{} gets only the text of the messages; left out: {}",
                        self.agent,
                        Vec::from_iter(dropped).join(", ")
                    );
                    events.warn(PARTS_DROPPED, &message);
                }
                Some(prompt.text)
            }
        }
    }
}
