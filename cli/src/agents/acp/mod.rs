//! The driver for the Agent Client Protocol, version 1.
//!
//! A turn is one `session/prompt` request. The agent reports its work in `session/update`
//! notifications, and the response to the request ends the turn.

mod calls;
mod handshake;
mod kind;
pub mod opencode;
mod permissions;
mod reply;
mod tokens;
mod turn;

use std::collections::BTreeMap;

use calls::Calls;
use handshake::{Handshake, Progress};
pub use handshake::{Relay, Settings};
use opencode::Report;
use permissions::Request;
use runwarden::protocol::{ag_ui::Span, scan::Node};
use serde_json::{Value, json};
use tokens::Tokens;
use turn::Turn;

use super::{
    driver::{Driver, MODEL_ERROR, MODEL_RETRY, Outputs, PERMISSION_DENIED, PROTOCOL},
    meter,
    opening::Opening,
    permissions::Permissions,
    rpc::{self, Failure, Incoming, Peer, RequestId},
    two_way::{Answer, Part, PromptId, Start, TwoWay, UserInput},
};
use crate::events::{Events, clip};

/// The driver for any agent that speaks the protocol.
pub fn driver(start: &Start<'_>) -> Box<dyn TwoWay> {
    driver_with(start, Settings::default())
}

pub fn driver_with(start: &Start<'_>, settings: Settings) -> Box<dyn TwoWay> {
    Box::new(Acp {
        peer: Peer::default(),
        approves_all: settings.approves_all || start.wiring.permissions == Permissions::Allow,
        handshake: Handshake::new(start, settings),
        turn: None,
        turns: 0,
        calls: Calls::new(start.wiring.host_tools.clone()),
        requests: BTreeMap::new(),
        forgotten: Vec::new(),
        tokens: Tokens::default(),
    })
}

struct Acp {
    peer: Peer<Purpose>,
    approves_all: bool,
    handshake: Handshake,
    turn: Option<Turn>,
    turns: u64,
    calls: Calls,
    /// The requests for permission that have no answer yet.
    requests: BTreeMap<PromptId, Request>,
    /// What the agent had consumed, but dropped with a cancelled turn. It starts the next prompt.
    forgotten: Vec<Value>,
    tokens: Tokens,
}

/// Why a request was sent.
enum Purpose {
    Handshake(handshake::Step),
    Prompt,
}

impl Driver for Acp {
    fn handle_start(&mut self, _: &Opening<'_>, _: &mut Events, outputs: &mut Outputs) {
        self.go_on(Handshake::begin(), outputs);
    }

    fn handle_line(
        &mut self,
        line: &str,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Option<()> {
        match self.peer.read(line)? {
            Incoming::Response { purpose, result } => match purpose {
                Purpose::Handshake(step) => {
                    let progress = self.handshake.advance(step, result, events, outputs);
                    self.go_on(progress, outputs);
                }
                Purpose::Prompt => self.prompt_answered(&result, events, outputs),
            },
            Incoming::Request { id, method, params } => {
                self.request(id, &method, params, events, outputs);
            }
            Incoming::Notification { method, params } if method == "session/update" => {
                self.update(params, events, outputs)?;
            }
            Incoming::Notification { method, params } => {
                self.report(Report::read(&method, params)?, events, outputs);
            }
        }
        Some(())
    }

    /// The cancel lets the agent stop its command and save its conversation.
    fn handle_stop(&mut self, events: &mut Events, outputs: &mut Outputs) {
        self.interrupt(events, outputs);
        outputs.close_stdin();
    }
}

impl TwoWay for Acp {
    fn start_turn(&mut self, input: &UserInput, events: &mut Events, outputs: &mut Outputs) {
        self.turns += 1;
        // A model may reason, or write a tool's arguments, for minutes in which nothing is sent.
        events.start_step(&self.step_name());
        let earlier = std::mem::take(&mut self.forgotten);
        let blocks = blocks(input);
        self.prompt(&[&earlier[..], &blocks].concat(), outputs);
        self.turn = Some(Turn::new(&input.id, earlier, blocks));
    }

    /// Most agents take a second prompt as a cancel of the first. OpenCode adds it to the turn, and
    /// its plugin tells us when. While a tool runs, a request to the model is sure to follow.
    fn can_steer(&self) -> bool {
        self.calls.is_any_open() && self.turn.as_ref().is_some_and(Turn::is_all_stored)
    }

    fn steer(&mut self, input: &UserInput, _: &mut Events, outputs: &mut Outputs) {
        self.prompt(&blocks(input), outputs);
        if let Some(turn) = &mut self.turn {
            turn.add_input(&input.id);
        }
    }

    fn interrupt(&mut self, _: &mut Events, outputs: &mut Outputs) {
        if let Some(turn) = &mut self.turn {
            turn.cancel();
            let params = json!({"sessionId": self.handshake.session()});
            outputs.write_stdin(rpc::notification("session/cancel", params));
        }
    }

    fn answer(&mut self, id: &PromptId, answer: Answer, _: &mut Events, outputs: &mut Outputs) {
        let Some(request) = self.requests.remove(id) else {
            return;
        };
        if let (Answer::Deny(_), Some(turn)) = (&answer, &mut self.turn) {
            turn.note_refusal();
            self.calls.note_refusal(request.call_id());
        }
        outputs.write_stdin(request.respond(&answer));
    }

    fn command_marks(&self) -> &'static [char] {
        self.handshake.kind().command_marks()
    }

    fn may_open_with_command(&self) -> bool {
        self.handshake.kind().may_open_with_command()
    }

    fn takes_images(&self) -> bool {
        self.handshake.takes_images()
    }
}

impl Acp {
    fn go_on(&mut self, progress: Progress, outputs: &mut Outputs) {
        match progress {
            Progress::Send(step, method, params) => {
                outputs.write_stdin(self.peer.request(Purpose::Handshake(step), method, params));
            }
            Progress::Ready => outputs.ready(),
            Progress::Failed(conclusion) => outputs.give_up(conclusion),
        }
    }

    fn step_name(&self) -> String {
        format!("turn {}", self.turns)
    }

    fn prompt(&mut self, blocks: &[Value], outputs: &mut Outputs) {
        let params = json!({"sessionId": self.handshake.session(), "prompt": blocks});
        outputs.write_stdin(self.peer.request(Purpose::Prompt, "session/prompt", params));
    }

    fn prompt_answered(
        &mut self,
        result: &Result<Node<'_>, Failure<'_>>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) {
        let kind = self.handshake.kind();
        if let Ok(response) = result {
            self.tokens.count_turn(*response, kind, outputs);
        }
        let Some(mut turn) = self.turn.take() else {
            return;
        };
        turn.note_response(result);
        if turn.is_overlooking_input() {
            turn.add_reminder();
            self.prompt(&[text_block("See my last message.")], outputs);
        }
        if turn.awaits_response() {
            self.turn = Some(turn);
            return;
        }
        for (id, request) in std::mem::take(&mut self.requests) {
            outputs.withdraw(&id);
            outputs.write_stdin(request.respond(&Answer::Cancel));
        }
        turn.reply.end_message(events);
        self.calls.abandon(events);
        events.end_step(&self.step_name());
        self.forgotten = turn.end(kind, outputs);
    }

    fn update(
        &mut self,
        params: Node<'_>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Option<()> {
        let [session, update] = params.pick(["sessionId", "update"]);
        let name = update.get("sessionUpdate").string()?;
        if name == "usage_update" {
            self.tokens.count_cost(update, self.turns > 0, outputs);
            return Some(());
        }
        let is_about_settings = matches!(
            &*name,
            "available_commands_update"
                | "config_option_update"
                | "current_mode_update"
                | "session_info_update"
                | "user_message_chunk"
        );
        // Before the first turn, `session/load` replays what earlier runs have already logged.
        if is_about_settings || self.turns == 0 {
            return Some(());
        }
        let turn = self.turn.as_mut()?;
        if session.text() != self.handshake.session() {
            return None;
        }
        match &*name {
            "agent_message_chunk" => {
                turn.reply.add(Span::Text, update, events)?;
                turn.note_work(outputs);
            }
            "agent_thought_chunk" => {
                turn.reply.add(Span::ReasoningText, update, events)?;
                turn.note_work(outputs);
            }
            "tool_call" | "tool_call_update" => {
                let kind = self.handshake.kind();
                if self.calls.is_new(update)? {
                    turn.note_work(outputs);
                    turn.reply.end_message(events);
                }
                let is_cancelled = turn.is_cancelled();
                if self.calls.update(update, kind, is_cancelled, events)? {
                    turn.note_stopped_call();
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn request(
        &mut self,
        id: RequestId,
        method: &str,
        params: Node<'_>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) {
        if method != "session/request_permission" {
            let message = format!(
                "the agent sent the request {}, which is not supported",
                clip(method, 100)
            );
            events.warn(PROTOCOL, &message);
            return outputs.write_stdin(id.refuse_unknown());
        }
        let mut request = Request::read(id, params);
        let Some(turn) = self.turn.as_mut().filter(|turn| !turn.is_cancelled()) else {
            return outputs.write_stdin(request.respond(&Answer::Cancel));
        };
        turn.note_consumed(outputs);
        let wish = self
            .calls
            .wish(params.get("toolCall"), self.handshake.kind(), events);
        let needs_nobody = self.approves_all || wish.is_for_bridge();
        if needs_nobody {
            request.accept_always();
        }
        if !request.can_be_allowed() {
            let message = format!(
                "the agent offered no way to allow {} just once",
                wish.name()
            );
            events.warn(PERMISSION_DENIED, &message);
            turn.note_refusal();
            self.calls.note_refusal(request.call_id());
            outputs.write_stdin(request.respond(&Answer::Deny(message)));
        } else if needs_nobody {
            outputs.write_stdin(request.respond(&Answer::Allow));
        } else {
            let id = outputs.ask(wish.into_prompt(), events);
            self.requests.insert(id, request);
        }
    }

    fn report(&mut self, report: Report<'_>, events: &mut Events, outputs: &mut Outputs) {
        match (report, &mut self.turn) {
            (Report::Models(models), _) => {
                self.handshake.note_models(models);
                self.tokens.expect_steps();
            }
            (Report::Retry(message), _) => events.warn(MODEL_RETRY, &message),
            (Report::Overflow(message), _) => events.warn(MODEL_ERROR, &message),
            (Report::Step { spent, reason }, turn) => {
                self.tokens.count_step(spent, &mut outputs.meter);
                if let (Some(reason), Some(turn)) = (reason, turn) {
                    outputs.meter.mark(meter::Progress::of(reason == "stop"));
                    turn.note_finish_reason(&reason);
                }
            }
            (Report::Stored(message), Some(turn)) => turn.note_stored(&message),
            (Report::Read(message), Some(turn)) => {
                outputs.meter.mark(meter::Progress::Working);
                turn.note_read(&message, outputs);
                // OpenCode ignores a cancel that comes before it has begun to work.
                if turn.is_cancelled() {
                    self.interrupt(events, outputs);
                }
            }
            (Report::Stored(_) | Report::Read(_), None) => {}
        }
    }
}

fn blocks(input: &UserInput) -> Vec<Value> {
    let block = |part: &Part| match part {
        Part::Text(text) | Part::ImageUrl(text) => text_block(text),
        Part::Image { media_type, base64 } => {
            json!({"type": "image", "mimeType": media_type, "data": base64})
        }
    };
    input.parts.iter().map(block).collect()
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// An error's message, with the details that the protocol's libraries put in its `data`.
fn explain(failure: &Failure<'_>) -> String {
    let [details, message] = failure.data.pick(["details", "message"]);
    let details = [details, message, failure.data]
        .into_iter()
        .find_map(Node::string);
    match details {
        Some(details) => format!("{}: {details}", failure.message),
        None => failure.message.to_string(),
    }
}
