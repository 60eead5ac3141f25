//! What OpenCode says beyond the protocol. Most of it comes from `agents/opencode/plugin.ts`.

use std::borrow::Cow;

use runwarden::protocol::scan::Node;

use crate::{
    agents::meter::{Meter, dollars},
    events::{Tally, Usage},
};

/// How the error of a tool call starts if a rule refused it without asking.
pub const REFUSED_BY_RULE: &str = "The user has specified a rule which prevents";

/// A notification from the plugin.
pub enum Report<'a> {
    /// The models that OpenCode's settings name: `{model, agents: {NAME: MODEL}}`.
    Models(Node<'a>),
    /// A prompt is in the conversation, as the message with this id.
    Stored(Cow<'a, str>),
    /// A request to the model has begun, with all messages up to the one with this id.
    Read(Cow<'a, str>),
    /// A request to the model has ended. A subagent's has no `reason`.
    Step {
        /// `{tokens, cost, model}`.
        spent: Node<'a>,
        reason: Option<Cow<'a, str>>,
    },
    Retry(Cow<'a, str>),
    /// The conversation has outgrown the model's context. OpenCode summarises it and goes on.
    Overflow(Cow<'a, str>),
}

impl<'a> Report<'a> {
    pub fn read(method: &str, params: Node<'a>) -> Option<Self> {
        let [id, message, reason] = params.pick(["id", "message", "reason"]);
        Some(match method.strip_prefix("_runwarden/")? {
            "models" => Self::Models(params),
            "stored" => Self::Stored(id.string()?),
            "read" => Self::Read(id.string()?),
            "step" => Self::Step {
                spent: params,
                reason: reason.string(),
            },
            "retry" => Self::Retry(message.text()),
            "overflow" => Self::Overflow(message.text()),
            _ => return None,
        })
    }
}

/// Adds the tokens and the cost of one request to the model. Only the plugin names the model.
pub fn count_step(step: Node<'_>, tally: &mut Tally, meter: &mut Meter) {
    let [tokens, cost, model] = step.pick(["tokens", "cost", "model"]);
    let [input, output, reasoning] = tokens
        .pick(["input", "output", "reasoning"])
        .map(Node::count);
    let [read, written] = tokens.get("cache").pick(["read", "write"]).map(Node::count);
    let mut usage = Usage::default().with_model(model.string().as_deref());
    usage.add_input(input, read, written);
    usage.add_output(output.saturating_add(reasoning), reasoning);
    tally.add(&usage);
    meter.set_usage(tally.to_json());
    meter.add_cost(dollars(cost));
    meter.mark_due();
}
