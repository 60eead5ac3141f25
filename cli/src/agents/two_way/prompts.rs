//! Applies `--permissions` to an agent's prompts, and keeps those that wait for a person.

use std::collections::{BTreeMap, VecDeque};

use crate::{
    agents::{
        driver::PERMISSION_DENIED,
        permissions::{Answer, Permissions, Prompt, PromptChange, PromptId},
    },
    events::{Conclusion, Events, clip},
};

/// How many more turns an agent gets after refusals that nobody was asked about.
const MOST_RETRIES: u32 = 3;
/// The most prompts that wait for a person at one time.
const MOST_OPEN: usize = 256;
const NOBODY_APPROVES: &str =
    "Nobody can approve this in this run. Go on without it, or say why you cannot.";
const NOBODY_ANSWERS: &str =
    "Nobody can answer questions in this run. Decide for yourself, and say what you assumed.";
const TOO_MANY: &str = "Too many requests are already waiting for an answer.";

pub struct Prompts {
    permissions: Permissions,
    /// What each open prompt asks for, as in "to use Bash: …".
    open: BTreeMap<PromptId, String>,
    changes: VecDeque<PromptChange>,
    latest_refusal: Option<Refusal>,
    retries: u32,
}

struct Refusal {
    request: String,
    reason: String,
    was_asked: bool,
}

impl Prompts {
    pub fn new(permissions: Permissions) -> Self {
        Self {
            permissions,
            open: BTreeMap::new(),
            changes: VecDeque::new(),
            latest_refusal: None,
            retries: 0,
        }
    }

    /// The answer, unless a person must give it.
    pub fn decide(&mut self, id: &PromptId, prompt: Prompt, events: &mut Events) -> Option<Answer> {
        let request = describe(&prompt);
        let reason = match (self.permissions, &prompt) {
            (Permissions::Ask, _) if self.open.len() < MOST_OPEN => {
                self.open.insert(id.clone(), request);
                self.changes
                    .push_back(PromptChange::Ask(id.clone(), prompt));
                return None;
            }
            (Permissions::Ask, _) => TOO_MANY,
            (_, Prompt::Question { .. }) => NOBODY_ANSWERS,
            (Permissions::Allow, _) => return Some(Answer::Allow),
            (Permissions::Deny, _) => NOBODY_APPROVES,
        };
        events.warn(PERMISSION_DENIED, &not_allowed(&request));
        self.latest_refusal = Some(Refusal {
            request,
            reason: reason.to_owned(),
            was_asked: false,
        });
        Some(Answer::Deny(reason.to_owned()))
    }

    /// Notes an answer, which is a person's if `was_asked`. False if the prompt no longer waits for one.
    pub fn settle(&mut self, id: &PromptId, answer: &Answer, was_asked: bool) -> bool {
        let Some(request) = self.open.remove(id) else {
            return false;
        };
        if let Answer::Deny(reason) = answer {
            self.latest_refusal = Some(Refusal {
                request,
                reason: reason.clone(),
                was_asked,
            });
        }
        true
    }

    pub fn withdraw(&mut self, id: &PromptId) {
        if self.open.remove(id).is_some() {
            self.changes.push_back(PromptChange::Withdraw(id.clone()));
        }
    }

    pub fn withdraw_all(&mut self) -> Vec<PromptId> {
        let ids = Vec::from_iter(self.open.keys().cloned());
        ids.iter().for_each(|id| self.withdraw(id));
        ids
    }

    pub fn poll(&mut self) -> Option<PromptChange> {
        self.changes.pop_front()
    }

    /// A refusal has ended the turn. Returns that turn's failure, and what to tell the agent if it
    /// gets another. A person may refuse any number of times.
    pub fn after_refused_turn(&mut self) -> (Conclusion, Option<String>) {
        let refusal = self.latest_refusal.take().unwrap_or_else(|| Refusal {
            request: "to use a tool".to_owned(),
            reason: NOBODY_APPROVES.to_owned(),
            was_asked: false,
        });
        self.retries += u32::from(!refusal.was_asked);
        let failure = Conclusion::failure("permission_denied", &not_allowed(&refusal.request));
        let explanation = (refusal.was_asked || self.retries <= MOST_RETRIES).then(|| {
            let Refusal {
                request, reason, ..
            } = refusal;
            format!("You were not allowed {request}\n\nThe reason: {reason}")
        });
        (failure, explanation)
    }
}

fn describe(prompt: &Prompt) -> String {
    match prompt {
        Prompt::Permission { name, args } => {
            format!("to use {}: {}", clip(name, 200), clip(args.as_str(), 500))
        }
        Prompt::Question { args } => format!("to ask a question: {}", clip(args.as_str(), 500)),
    }
}

fn not_allowed(request: &str) -> String {
    format!("the agent was not allowed {request}")
}
