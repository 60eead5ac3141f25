//! The two-way driver. It speaks JSON-RPC with `codex app-server`.

mod handshake;
mod input;
mod prompts;
mod requests;
mod speech;
mod transcript;

use clap::Parser;
use handshake::{Handshake, Step};
use prompts::Prompts;
use runwarden::protocol::{Json, scan::Node};
use serde_json::{Value, json};
use transcript::Transcript;

use super::{
    TURN,
    command::{Arguments, server_line},
    items::Call,
    notices,
};
use crate::{
    agents::{
        Answer, Opening, Permissions, PromptId,
        driver::{Driver, Outputs, PROTOCOL},
        rpc::{self, Failure, Incoming, Peer},
        two_way::{Start, TwoWay, UserInput},
    },
    events::{Conclusion, Events},
    process::CommandLine,
};

pub fn two_way(start: &Start<'_>) -> anyhow::Result<(CommandLine, Box<dyn TwoWay>)> {
    let arguments = Arguments::try_parse_from(start.args)?;
    let handshake = Handshake::new(start.wiring, &arguments, start.resume);
    let line = server_line(start.wiring, &arguments, handshake.will_log_in());
    let driver = Server {
        peer: Peer::default(),
        handshake,
        passes_on_reasons: start.wiring.permissions == Permissions::Ask,
        thread: None,
        active_turn: None,
        has_worked: false,
        turn: Turn::Closed,
        transcript: Transcript::default(),
        prompts: Prompts::default(),
    };
    Ok((line, Box::new(driver)))
}

struct Server {
    peer: Peer<Purpose>,
    handshake: Handshake,
    /// Whether a denial comes from a person, whose reason the model should hear.
    passes_on_reasons: bool,
    thread: Option<String>,
    /// The id of the turn that Codex is running. That need not be one that was asked for: while a
    /// thread has a goal, Codex starts more turns. As in `codex exec`, they do not prolong the run.
    active_turn: Option<String>,
    /// Whether Codex has started any turn.
    has_worked: bool,
    turn: Turn,
    transcript: Transcript,
    prompts: Prompts,
}

/// The state of the turn that was asked for.
#[derive(PartialEq)]
enum Turn {
    Closed,
    Open {
        can_steer: bool,
    },
    /// `turn/interrupt` has been sent, or will be once the turn has an id.
    Interrupting,
    /// Codex has ended the turn, and has been told to kill the commands that it left running.
    Killing,
}

/// Why a request was sent.
enum Purpose {
    Handshake(Step),
    StartTurn,
    Steer,
    /// It steers a denial's reason into the turn. This line then answers Codex's request.
    GiveReason(String),
    Interrupt,
    /// It kills all commands. With a conclusion, the turn then ends in that way.
    Kill(Option<Conclusion>),
}

impl Driver for Server {
    fn handle_start(&mut self, _: &Opening<'_>, _: &mut Events, outputs: &mut Outputs) {
        self.begin(Step::Initialize, outputs);
    }

    fn handle_line(
        &mut self,
        line: &str,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Option<()> {
        match self.peer.read(line)? {
            Incoming::Response { purpose, result } => {
                self.handle_response(purpose, result, events, outputs);
            }
            Incoming::Request { id, method, params } => {
                self.prompts
                    .handle_request(id, &method, params, events, outputs);
            }
            Incoming::Notification { method, params } => {
                self.handle_notification(&method, params, events, outputs)?;
            }
        }
        Some(())
    }

    fn handle_stderr(&mut self, line: &str, events: &mut Events, _: &mut Outputs) {
        notices::warn_of_refusal(line, events);
    }

    fn usage(&self) -> Option<Json> {
        self.transcript.usage()
    }
}

impl TwoWay for Server {
    fn start_turn(&mut self, input: &UserInput, events: &mut Events, outputs: &mut Outputs) {
        self.turn = Turn::Open { can_steer: true };
        events.start_step(TURN);
        let params = self.input_params(input, events);
        outputs.write_stdin(self.peer.request(Purpose::StartTurn, "turn/start", params));
    }

    fn can_steer(&self) -> bool {
        self.turn == Turn::Open { can_steer: true } && self.active_turn.is_some()
    }

    fn steer(&mut self, input: &UserInput, events: &mut Events, outputs: &mut Outputs) {
        self.send_steer(Purpose::Steer, self.input_params(input, events), outputs);
    }

    fn interrupt(&mut self, _: &mut Events, outputs: &mut Outputs) {
        if matches!(self.turn, Turn::Open { .. }) {
            self.turn = Turn::Interrupting;
            self.send_interrupt(outputs);
        }
    }

    fn stop_background(&mut self, _: &mut Events, outputs: &mut Outputs) {
        if self.has_worked {
            self.kill_commands(None, outputs);
        }
    }

    fn answer(
        &mut self,
        id: &PromptId,
        answer: Answer,
        events: &mut Events,
        outputs: &mut Outputs,
    ) {
        let Some(waiting) = self.prompts.take(id) else {
            return;
        };
        let response = waiting.response(&answer, events);
        let is_own = self.thread.as_ref() == Some(&waiting.thread);
        match answer {
            // Codex's answers have no place for a reason. A steer that is accepted first reaches
            // the model together with the refusal.
            Answer::Deny(reason) if self.passes_on_reasons && is_own && self.can_steer() => {
                let text = format!("Your request was refused: {reason}");
                let params = json!({"threadId": self.thread, "input": [input::text(&text)]});
                self.send_steer(Purpose::GiveReason(response), params, outputs);
            }
            _ => outputs.write_stdin(response),
        }
    }
}

impl Server {
    fn begin(&mut self, step: Step, outputs: &mut Outputs) {
        let params = self.handshake.params(step);
        let purpose = Purpose::Handshake(step);
        outputs.write_stdin(self.peer.request(purpose, step.method(), params));
    }

    fn input_params(&self, input: &UserInput, events: &mut Events) -> Value {
        // A prompt that is too long fails the run, but a later message must not undo its work.
        let may_cut = self.has_worked;
        let items = input::items(&input.parts, may_cut, events);
        json!({"threadId": self.thread, "clientUserMessageId": input.id, "input": items})
    }

    fn send_steer(&mut self, purpose: Purpose, mut params: Value, outputs: &mut Outputs) {
        params["expectedTurnId"] = json!(self.active_turn);
        outputs.write_stdin(self.peer.request(purpose, "turn/steer", params));
    }

    fn send_interrupt(&mut self, outputs: &mut Outputs) {
        if let (Turn::Interrupting, Some(turn)) = (&self.turn, &self.active_turn) {
            let params = json!({"threadId": self.thread, "turnId": turn});
            let line = self
                .peer
                .request(Purpose::Interrupt, "turn/interrupt", params);
            outputs.write_stdin(line);
        }
    }

    /// An interrupt leaves commands running. All are killed, because the one that hangs may be an
    /// older one that Codex is only polling.
    fn kill_commands(&mut self, then: Option<Conclusion>, outputs: &mut Outputs) {
        let method = "thread/backgroundTerminals/clean";
        let params = json!({"threadId": self.thread});
        outputs.write_stdin(self.peer.request(Purpose::Kill(then), method, params));
    }

    fn handle_response(
        &mut self,
        purpose: Purpose,
        result: Result<Node<'_>, Failure<'_>>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) {
        match (purpose, result) {
            (Purpose::Handshake(step), Ok(result)) => self.advance(step, result, events, outputs),
            (Purpose::Handshake(step), Err(Failure { message, .. })) => {
                if notices::is_lost_conversation(&message) {
                    outputs.conversation.note_lost();
                }
                let message = format!("codex refused {}: {message}", step.method());
                outputs.give_up(Conclusion::failure("agent_error", &message));
            }
            (Purpose::StartTurn, Err(Failure { message, .. })) => {
                let message = format!("codex refused to start a turn: {message}");
                let conclusion = Conclusion::failure("agent_error", &message);
                self.end_turn(conclusion, events, outputs);
            }
            // The input is sent again, as the next turn. Nothing may overtake it until then.
            (Purpose::Steer, Err(_)) => {
                if let Turn::Open { can_steer } = &mut self.turn {
                    *can_steer = false;
                }
            }
            (Purpose::GiveReason(response), _) => outputs.write_stdin(response),
            (Purpose::Kill(conclusion), result) => {
                if let Err(Failure { message, .. }) = result {
                    let message = format!("codex did not stop its commands: {message}");
                    events.warn(PROTOCOL, &message);
                }
                if let Some(conclusion) = conclusion {
                    self.end_turn(conclusion, events, outputs);
                }
            }
            // Notifications say what came of these. An interrupt is refused if the turn is over.
            (Purpose::StartTurn | Purpose::Steer, Ok(_)) | (Purpose::Interrupt, _) => {}
        }
    }

    fn advance(
        &mut self,
        done: Step,
        result: Node<'_>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) {
        if done == Step::Initialize {
            outputs.write_stdin(rpc::notification("initialized", json!({})));
        }
        if let Some(next) = self.handshake.advance(done, result) {
            return self.begin(next, outputs);
        }
        let id = result.get("thread").get("id");
        self.thread = id.string().map(Into::into);
        if self.thread.is_some() {
            outputs.conversation.note(id, events);
            outputs.ready();
        } else {
            let message = format!("codex answered {} without a thread's id", done.method());
            outputs.give_up(Conclusion::failure("agent_error", &message));
        }
    }

    fn handle_notification(
        &mut self,
        method: &str,
        params: Node<'_>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Option<()> {
        let [thread, turn, item] = params.pick(["threadId", "turn", "item"]);
        match method {
            "serverRequest/resolved" => self.prompts.handle_resolved(params, outputs),
            "item/started" => self.prompts.handle_item_started(params),
            "item/completed" => self.check_for_refusal(params, events),
            "warning" => events.output("stdout", &params.get("message").string()?, false),
            "configWarning" | "deprecationNotice" => {
                events.output("stdout", &params.get("summary").string()?, false);
            }
            _ => {}
        }
        // Subagents report here too. Like `codex exec`, the log shows only the calls to them.
        if self.thread.is_none() || thread.string().as_deref() != self.thread.as_deref() {
            return Some(());
        }
        match method {
            "turn/started" => {
                self.has_worked = true;
                self.active_turn = Some(turn.get("id").string()?.into_owned());
                self.send_interrupt(outputs);
            }
            "turn/completed" => self.handle_turn_completed(turn, events, outputs),
            "thread/tokenUsage/updated" => {
                self.transcript
                    .handle_usage(params, self.has_worked, outputs);
            }
            "item/started" if item.get("type").text() == "userMessage" => {
                outputs.consumed(&item.get("clientId").text());
            }
            _ if self.turn == Turn::Closed || self.is_stale(params, events) => {}
            _ => self.transcript.handle(method, params, events)?,
        }
        Some(())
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

    fn end_turn(&mut self, conclusion: Conclusion, events: &mut Events, outputs: &mut Outputs) {
        if std::mem::replace(&mut self.turn, Turn::Closed) != Turn::Closed {
            self.prompts.withdraw_all(events, outputs);
            self.transcript.close(events);
            events.end_step(TURN);
            outputs.end_turn(conclusion);
        }
    }
}
