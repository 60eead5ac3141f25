//! The one-way driver. It reads the lines of `codex exec --json`.

use runwarden::protocol::{ag_ui::Span, scan::Node};

use super::{
    TURN,
    items::{Call, read_usage},
    notices,
};
use crate::{
    agents::driver::{Driver, MODEL_ERROR, MODEL_RETRY, Outputs},
    events::{Conclusion, Events, Tally},
};

#[derive(Default)]
pub struct Exec {
    answer: Option<String>,
}

impl Driver for Exec {
    fn handle_line(
        &mut self,
        line: &str,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Option<()> {
        let [kind, item, thread, usage, error, message] = Node::pick_from(
            line,
            ["type", "item", "thread_id", "usage", "error", "message"],
        )?;
        match &*kind.text() {
            "thread.started" => outputs.conversation.note(thread, events),
            "turn.started" => {
                outputs.start_turn();
                events.start_step(TURN);
            }
            "item.started" | "item.updated" => self.item(item, false, events)?,
            "item.completed" => self.item(item, true, events)?,
            "turn.completed" => {
                if let Some(total) = read_usage(usage) {
                    let mut share = Tally::default();
                    share.add(&outputs.conversation.share_of(total));
                    outputs.meter.set_usage(share.to_json());
                }
                end_turn(Conclusion::success(self.answer.as_deref()), events, outputs);
            }
            "turn.failed" => end_turn(notices::failure(error), events, outputs),
            // These can repeat for ever, so they must not be activity. Only `turn.failed` is final.
            "error" => match message.string()? {
                text if text.starts_with("Reconnecting") => events.warn(MODEL_RETRY, &text),
                text => events.warn(MODEL_ERROR, &text),
            },
            _ => return None,
        }
        Some(())
    }

    fn handle_stderr(&mut self, line: &str, events: &mut Events, outputs: &mut Outputs) {
        if notices::is_lost_conversation(line) {
            outputs.conversation.note_lost();
        }
        notices::warn_of_refusal(line, events);
    }
}

impl Exec {
    fn item(&mut self, item: Node<'_>, completed: bool, events: &mut Events) -> Option<()> {
        let [kind, text] = item.pick(["type", "text"]);
        match &*kind.text() {
            "agent_message" | "reasoning" if !completed => {}
            "agent_message" => {
                let text = text.string()?;
                events.message(Span::Text, &text);
                self.answer = Some(text.into_owned());
            }
            "reasoning" => events.message(Span::ReasoningText, &text.string()?),
            "error" => events.output("stdout", &item.get("message").string()?, false),
            _ if completed => {
                let call = Call::read(item)?;
                call.complete(events);
                call.warn_if_declined(events);
            }
            _ => Call::read(item)?.start(events),
        }
        Some(())
    }
}

fn end_turn(conclusion: Conclusion, events: &mut Events, outputs: &mut Outputs) {
    // Codex never completes the item of a command that it leaves running, such as a server.
    events.abandon_calls(|_| true);
    events.end_step(TURN);
    outputs.end_turn_unless_failed(conclusion);
}
