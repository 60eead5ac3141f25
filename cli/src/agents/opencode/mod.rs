//! The driver for OpenCode. It reads the lines of `opencode run --format json`.
//!
//! OpenCode has no line that says "the turn is over". A step that finishes with `stop` usually ends
//! it, but not if the step called a tool or summarised the conversation. In those cases, and after an
//! error from which it may recover, the step is kept open. The supervisor then waits for the next
//! step or for the exit, however slow the model is.

mod arguments;
mod command;

use std::time::Duration;

pub use arguments::unknown_argument;
pub use command::{PROGRAM, command_line, two_way};
use runwarden::protocol::{ag_ui::Span, scan::Node};

use super::{
    acp::opencode::{REFUSED_BY_RULE, count_step},
    driver::{Driver, MODEL_ERROR, Outputs, PERMISSION_DENIED},
};
use crate::events::{Conclusion, Events, Tally, ToolStatus};

/// How the error of a tool call starts if OpenCode's permissions refused it.
const REFUSALS: [&str; 2] = ["The user rejected permission", REFUSED_BY_RULE];

#[derive(Default)]
pub struct Opencode {
    step: Step,
    answer: Option<String>,
    tokens: Tally,
    /// The conversation has outgrown the model's context, so the next step will summarise it.
    must_compact: bool,
    has_overflowed: bool,
    /// Refusals seen on stderr, minus those seen as tool errors. Most appear in both places, so only
    /// the first to arrive warns.
    refusals_ahead: i64,
}

/// The latest step: one request to the model, and the tool calls that it asked for.
#[derive(Default)]
struct Step {
    number: u64,
    is_compaction: bool,
    has_called_tool: bool,
    /// What it was not allowed to do.
    refusal: Option<String>,
}

impl Driver for Opencode {
    fn handle_line(
        &mut self,
        line: &str,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Option<()> {
        let [kind, part, session, error] =
            Node::pick_from(line, ["type", "part", "sessionID", "error"])?;
        if outputs.conversation.current().is_none() {
            outputs.conversation.note(session, events);
        }
        match &*kind.text() {
            // A tool call is reported only at its end, so the step is what marks it open.
            "step_start" => {
                events.end_step(&self.step.name());
                self.step = Step {
                    number: self.step.number + 1,
                    is_compaction: std::mem::take(&mut self.must_compact),
                    ..Step::default()
                };
                events.start_step(&self.step.name());
                outputs.start_turn();
            }
            "text" => self.text(part, events, outputs)?,
            "reasoning" => events.message(Span::ReasoningText, &part.get("text").string()?),
            "tool_use" => self.tool_use(part, events)?,
            "step_finish" => self.step_finish(part, events, outputs),
            "error" => self.error(error, events, outputs),
            _ => return None,
        }
        Some(())
    }

    fn handle_stderr(&mut self, line: &str, events: &mut Events, outputs: &mut Outputs) {
        if line.ends_with("Session not found") {
            outputs.conversation.note_lost();
        }
        if let Some((_, request)) = line.split_once("permission requested: ")
            && let Some(request) = request.strip_suffix("; auto-rejecting")
        {
            self.refusals_ahead += 1;
            if self.refusals_ahead > 0 {
                let message = format!("opencode was refused the permission {request}");
                events.warn(PERMISSION_DENIED, &message);
            }
        }
    }

    /// OpenCode exits with 1 after any error, even an overflow from which it has recovered.
    fn is_clean_exit(&self, code: i32) -> bool {
        code == 0 || (code == 1 && self.has_overflowed)
    }
}

impl Step {
    fn name(&self) -> String {
        format!("step {}", self.number)
    }
}

impl Opencode {
    fn text(&mut self, part: Node<'_>, events: &mut Events, outputs: &mut Outputs) -> Option<()> {
        let [text, is_synthetic] = part.pick(["text", "synthetic"]);
        let text = text.string()?;
        if is_synthetic.raw() == "true" {
            // OpenCode wrote this itself, to tell the model to go on after a compaction.
            events.output("stdout", &text, false);
            events.start_step(&self.step.name());
            outputs.start_turn();
        } else {
            events.message(Span::Text, &text);
            self.answer = Some(text.into_owned());
        }
        Some(())
    }

    fn tool_use(&mut self, part: Node<'_>, events: &mut Events) -> Option<()> {
        let [id, tool, state] = part.pick(["callID", "tool", "state"]);
        let [input, output, error, metadata] = state.pick(["input", "output", "error", "metadata"]);
        let tool = tool.string()?;
        let id = events.scoped_id(&format!("{}-{}", self.step.number, id.text()));
        let content = if error.is_null() { output } else { error }.text();
        let status = ToolStatus::of(!error.is_null(), metadata.get("exit").raw());
        let [start, end] = state.get("time").pick(["start", "end"]).map(Node::count);
        let duration = Duration::from_millis(end.saturating_sub(start));
        events.past_call(&id, &tool, &input.text(), duration);
        events.tool_result(&id, &content, status);
        self.step.has_called_tool = true;

        if !error.is_null() && REFUSALS.iter().any(|start| content.starts_with(start)) {
            let message = format!("opencode was not allowed to use {tool}: {}", input.text());
            // A rule refuses without asking, so nothing about it is on stderr, and the turn goes on.
            let was_asked = content.starts_with(REFUSALS[0]);
            self.refusals_ahead -= i64::from(was_asked);
            if !was_asked || self.refusals_ahead < 0 {
                events.warn(PERMISSION_DENIED, &message);
            }
            if was_asked {
                self.step.refusal = Some(message);
            }
        }
        Some(())
    }

    fn step_finish(&mut self, part: Node<'_>, events: &mut Events, outputs: &mut Outputs) {
        let reason = part.get("reason").text();
        count_step(part, &mut self.tokens, &mut outputs.meter);
        let goes_on = self.step.has_called_tool
            || self.step.is_compaction
            || self.must_compact
            || matches!(&*reason, "tool-calls" | "unknown" | "");
        if !goes_on {
            events.end_step(&self.step.name());
        }
        // While the step is open, this conclusion counts only if OpenCode exits after all.
        let conclusion = match (&self.step.refusal, &*reason) {
            (Some(refusal), _) => Conclusion::failure("permission_denied", refusal),
            (None, "tool-calls" | "") => return,
            (None, "stop") if self.step.is_compaction => return,
            (None, "stop") => Conclusion::success(self.answer.as_deref()),
            (None, reason) => Conclusion::failure(
                "agent_error",
                &format!("the model's reply ended with the finish reason \"{reason}\""),
            ),
        };
        outputs.end_turn_unless_failed(conclusion);
    }

    fn error(&mut self, error: Node<'_>, events: &mut Events, outputs: &mut Outputs) {
        let [name, data] = error.pick(["name", "data"]);
        let message = data.get("message").string().unwrap_or_else(|| error.text());
        if name.text() == "ContextOverflowError" {
            self.must_compact = true;
            self.has_overflowed = true;
            events.warn(MODEL_ERROR, &message);
            events.start_step(&self.step.name());
        } else {
            events.end_step(&self.step.name());
        }
        outputs.end_turn(Conclusion::failure("agent_error", &message));
    }
}
