//! What an agent asks before it acts, and how it is answered.

use runwarden::protocol::Json;
use serde::{Deserialize, Serialize};

/// What becomes of an agent's own permission prompts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Permissions {
    /// Refuse each one, with a warning
    #[default]
    Deny,
    /// Wait for a person's answer
    Ask,
    /// Approve each one
    Allow,
}

/// Names a prompt. No two prompts of a run have the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PromptId(pub String);

#[derive(Clone, Debug, PartialEq)]
pub enum Prompt {
    /// May it use the tool `name`?
    Permission { name: String, args: Json },
    /// A question to the user.
    Question { args: Json },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Allow,
    /// A refusal, with its reason.
    Deny(String),
    /// The answer to a question.
    Reply(Json),
    /// The turn is being interrupted.
    Cancel,
}

/// A change to the prompts that wait for a person.
#[derive(Clone, Debug, PartialEq)]
pub enum PromptChange {
    Ask(PromptId, Prompt),
    Withdraw(PromptId),
}
