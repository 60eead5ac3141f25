//! What a driver takes, and what it yields.

use std::collections::VecDeque;

use runwarden::protocol::{Json, scan::Node};
use serde::Serialize;

use super::{
    conversation::{Conversation, ConversationTracker},
    meter::{Meter, Progress},
    opening::Opening,
    permissions::{Prompt, PromptId},
};
use crate::events::{Conclusion, Events};

/// The codes of the warnings that several drivers give.
pub const MODEL_RETRY: &str = "model.retry";
pub const MODEL_ERROR: &str = "model.error";
pub const PERMISSION_DENIED: &str = "permission.denied";
/// The agent has broken its protocol, or has asked for something that the driver does not know.
pub const PROTOCOL: &str = "agent.protocol";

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
}

/// Something to do with the agent's stdin.
#[derive(Debug, PartialEq)]
pub enum Stdin {
    Write(Vec<u8>),
    Close,
}

/// What a two-way driver tells its dialogue.
pub enum Report {
    Ready,
    Consumed(String),
    Rejected(String),
    TurnStarted,
    TurnEnded { is_success: bool },
    TurnRefused,
    Asked(PromptId, Prompt),
    Withdrawn(PromptId),
    GaveUp,
}

/// What a driver yields besides events: bytes for stdin, the ends of turns, the conversation, and
/// what the run has spent.
#[derive(Default)]
pub struct Outputs {
    stdin: VecDeque<Stdin>,
    is_stdin_closed: bool,
    turn_end: Option<Conclusion>,
    /// Whether `turn_end` is a failure that nothing can replace.
    has_given_up: bool,
    reports: VecDeque<Report>,
    pub conversation: ConversationTracker,
    pub meter: Meter,
}

impl Outputs {
    pub fn new(resumed: Option<Conversation>) -> Self {
        Self {
            conversation: ConversationTracker::new(resumed),
            ..Self::default()
        }
    }

    pub fn write_stdin(&mut self, text: String) {
        if !self.is_stdin_closed {
            self.stdin.push_back(Stdin::Write(text.into_bytes()));
        }
    }

    /// Writes a value as one line of JSON.
    pub fn write_line(&mut self, value: &impl Serialize) {
        self.write_stdin(format!("{}\n", Json::of(value).as_str()));
    }

    /// Writes the prompt to stdin as plain text.
    pub fn write_prompt(&mut self, opening: &Opening<'_>, events: &mut Events) {
        if let Some(text) = opening.text(self.conversation.is_resumed(), events) {
            self.write_stdin(text);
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
        self.set_turn_end(None);
        self.reports.push_back(Report::TurnStarted);
    }

    pub fn end_turn(&mut self, conclusion: Conclusion) {
        let is_success = conclusion.is_success();
        self.set_turn_end(Some(conclusion));
        self.reports.push_back(Report::TurnEnded { is_success });
    }

    /// The turn has ended because a prompt was denied.
    pub fn end_turn_on_refusal(&mut self) {
        self.reports.push_back(Report::TurnRefused);
    }

    /// Changes the verdict, without reporting that a turn has started or ended.
    pub fn set_turn_end(&mut self, conclusion: Option<Conclusion>) {
        if !self.has_given_up {
            let has_answered = conclusion.as_ref().is_some_and(Conclusion::is_success);
            self.meter.mark(Progress::of(has_answered));
            self.turn_end = conclusion;
        }
    }

    /// The agent cannot be talked to any more, and the run fails in this way.
    pub fn give_up(&mut self, failure: Conclusion) {
        self.set_turn_end(Some(failure));
        self.has_given_up = true;
        self.reports.push_back(Report::GaveUp);
    }

    /// The handshake is over.
    pub fn ready(&mut self) {
        self.reports.push_back(Report::Ready);
    }

    /// The agent has taken an input into its conversation. A repeated or unknown id is ignored.
    pub fn consumed(&mut self, input_id: &str) {
        self.reports
            .push_back(Report::Consumed(input_id.to_owned()));
    }

    /// The agent will not take an input, however often it is written.
    pub fn rejected(&mut self, input_id: &str) {
        self.reports
            .push_back(Report::Rejected(input_id.to_owned()));
    }

    /// The agent waits for an answer.
    pub fn ask(&mut self, prompt: Prompt, events: &mut Events) -> PromptId {
        let id = PromptId(events.new_id());
        self.reports.push_back(Report::Asked(id.clone(), prompt));
        id
    }

    /// The agent no longer waits for an answer.
    pub fn withdraw(&mut self, id: &PromptId) {
        self.reports.push_back(Report::Withdrawn(id.clone()));
    }

    pub fn poll_report(&mut self) -> Option<Report> {
        self.reports.pop_front()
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
