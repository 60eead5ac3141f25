//! The two-way driver. It speaks JSON-RPC with `codex app-server`.

mod handshake;
mod input;
mod notifications;
mod prompts;
mod requests;
mod responses;
mod speech;
mod tokens;
mod transcript;

use std::collections::BTreeMap;

use clap::Parser;
use handshake::{Handshake, Step};
use prompts::Prompts;
use serde_json::{Value, json};
use tokens::Tokens;
use transcript::Transcript;

use super::{
    TURN,
    command::{Arguments, server_line},
    notices,
};
use crate::{
    agents::{
        Answer, Opening, Permissions, PromptId,
        driver::{Driver, Outputs},
        rpc::{Incoming, Peer},
        two_way::{Start, TwoWay, UserInput},
    },
    events::{Conclusion, Events},
    process::CommandLine,
};

const INTERRUPT: &str = "turn/interrupt";
const KILL: &str = "thread/backgroundTerminals/clean";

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
        subagent_turns: BTreeMap::new(),
        has_worked: false,
        turn: Turn::Closed,
        transcript: Transcript::default(),
        tokens: Tokens::default(),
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
    /// The id of each working subagent's turn, by its thread.
    subagent_turns: BTreeMap<String, String>,
    /// Whether Codex has started any turn.
    has_worked: bool,
    turn: Turn,
    transcript: Transcript,
    tokens: Tokens,
    prompts: Prompts,
}

/// The state of the turn that was asked for.
#[derive(PartialEq)]
enum Turn {
    Closed,
    Open {
        /// False while a steer has no reply, and after a refusal, so that no input overtakes another.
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
        self.turn = Turn::Open { can_steer: false };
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
            outputs.write_stdin(self.peer.request(Purpose::Interrupt, INTERRUPT, params));
        }
    }

    /// An interrupt leaves commands and subagents running. All are stopped, because the command
    /// that hangs may be a subagent's, or an older one that Codex is only polling.
    fn kill_commands(&mut self, then: Option<Conclusion>, outputs: &mut Outputs) {
        for (thread, turn) in &self.subagent_turns {
            let params = json!({"threadId": thread, "turnId": turn});
            outputs.write_stdin(self.peer.request(Purpose::Interrupt, INTERRUPT, params));
            let params = json!({"threadId": thread});
            outputs.write_stdin(self.peer.request(Purpose::Kill(None), KILL, params));
        }
        let params = json!({"threadId": self.thread});
        outputs.write_stdin(self.peer.request(Purpose::Kill(then), KILL, params));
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
