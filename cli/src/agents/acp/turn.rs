//! One turn: which of its inputs the agent has consumed, and how it ends.

use runwarden::protocol::scan::Node;
use serde_json::Value;

use super::{explain, kind::Kind, reply::Reply};
use crate::{
    agents::{driver::Outputs, rpc::Failure},
    events::Conclusion,
};

pub struct Turn {
    pub reply: Reply,
    /// The first of them started the turn.
    inputs: Vec<Input>,
    /// The first prompt's blocks: those that an earlier turn dropped, and then its own.
    earlier: Vec<Value>,
    blocks: Vec<Value>,
    unanswered_prompts: usize,
    /// The response that ends the turn. Of several, it is the first that is no success.
    stop: Stop,
    /// Why the model's latest reply ended, where OpenCode's plugin has said so.
    finish_reason: Option<String>,
    has_worked: bool,
    /// A permission was refused, and the model has not been heard from since.
    is_refused: bool,
    is_cancelled: bool,
    has_stopped_call: bool,
    has_reminded: bool,
}

struct Input {
    id: String,
    /// Its id in OpenCode's conversation, once it is there. These ids rise with time.
    message: Option<String>,
    is_consumed: bool,
}

#[derive(PartialEq)]
enum Stop {
    EndTurn,
    Cancelled,
    Failed(String),
}

impl Turn {
    pub fn new(input_id: &str, earlier: Vec<Value>, blocks: Vec<Value>) -> Self {
        let mut turn = Self {
            reply: Reply::default(),
            inputs: Vec::new(),
            earlier,
            blocks,
            unanswered_prompts: 0,
            stop: Stop::EndTurn,
            finish_reason: None,
            has_worked: false,
            is_refused: false,
            is_cancelled: false,
            has_stopped_call: false,
            has_reminded: false,
        };
        turn.add_input(input_id);
        turn
    }

    pub fn add_input(&mut self, id: &str) {
        self.unanswered_prompts += 1;
        self.inputs.push(Input {
            id: id.to_owned(),
            message: None,
            is_consumed: false,
        });
    }

    /// A prompt that only makes the agent look at what it has stored.
    pub fn add_reminder(&mut self) {
        self.unanswered_prompts += 1;
        self.has_reminded = true;
    }

    /// Whether OpenCode has stored every input. Two that are on their way could change places.
    pub fn is_all_stored(&self) -> bool {
        self.inputs.iter().all(|input| input.message.is_some())
    }

    pub fn note_stored(&mut self, message: &str) {
        if let Some(input) = self.inputs.iter_mut().find(|input| input.message.is_none()) {
            input.message = Some(message.to_owned());
        }
    }

    pub fn note_read(&mut self, latest: &str, outputs: &mut Outputs) {
        self.is_refused = false;
        for input in &mut self.inputs {
            if input.message.as_deref().is_some_and(|id| id <= latest) {
                input.consume(outputs);
            }
        }
    }

    /// The protocol has no receipt. The first sign of the model's work stands for one.
    pub fn note_consumed(&mut self, outputs: &mut Outputs) {
        self.inputs[0].consume(outputs);
    }

    /// The model has said something, or called a tool.
    pub fn note_work(&mut self, outputs: &mut Outputs) {
        self.note_consumed(outputs);
        self.has_worked = true;
        // The rest of the same reply may follow a refusal. OpenCode's plugin tells the two apart.
        self.is_refused &= self.inputs[0].message.is_some();
    }

    pub fn note_refusal(&mut self) {
        self.is_refused = true;
    }

    pub fn note_finish_reason(&mut self, reason: &str) {
        self.finish_reason = Some(reason.to_owned());
    }

    pub fn cancel(&mut self) {
        self.is_cancelled = true;
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled
    }

    /// The cancel has reached the agent while a tool ran.
    pub fn note_stopped_call(&mut self) {
        self.has_stopped_call = true;
    }

    pub fn note_response(&mut self, result: &Result<Node<'_>, Failure<'_>>) {
        self.unanswered_prompts = self.unanswered_prompts.saturating_sub(1);
        if self.stop != Stop::EndTurn {
            return;
        }
        self.stop = match result {
            Err(failure) => Stop::Failed(explain(failure)),
            Ok(response) => match &*response.get("stopReason").text() {
                "end_turn" => Stop::EndTurn,
                "cancelled" => Stop::Cancelled,
                reason => Stop::Failed(format!(
                    "the agent's turn ended with the stop reason \"{reason}\""
                )),
            },
        };
    }

    pub fn awaits_response(&self) -> bool {
        self.unanswered_prompts > 0
    }

    /// Whether OpenCode has stored an input just too late for its last request to the model, and no
    /// other turn is about to show it to the model.
    pub fn is_overlooking_input(&self) -> bool {
        let is_overlooked = |input: &Input| input.message.is_some() && !input.is_consumed;
        !self.awaits_response()
            && self.stop == Stop::EndTurn
            && !(self.is_cancelled || self.is_refused || self.has_reminded)
            && self.inputs.iter().any(is_overlooked)
    }

    /// Reports the end. Returns the blocks that the agent has dropped although it had consumed them.
    pub fn end(mut self, kind: Kind, outputs: &mut Outputs) -> Vec<Value> {
        // What OpenCode has stored stays in its conversation, and must not be written again.
        for input in &mut self.inputs {
            if input.message.is_some() {
                input.consume(outputs);
            }
        }
        if self.is_refused && !self.is_cancelled && !matches!(self.stop, Stop::Failed(_)) {
            outputs.end_turn_on_refusal();
        } else {
            outputs.end_turn(match self.failure(kind) {
                Some(message) => Conclusion::failure("agent_error", &message),
                None => Conclusion::success(self.reply.answer()),
            });
        }

        // Gemini rolls a whole turn back, with its prompt, if a cancel stops a request to the model.
        let is_rolled_back =
            kind == Kind::Gemini && self.stop == Stop::Cancelled && !self.has_stopped_call;
        match self.inputs[0].is_consumed {
            true if is_rolled_back => [self.earlier, self.blocks].concat(),
            false if self.is_cancelled => self.earlier,
            _ => Vec::new(),
        }
    }

    fn failure(&self, kind: Kind) -> Option<String> {
        let cancelled = || Some("the agent's turn was cancelled".to_owned());
        match (&self.stop, self.finish_reason.as_deref()) {
            (Stop::Failed(message), _) => Some(message.clone()),
            (Stop::Cancelled, _) => cancelled(),
            // Some agents answer a cancel with `end_turn`, which then proves nothing.
            _ if self.is_cancelled => cancelled(),
            // Gemini reports a reply that was blocked or malformed as an ordinary end.
            _ if kind == Kind::Gemini && !self.has_worked => {
                Some("the model gave no reply, or its reply was blocked".to_owned())
            }
            // Copilot reports a failed request to the model as one last chunk of text.
            _ if kind == Kind::Copilot => self.reply.error().map(str::to_owned),
            (_, None | Some("stop")) => None,
            (_, Some(reason)) => Some(format!(
                "the model's reply ended with the finish reason \"{reason}\""
            )),
        }
    }
}

impl Input {
    fn consume(&mut self, outputs: &mut Outputs) {
        if !std::mem::replace(&mut self.is_consumed, true) {
            outputs.consumed(&self.id);
        }
    }
}
