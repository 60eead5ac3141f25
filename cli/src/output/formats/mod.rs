//! The output formats of agents.

mod ag_ui;
mod claude;
mod codex;
mod opencode;

use runwarden::protocol::{Json, scan::Node};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Events, Verdict, usage::Usage};

/// The codes of the warnings that several formats give.
const MODEL_RETRY: &str = "model.retry";
const MODEL_ERROR: &str = "model.error";
const PERMISSION_DENIED: &str = "permission.denied";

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

    /// Reads a line of stderr, which is in the log already.
    fn read_stderr(&mut self, _line: &str, _events: &mut Events, _findings: &mut Findings) {}

    /// The tokens that this run has used so far, as AG-UI's `usage`.
    fn usage(&self) -> Option<Json>;
}

/// What a translator learns about the run as a whole.
#[derive(Default)]
pub struct Findings {
    pub verdict: Option<Verdict>,
    pub conversation: Option<Conversation>,
    /// The conversation as it was before this run.
    pub resumed: Option<Conversation>,
    /// Whether the agent has said that it cannot find the conversation that it was to resume.
    pub has_lost_conversation: bool,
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
    /// A failure stands until the agent starts another turn, whatever it reports meanwhile.
    fn report_unless_failed(&mut self, verdict: Verdict) {
        if self
            .verdict
            .as_ref()
            .is_none_or(|known| known.error.is_none())
        {
            self.verdict = Some(verdict);
        }
    }

    /// Once the agent has named its conversation it has found it, and the words mean something else.
    fn note_lost_conversation(&mut self) {
        self.has_lost_conversation |= self.resumed.is_some() && self.conversation.is_none();
    }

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
