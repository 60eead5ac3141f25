//! What a driver takes, and what it yields.

use std::collections::VecDeque;

use runwarden::protocol::{Json, scan::Node};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::prompt;
use crate::events::{Conclusion, Events, Usage};

/// The codes of the warnings that several drivers give.
pub const MODEL_RETRY: &str = "model.retry";
pub const MODEL_ERROR: &str = "model.error";
pub const PERMISSION_DENIED: &str = "permission.denied";
/// The longest id of a conversation.
const ID_BYTES: usize = 256;

/// Speaks one agent's protocol, without doing any I/O itself.
///
/// It gets `handle_start` first, then the agent's lines as they come. `handle_stop` comes once,
/// before the agent is sent SIGTERM, and more lines may follow it. Each of these methods may write
/// to `events`, and yields everything else through `outputs`.
pub trait Driver {
    /// Whether stdout is JSON, one object on each line, that ends each turn with a result.
    fn is_structured(&self) -> bool {
        true
    }

    /// The agent is starting. By default it gets its prompt, and then the end of its stdin.
    fn handle_start(&mut self, opening: &Opening<'_>, events: &mut Events, outputs: &mut Outputs) {
        outputs.write_prompt(opening, events);
        outputs.close_stdin();
    }

    /// A line of stdout that starts as a JSON object does. `None` means that the driver does not
    /// understand it, and the line is then kept in the log as it is.
    fn handle_line(&mut self, line: &str, events: &mut Events, outputs: &mut Outputs)
    -> Option<()>;

    /// A line of stderr, which is in the log already.
    fn handle_stderr(&mut self, _line: &str, _events: &mut Events, _outputs: &mut Outputs) {}

    /// The run is ending. By default the agent's stdin is closed, if it is still open.
    fn handle_stop(&mut self, _events: &mut Events, outputs: &mut Outputs) {
        outputs.close_stdin();
    }

    /// Whether this exit code lets a turn that ended in success stand.
    fn is_clean_exit(&self, code: i32) -> bool {
        code == 0
    }

    /// The tokens that this run has used so far, as AG-UI's `usage`.
    fn usage(&self) -> Option<Json> {
        None
    }
}

/// Where the agent learns what to do.
pub enum Task {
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
    pub task: &'a Task,
    /// The run's messages, as a JSON array.
    pub messages: &'a str,
}

/// What it takes to resume an agent's conversation. `serve` stores this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

/// Something to do with the agent's stdin.
#[derive(Debug, PartialEq)]
pub enum Stdin {
    Write(Vec<u8>),
    Close,
}

/// What a driver yields besides events: bytes for stdin, the ends of turns, and the conversation.
#[derive(Default)]
pub struct Outputs {
    stdin: VecDeque<Stdin>,
    is_stdin_closed: bool,
    turn_end: Option<Conclusion>,
    /// The conversation that the agent was asked to resume, as it was before this run.
    resumed: Option<Conversation>,
    conversation: Option<Conversation>,
    has_lost_conversation: bool,
}

impl Outputs {
    pub fn new(resumed: Option<Conversation>) -> Self {
        Self {
            resumed,
            ..Self::default()
        }
    }

    pub fn write_stdin(&mut self, text: String) {
        self.stdin.push_back(Stdin::Write(text.into_bytes()));
    }

    /// Writes the task to stdin as plain text.
    pub fn write_prompt(&mut self, opening: &Opening<'_>, events: &mut Events) {
        match opening.task {
            Task::Inherited => {}
            Task::Prompt(text) => self.write_stdin(text.clone()),
            Task::Messages | Task::Launch(_) => {
                let prompt = prompt::from_messages(opening.messages, self.resumed.is_some());
                if !prompt.dropped.is_empty() {
                    let message = format!(
                        "{} gets only the text of the messages; left out: {}",
                        opening.agent,
                        Vec::from_iter(prompt.dropped).join(", ")
                    );
                    events.warn("prompt.parts_dropped", &message);
                }
                self.write_stdin(prompt.text);
            }
        }
    }

    pub fn close_stdin(&mut self) {
        if !std::mem::replace(&mut self.is_stdin_closed, true) {
            self.stdin.push_back(Stdin::Close);
        }
    }

    pub fn poll_stdin(&mut self) -> Option<Stdin> {
        self.stdin.pop_front()
    }

    /// The agent is at work again, so the way in which its last turn ended no longer counts.
    pub fn start_turn(&mut self) {
        self.turn_end = None;
    }

    pub fn end_turn(&mut self, conclusion: Conclusion) {
        self.turn_end = Some(conclusion);
    }

    /// As [`Self::end_turn`], except that a failure stands until another turn starts.
    pub fn end_turn_unless_failed(&mut self, conclusion: Conclusion) {
        if self.turn_end.as_ref().is_none_or(Conclusion::is_success) {
            self.end_turn(conclusion);
        }
    }

    /// How the latest turn ended. `None` before that, and once another has started.
    pub fn turn_end(&self) -> Option<&Conclusion> {
        self.turn_end.as_ref()
    }

    /// The agent has named its conversation.
    pub fn note_conversation(&mut self, id: Node<'_>, events: &mut Events) {
        let Some(id) = id.string().filter(|id| id.len() <= ID_BYTES) else {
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

    pub fn conversation(&self) -> Option<&Conversation> {
        self.conversation.as_ref()
    }

    /// The agent says that it cannot find a conversation. Once it has named its own, it has found
    /// that one, and the words must be about something else.
    pub fn note_lost_conversation(&mut self) {
        self.has_lost_conversation |= self.resumed.is_some() && self.conversation.is_none();
    }

    pub fn has_lost_conversation(&self) -> bool {
        self.has_lost_conversation
    }

    /// Notes the conversation's total of tokens, and returns the part that this run has used.
    pub fn share_of(&mut self, total: Usage) -> Usage {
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

/// A tool's result as text: the text of its text blocks, and the JSON of any other block.
pub fn content_text(content: Node<'_>) -> String {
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
