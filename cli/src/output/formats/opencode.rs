//! The lines of `opencode run --format json`.

use super::{Findings, Translator};
use crate::{
    json::Node,
    output::{Events, Verdict, span::Span, usage::Usage},
};

#[derive(Default)]
pub struct Opencode {
    steps: u64,
    answer: Option<String>,
    usage: Option<Usage>,
}

impl Translator for Opencode {
    fn translate(
        &mut self,
        line: &str,
        events: &mut Events,
        findings: &mut Findings,
    ) -> Option<()> {
        let [kind, part, session, error] =
            Node::pick_from(line, ["type", "part", "sessionID", "error"])?;
        if findings.conversation.is_none() {
            findings.note_conversation(session, events);
        }
        match &*kind.text() {
            // A tool call is reported only at its end, so the step is what marks it open.
            "step_start" => {
                events.end_step(&self.step());
                self.steps += 1;
                events.start_step(&self.step());
                findings.verdict = None;
            }
            "text" => {
                let text = part.get("text").string()?;
                events.message(Span::Text, &text);
                self.answer = Some(text.into_owned());
            }
            "reasoning" => events.message(Span::ReasoningText, &part.get("text").string()?),
            "tool_use" => {
                let [id, tool, state] = part.pick(["callID", "tool", "state"]);
                let [input, output, error] = state.pick(["input", "output", "error"]);
                let id = events.scoped_id(&format!("{}-{}", self.steps, id.text()));
                events.tool_call(&id, &tool.string()?, &input.text());
                events.tool_result(&id, &if error.is_null() { output } else { error }.text());
            }
            "step_finish" => {
                events.end_step(&self.step());
                self.count(part.get("tokens"));
                let verdict = match findings.verdict.take() {
                    Some(failure) if failure.error.is_some() => failure,
                    _ if part.get("reason").text() == "stop" => {
                        Verdict::success(self.answer.as_deref())
                    }
                    _ => return Some(()),
                };
                findings.verdict = Some(verdict.with_usage(self.usage.as_slice()));
            }
            "error" => {
                events.end_step(&self.step());
                let message = error.get("data").get("message").string();
                let verdict =
                    Verdict::failure("agent_error", &message.unwrap_or_else(|| error.text()));
                findings.verdict = Some(verdict.with_usage(self.usage.as_slice()));
            }
            _ => return None,
        }
        Some(())
    }
}

impl Opencode {
    fn step(&self) -> String {
        format!("step {}", self.steps)
    }

    fn count(&mut self, tokens: Node<'_>) {
        let [input, output, reasoning] = tokens
            .pick(["input", "output", "reasoning"])
            .map(Node::count);
        let [read, written] = tokens.get("cache").pick(["read", "write"]).map(Node::count);
        let usage = self.usage.get_or_insert_default();
        usage.add_input(input, read, written);
        usage.add_output(output.saturating_add(reasoning), reasoning);
    }
}
