//! Turns the notifications about the main thread's work into events.

use runwarden::protocol::{ag_ui::Span, scan::Node};

use super::speech::Speech;
use crate::{
    agents::{
        codex::items::Call,
        driver::{MODEL_ERROR, MODEL_RETRY},
    },
    events::Events,
};

#[derive(Default)]
pub struct Transcript {
    speech: Speech,
    answer: Option<String>,
}

impl Transcript {
    pub fn answer(&self) -> Option<&str> {
        self.answer.as_deref()
    }

    /// A notification that came during a turn. `None` keeps its line in the log as it is.
    pub fn handle(&mut self, method: &str, params: Node<'_>, events: &mut Events) -> Option<()> {
        let [item, id, delta] = params.pick(["item", "itemId", "delta"]);
        let id = id.text();
        match method {
            "item/agentMessage/delta" => self.speech.add(Span::Text, &id, &delta.string()?, events),
            "item/reasoning/summaryTextDelta" => {
                self.speech
                    .add(Span::ReasoningText, &id, &delta.string()?, events);
            }
            "item/reasoning/summaryPartAdded"
                if self.speech.is_streaming(Span::ReasoningText, &id) =>
            {
                self.speech.add(Span::ReasoningText, &id, "\n", events);
            }
            "item/started" => {
                if let Some(call) = Call::read(item) {
                    call.start(events);
                }
            }
            "item/completed" => self.complete(item, events)?,
            // These can repeat for ever, so they must not be activity. Only the turn's end is final.
            "error" => {
                let [error, will_retry] = params.pick(["error", "willRetry"]);
                let [message, details] = error.pick(["message", "additionalDetails"]);
                let code = match will_retry.raw() {
                    "true" => MODEL_RETRY,
                    _ => MODEL_ERROR,
                };
                let text = format!("{} {}", message.string()?, details.text());
                self.speech.close(events);
                events.warn(code, text.trim_end());
            }
            "turn/plan/updated" => return None,
            // The rest is for user interfaces, and as output it would count as activity.
            _ => {}
        }
        Some(())
    }

    fn complete(&mut self, item: Node<'_>, events: &mut Events) -> Option<()> {
        let [kind, id, text, summary] = item.pick(["type", "id", "text", "summary"]);
        match &*kind.text() {
            "userMessage" => self.speech.close(events),
            "agentMessage" => {
                let text = text.string()?;
                self.speech.complete(Span::Text, &id.text(), &text, events);
                self.answer = Some(text.into_owned());
            }
            "reasoning" => {
                let parts: Vec<_> = summary.items().into_iter().map(Node::text).collect();
                self.speech
                    .complete(Span::ReasoningText, &id.text(), &parts.join("\n"), events);
            }
            _ => Call::read(item)?.complete(events),
        }
        Some(())
    }

    /// The turn is over. Codex does not complete the item of a command that it leaves running.
    pub fn close(&mut self, events: &mut Events) {
        self.speech.close(events);
        events.abandon_calls(|_| true);
    }
}
