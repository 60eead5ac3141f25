//! Reads Claude Code's `stream-json`, with or without partial messages.

use std::collections::VecDeque;

use runwarden::protocol::scan::Node;

use super::{REMEMBERED, blocks::Blocks, name, result, side_work::SideWork, tokens::Tokens};
use crate::{
    agents::driver::{Driver, MODEL_RETRY, Outputs, PERMISSION_DENIED, content_text},
    events::{Conclusion, Events, ToolStatus, clip},
};

const COMPACTING: &str = "compacting";
const WAITING: &str = "waiting for the model";

#[derive(Default)]
pub struct Claude {
    blocks: Blocks,
    side_work: SideWork,
    tokens: Tokens,
    /// The calls whose refusal has had its warning. The turn's `result` lists them again.
    refused: VecDeque<String>,
}

impl Driver for Claude {
    fn handle_line(
        &mut self,
        line: &str,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Option<()> {
        self.translate(Node::parse(line)?, events, outputs)
    }

    fn handle_stderr(&mut self, line: &str, _: &mut Events, outputs: &mut Outputs) {
        if line.starts_with("No conversation found with session ID") {
            outputs.conversation.note_lost();
        }
    }
}

impl Claude {
    pub fn side_work(&self) -> &SideWork {
        &self.side_work
    }

    /// Claude has asked about this call, so whoever answers gives the warning if it is refused.
    pub fn note_prompted(&mut self, request: Node<'_>) {
        self.refused.truncate(REMEMBERED);
        self.refused.push_front(name(request.get("tool_use_id")));
    }

    /// `None` if the line is not understood.
    pub fn translate(
        &mut self,
        line: Node<'_>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Option<()> {
        let [kind, event, message, parent] =
            line.pick(["type", "event", "message", "parent_tool_use_id"]);
        // A subagent's lines name the tool call that started it. The main agent's name none.
        let parent = name(parent);
        match &*kind.text() {
            "stream_event" => self.stream_event(event, &parent, events, outputs)?,
            "assistant" => {
                events.end_step(WAITING);
                self.tokens
                    .note_message(message, &parent, events, &mut outputs.meter);
                self.side_work.note_calls(message);
                let speaker = self.side_work.speaker(&parent, line, events);
                events.speaking(speaker, |events| self.blocks.whole_message(message, events))?;
            }
            "user" => self.tool_results(line, message, &parent, events)?,
            "system" => self.system(line, events, outputs)?,
            "result" => {
                let conclusion = self.end_turn(line, events, outputs);
                outputs.end_turn(conclusion);
            }
            "rate_limit_event" => {
                let limit = line.get("rate_limit_info");
                (limit.get("status").text() == "rejected").then_some(())?;
                let message = format!("claude has reached a rate limit: {}", limit.raw());
                wait_for_model(&message, events, outputs);
            }
            // These come from a timer. As activity they would hide a hung tool.
            "tool_progress" | "keep_alive" => {}
            _ => return None,
        }
        Some(())
    }

    fn stream_event(
        &mut self,
        event: Node<'_>,
        parent: &str,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Option<()> {
        let meter = &mut outputs.meter;
        let [kind, index, delta] = event.pick(["type", "index", "delta"]);
        let kind = kind.text();
        match &*kind {
            "message_start" => {
                self.tokens
                    .start_message(event.get("message"), parent, events, meter)
            }
            "message_delta" => self.tokens.end_message(event, parent, meter),
            // A request can still fail after `message_start`, so only content ends the wait.
            "content_block_start" => events.end_step(WAITING),
            _ => {}
        }
        let speaker = self.side_work.speaker(parent, Node::default(), events);
        let place = (parent.to_owned(), index.count());
        events.speaking(speaker, |events| match &*kind {
            "message_start" => {
                self.blocks
                    .start_message(event.get("message"), parent, events);
                Some(())
            }
            "content_block_start" => self.blocks.start(place, event.get("content_block"), events),
            "content_block_delta" => self.blocks.add(&place, delta, events),
            "content_block_stop" => {
                self.blocks.stop(&place, events);
                Some(())
            }
            "message_delta" | "message_stop" | "ping" => Some(()),
            _ => None,
        })
    }

    /// `None` if the message has no results, as when it is a subagent's prompt.
    fn tool_results(
        &mut self,
        line: Node<'_>,
        message: Node<'_>,
        parent: &str,
        events: &mut Events,
    ) -> Option<()> {
        let mut found = None;
        for block in message.get("content").items() {
            let [kind, id, content, is_error] =
                block.pick(["type", "tool_use_id", "content", "is_error"]);
            if kind.text() != "tool_result" {
                continue;
            }
            let id = name(id);
            let has_failed = is_error.raw() == "true";
            if id != parent {
                self.side_work.call_ended(&id, has_failed, events);
            }
            let speaker = self.side_work.speaker(parent, line, events);
            events.speaking(speaker, |events| {
                let status = ToolStatus::of(has_failed, "null");
                events.tool_result(&id, &content_text(content), status);
            });
            found = Some(());
        }
        found
    }

    fn system(&mut self, line: Node<'_>, events: &mut Events, outputs: &mut Outputs) -> Option<()> {
        match &*line.get("subtype").text() {
            // Every turn starts with this, also one that Claude starts itself when a task ends.
            "init" => {
                outputs.start_turn();
                outputs.conversation.note(line.get("session_id"), events);
            }
            "status" if line.get("status").text() == COMPACTING => events.start_step(COMPACTING),
            "status" => events.end_step(COMPACTING),
            "api_retry" => {
                let [attempt, most, delay, error] = line
                    .pick(["attempt", "max_retries", "retry_delay_ms", "error"])
                    .map(Node::text);
                let message = format!(
                    "the request failed ({error}); retry {attempt} of {most} in {delay} ms"
                );
                wait_for_model(&message, events, outputs);
            }
            "permission_denied" => self.warn_of_refusal(line, events),
            "task_started" => self.side_work.task_started(line, events),
            "task_updated" => self.side_work.task_updated(line, events),
            "task_notification" => self.side_work.task_reported(line, events),
            "background_tasks_changed" => self.side_work.tasks_listed(line.get("tasks"), events),
            "hook_started" => self.side_work.hook_started(line, events),
            "hook_response" => self.side_work.hook_ended(line, events),
            // These only repeat what the open steps already show.
            "thinking_tokens" | "task_progress" => {}
            _ => return None,
        }
        Some(())
    }

    /// Takes a `result`. Only tasks in the background, and their subagents, go on after it.
    pub fn end_turn(
        &mut self,
        line: Node<'_>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Conclusion {
        let [refusals, failure] = line.pick(["permission_denials", "startup_failure_reason"]);
        for refusal in refusals.items() {
            if !self.refused.contains(&name(refusal.get("tool_use_id"))) {
                self.warn_of_refusal(refusal, events);
            }
        }
        if failure.text() == "resume_target_not_found" {
            outputs.conversation.note_lost();
        }
        events.end_step(WAITING);
        events.end_step(COMPACTING);
        self.blocks.break_off("", events);
        self.side_work.turn_ended(events);
        self.tokens.settle(line, outputs);
        result::conclusion(line)
    }

    fn warn_of_refusal(&mut self, refusal: Node<'_>, events: &mut Events) {
        let [id, tool, why, input] =
            refusal.pick(["tool_use_id", "tool_name", "message", "tool_input"]);
        let detail = if why.is_null() { input } else { why }.text();
        let message = format!(
            "claude was not allowed to use {}: {}",
            tool.text(),
            clip(&detail, 500)
        );
        events.warn(PERMISSION_DENIED, &message);
        self.refused.truncate(REMEMBERED);
        self.refused.push_front(name(id));
    }
}

/// Opens one step for the whole wait. Each notice is only a warning, which is not activity, so a
/// long rate limit is survived while endless retries still run into the `tool` limit.
fn wait_for_model(notice: &str, events: &mut Events, outputs: &Outputs) {
    if outputs.turn_end().is_none() {
        events.start_step(WAITING);
    }
    events.warn(MODEL_RETRY, notice);
}
