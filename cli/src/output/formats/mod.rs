//! The output formats of agents.

mod ag_ui;
mod claude;
mod codex;
mod opencode;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Events, Verdict, usage::Usage};
use crate::json::Node;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// Any text
    #[default]
    Lines,
    /// AG-UI events, one on each line
    AgUi,
    /// claude -p --output-format stream-json
    Claude,
    /// codex exec --json
    Codex,
    /// opencode run --format json
    Opencode,
}

impl Format {
    pub(super) fn translator(self) -> Option<Box<dyn Translator>> {
        match self {
            Self::Lines => None,
            Self::AgUi => Some(Box::<ag_ui::AgUi>::default()),
            Self::Claude => Some(Box::<claude::Claude>::default()),
            Self::Codex => Some(Box::<codex::Codex>::default()),
            Self::Opencode => Some(Box::<opencode::Opencode>::default()),
        }
    }
}

pub trait Translator {
    /// Translates one line. `None` if it has no translation, and should be kept as it is.
    fn translate(&mut self, line: &str, events: &mut Events, findings: &mut Findings)
    -> Option<()>;
}

/// What a translator learns about the run as a whole.
#[derive(Default)]
pub struct Findings {
    pub verdict: Option<Verdict>,
    pub conversation: Option<Conversation>,
    /// The conversation as it was before this run.
    pub resumed: Option<Conversation>,
}

/// What it takes to resume an agent's conversation.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: String,
    /// Its tokens so far, for an agent that reports only that total.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
}

impl Conversation {
    pub fn new(id: String) -> Self {
        Self { id, usage: None }
    }
}

impl Findings {
    fn note_conversation(&mut self, id: Node<'_>, events: &mut Events) {
        let Some(id) = id.string().filter(|id| id.len() <= 256) else {
            return;
        };
        if self
            .conversation
            .as_ref()
            .is_none_or(|known| known.id != id)
        {
            events.custom("agent.conversation", json!({"id": id}));
            let resumed = self.resumed.clone().filter(|resumed| resumed.id == id);
            self.conversation = Some(resumed.unwrap_or_else(|| Conversation::new(id.into_owned())));
        }
    }

    /// This run's part of the conversation's total.
    fn share_of(&mut self, total: Usage) -> Usage {
        let Some(conversation) = &mut self.conversation else {
            return total;
        };
        let resumed = self
            .resumed
            .as_ref()
            .filter(|resumed| resumed.id == conversation.id);
        let earlier = resumed.and_then(|resumed| resumed.usage.clone());
        conversation
            .usage
            .insert(total)
            .since(&earlier.unwrap_or_default())
    }
}

/// A tool's result as text: the text of its text blocks, and the JSON of any other.
fn content_text(content: Node<'_>) -> String {
    if !content.is_array() {
        return content.text().into_owned();
    }
    let mut all = String::new();
    for block in content.items() {
        all.push_str(if all.is_empty() { "" } else { "\n" });
        all.push_str(&block.get("text").string().unwrap_or_else(|| block.text()));
    }
    all
}
