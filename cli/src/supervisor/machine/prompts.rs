//! The agent's prompts, each of which is a call in the coordinator until a person has answered it.
//!
//! No request waits for the person. A prompt is posted again, with the same key, whenever an ack
//! says that some call has stopped waiting.

use std::collections::BTreeMap;

use runwarden::protocol::{AgentCall, AgentCallKind, AgentCallReply, Call, CallState, Json};

use super::{
    io::{Output, PromptNumber},
    outbox::Outbox,
};
use crate::agents::{Answer, Prompt, PromptChange, PromptId};

#[derive(Default)]
pub struct Prompts {
    asked: u64,
    open: BTreeMap<PromptNumber, Open>,
    /// The latest count in an ack.
    wakeups: u32,
    /// The answers that the agent has yet to be given. `Err` says why nobody could be asked.
    answers: Vec<(PromptId, Result<Answer, String>)>,
}

struct Open {
    /// `None` once it is withdrawn. It then stays only until its call's id is known.
    id: Option<PromptId>,
    request: AgentCall,
    /// The last reply, unless a request is under way.
    reply: Option<AgentCallReply>,
}

impl Prompts {
    pub fn handle_change(&mut self, change: PromptChange, outbox: &mut Outbox) {
        match change {
            PromptChange::Ask(id, prompt) => self.ask(id, prompt, outbox),
            PromptChange::Withdraw(id) => self.withdraw(|other| *other == id, outbox),
        }
    }

    pub fn handle_count(&mut self, wakeups: u32, outbox: &mut Outbox) {
        self.wakeups = wakeups;
        self.follow_up(outbox);
    }

    pub fn handle_reply(
        &mut self,
        number: PromptNumber,
        reply: Result<AgentCallReply, String>,
        outbox: &mut Outbox,
    ) {
        let Some(mut open) = self.open.remove(&number) else {
            return;
        };
        let answer = match reply {
            Ok(reply) => match answer_in(&reply.call, &open.request) {
                Some(answer) => Ok(answer),
                None => {
                    open.reply = Some(reply);
                    self.open.insert(number, open);
                    return self.follow_up(outbox);
                }
            },
            Err(why) => {
                let message = format!("nobody could be asked: {why}");
                if open.id.is_some() {
                    outbox.warn("prompt.failed", message.clone());
                }
                Err(message)
            }
        };
        self.answers.extend(open.id.map(|id| (id, answer)));
    }

    pub fn withdraw(&mut self, is_meant: impl Fn(&PromptId) -> bool, outbox: &mut Outbox) {
        self.answers.retain(|(id, _)| !is_meant(id));
        for open in self.open.values_mut() {
            open.id.take_if(|id| is_meant(id));
        }
        self.follow_up(outbox);
    }

    /// Whether the agent is waiting for a person.
    pub fn is_open(&self) -> bool {
        self.open.values().any(|open| open.id.is_some())
    }

    pub fn has_denial(&self) -> bool {
        let mut answers = self.answers.iter();
        answers.any(|(_, answer)| matches!(answer, Ok(Answer::Deny(_)) | Err(_)))
    }

    pub fn take_answers(&mut self) -> Vec<(PromptId, Result<Answer, String>)> {
        std::mem::take(&mut self.answers)
    }

    fn ask(&mut self, id: PromptId, prompt: Prompt, outbox: &mut Outbox) {
        let request = match prompt {
            Prompt::Permission { name, args } => AgentCall::permission(name, args),
            Prompt::Question { args } => AgentCall::question(args),
        };
        self.asked += 1;
        let number = PromptNumber(self.asked);
        outbox.push(Output::PostPrompt(number, request.clone()));
        let open = Open {
            id: Some(id),
            request,
            reply: None,
        };
        self.open.insert(number, open);
    }

    /// Makes the next request for each prompt that needs one, and has none under way.
    fn follow_up(&mut self, outbox: &mut Outbox) {
        self.open.retain(|number, open| {
            let Some(reply) = &open.reply else {
                return true;
            };
            if open.id.is_none() {
                outbox.push(Output::WithdrawCall(reply.call.call_id.clone()));
                return false;
            }
            if reply.wakeups < self.wakeups {
                open.reply = None;
                outbox.push(Output::PostPrompt(*number, open.request.clone()));
            }
            true
        });
    }
}

/// `None` while the call still waits for a person.
fn answer_in(call: &Call, request: &AgentCall) -> Option<Answer> {
    match (call.state, request.kind) {
        (CallState::Done, AgentCallKind::Question) => Some(Answer::Reply(
            call.result.clone().unwrap_or_else(|| Json::of(&())),
        )),
        (CallState::Done, _) => Some(Answer::Allow),
        (CallState::Failed, _) => Some(Answer::Deny(call.error.clone().unwrap_or_default())),
        _ => None,
    }
}
