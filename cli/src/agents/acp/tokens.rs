//! The tokens that the run has used. The protocol does not fix what a prompt's `usage` covers.

use runwarden::protocol::{Json, scan::Node};

use super::{kind::Kind, opencode};
use crate::{agents::driver::Outputs, events::Usage};

#[derive(Default)]
pub struct Tokens {
    usage: Option<Usage>,
    /// OpenCode's `usage` covers only its last request to the model. Its plugin reports them all.
    counts_steps: bool,
}

impl Tokens {
    pub fn usage(&self) -> Option<Json> {
        self.usage.as_ref().map(|usage| Json::of(&[usage]))
    }

    pub fn count_step(&mut self, tokens: Node<'_>) {
        self.counts_steps = true;
        opencode::count_step(tokens, self.usage.get_or_insert_default());
    }

    /// Counts the `usage` of the response to a prompt.
    pub fn count_turn(&mut self, response: Node<'_>, kind: Kind, outputs: &mut Outputs) {
        let [usage, meta] = response.pick(["usage", "_meta"]);
        let mut places = [usage, meta.get("usage")].into_iter();
        let Some(counts) = places.find(|counts| !counts.is_null() && !self.counts_steps) else {
            return;
        };
        if kind == Kind::Copilot {
            // Its counts cover the whole session.
            let mut total = Usage::default();
            add(counts, kind, &mut total);
            self.usage = Some(outputs.conversation.share_of(total));
        } else {
            add(counts, kind, self.usage.get_or_insert_default());
        }
    }
}

fn add(counts: Node<'_>, kind: Kind, usage: &mut Usage) {
    let [total, mut input, mut output, thought, read, written] = counts
        .pick([
            "totalTokens",
            "inputTokens",
            "outputTokens",
            "thoughtTokens",
            "cachedReadTokens",
            "cachedWriteTokens",
        ])
        .map(Node::count);
    // The total shows whether the other counts are parts of the input and the output, or lie beside
    // them. Gemini leaves its thoughts out of both the output and the total.
    let are_parts = total == input.saturating_add(output);
    if are_parts {
        input = input.saturating_sub(read).saturating_sub(written);
    }
    if !are_parts || kind == Kind::Gemini {
        output = output.saturating_add(thought);
    }
    usage.add_input(input, read, written);
    usage.add_output(output, thought);
}
