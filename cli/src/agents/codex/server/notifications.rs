//! Follows the turns in Codex's notifications, and passes the rest to the prompts and the transcript.

use runwarden::protocol::scan::Node;

use super::{Server, Turn};
use crate::{
    agents::{
        codex::{items::Call, notices},
        driver::Outputs,
    },
    events::{Conclusion, Events},
};

const TOKENS_UPDATED: &str = "thread/tokenUsage/updated";

impl Server {
    pub(super) fn handle_notification(
        &mut self,
        method: &str,
        params: Node<'_>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Option<()> {
        let [thread, turn, item, counts] = params.pick(["threadId", "turn", "item", "tokenUsage"]);
        match method {
            "serverRequest/resolved" => self.prompts.handle_resolved(params, outputs),
            "item/started" => self.prompts.handle_item_started(params),
            "item/completed" => {
                self.check_for_refusal(params, events);
                self.tokens.note_item(item);
            }
            "warning" => events.output("stdout", &params.get("message").string()?, false),
            "configWarning" | "deprecationNotice" => {
                events.output("stdout", &params.get("summary").string()?, false);
            }
            _ => {}
        }
        // Subagents report here too. Like `codex exec`, the log shows only the calls to them.
        if self.thread.is_none() || thread.string().as_deref() != self.thread.as_deref() {
            self.track_subagent(method, params, outputs);
            return Some(());
        }
        if self.turn != Turn::Closed {
            self.tokens.follow(method, item, &mut outputs.meter);
        }
        match method {
            "turn/started" => {
                self.has_worked = true;
                self.active_turn = Some(turn.get("id").string()?.into_owned());
                self.send_interrupt(outputs);
            }
            "turn/completed" => self.handle_turn_completed(turn, events, outputs),
            TOKENS_UPDATED => self.tokens.count(counts, self.has_worked, outputs),
            "item/started" if item.get("type").text() == "userMessage" => {
                outputs.consumed(&item.get("clientId").text());
            }
            _ if self.turn == Turn::Closed || self.is_stale(params, events) => {}
            _ => self.transcript.handle(method, params, events)?,
        }
        Some(())
    }

    fn track_subagent(&mut self, method: &str, params: Node<'_>, outputs: &mut Outputs) {
        let [thread, turn, counts] = params.pick(["threadId", "turn", "tokenUsage"]);
        let id = thread.text();
        match method {
            "turn/started" => {
                let turn = turn.get("id").text().into_owned();
                self.subagent_turns.insert(id.into_owned(), turn);
            }
            "turn/completed" => drop(self.subagent_turns.remove(&*id)),
            TOKENS_UPDATED => {
                let is_in_turn = self.subagent_turns.contains_key(&*id);
                self.tokens
                    .count_subagent(thread, counts, is_in_turn, &mut outputs.meter);
            }
            _ => {}
        }
    }

    /// Warns of a call that Codex declined by itself. Any other refusal was reported as it was given.
    fn check_for_refusal(&mut self, params: Node<'_>, events: &mut Events) {
        let was_asked = self.prompts.handle_item_completed(params);
        if !was_asked
            && matches!(self.turn, Turn::Open { .. })
            && let Some(call) = Call::read(params.get("item"))
        {
            call.warn_if_declined(events);
        }
    }

    /// Whether this is about a command of an earlier turn, which was given its result then.
    fn is_stale(&self, params: Node<'_>, events: &Events) -> bool {
        let [turn, item] = params.pick(["turnId", "item"]);
        turn.string().as_deref() != self.active_turn.as_deref()
            && Call::read(item).is_some_and(|call| !call.is_open(events))
    }

    fn handle_turn_completed(
        &mut self,
        turn: Node<'_>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) {
        self.active_turn = None;
        let [status, error] = turn.pick(["status", "error"]);
        let conclusion = match &*status.text() {
            "completed" => Conclusion::success(self.transcript.answer()),
            "interrupted" if error.is_null() => {
                Conclusion::failure("agent_error", "codex's turn was interrupted")
            }
            _ => notices::failure(error),
        };
        match self.turn {
            Turn::Open { .. } => self.end_turn(conclusion, events, outputs),
            Turn::Interrupting => {
                self.turn = Turn::Killing;
                self.kill_commands(Some(conclusion), outputs);
            }
            Turn::Closed | Turn::Killing => {}
        }
    }
}
