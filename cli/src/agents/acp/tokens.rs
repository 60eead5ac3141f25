//! The tokens that the run has used, and their cost. The protocol does not fix what a prompt's
//! `usage` covers.

use runwarden::protocol::scan::Node;

use super::{kind::Kind, opencode};
use crate::{
    agents::{
        driver::Outputs,
        meter::{Meter, dollars},
    },
    events::{Tally, Usage},
};

#[derive(Default)]
pub struct Tokens {
    tally: Tally,
    /// OpenCode's `usage` covers only its last request to the model. Its plugin reports them all.
    counts_steps: bool,
    /// The session's cost, as the agent last stated it.
    session_cost: Option<f64>,
}

impl Tokens {
    /// OpenCode's plugin has loaded.
    pub fn expect_steps(&mut self) {
        self.counts_steps = true;
    }

    pub fn count_step(&mut self, spent: Node<'_>, meter: &mut Meter) {
        self.expect_steps();
        opencode::count_step(spent, &mut self.tally, meter);
    }

    /// Counts the `usage` of the response to a prompt.
    pub fn count_turn(&mut self, response: Node<'_>, kind: Kind, outputs: &mut Outputs) {
        let [usage, meta] = response.pick(["usage", "_meta"]);
        let mut places = [usage, meta.get("usage")].into_iter();
        let Some(counts) = places.find(|counts| !counts.is_null() && !self.counts_steps) else {
            return;
        };
        let mut usage = read(counts, kind);
        if kind == Kind::Copilot {
            // Its counts cover the whole session.
            usage = outputs.conversation.share_of(usage);
            self.tally = Tally::default();
        }
        // Gemini lists the turn's models, but without the cached tokens and thoughts of each.
        if let [only] = meta.get("quota").get("model_usage").items()[..] {
            usage = usage.with_model(only.get("model").string().as_deref());
        }
        self.tally.add(&usage);
        outputs.meter.set_usage(self.tally.to_json());
    }

    /// Takes a `usage_update`. Its `cost` is the whole session's, and its `used` is only the size of
    /// the context. One that comes before the first prompt is about earlier runs.
    pub fn count_cost(&mut self, update: Node<'_>, has_prompted: bool, outputs: &mut Outputs) {
        let [amount, currency] = update.get("cost").pick(["amount", "currency"]);
        if self.counts_steps || !currency.text().eq_ignore_ascii_case("USD") {
            return;
        }
        let total = dollars(amount);
        let before_run = outputs.conversation.note_cost(total);
        let earlier = self.session_cost.replace(total).unwrap_or(before_run);
        if has_prompted {
            // A total that has fallen has started again from zero, as it may in a new process.
            outputs.meter.add_cost(if total < earlier {
                total
            } else {
                total - earlier
            });
            outputs.meter.mark_due();
        }
    }
}

fn read(counts: Node<'_>, kind: Kind) -> Usage {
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
    let mut usage = Usage::default();
    usage.add_input(input, read, written);
    usage.add_output(output, thought);
    usage
}
