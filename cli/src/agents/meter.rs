//! What the run has spent so far, and the `supervisor.usage` events that report it.

use runwarden::protocol::{
    Json, USAGE_EVENT,
    scan::{self, Node},
};
use serde::Serialize;

use crate::events::{Events, PIECE_BYTES};

/// A list of counts is two levels deep. This leaves room for whatever else an AG-UI agent adds.
const MOST_NESTING: usize = 16;

/// A driver sets the totals whenever it learns more, and says when they are worth a report: at the
/// end of a request to the model, since only then is it known whether that gave the final answer.
#[derive(Default)]
pub struct Meter {
    latest: Totals,
    reported: Totals,
    is_due: bool,
}

/// Whether the agent has more to do.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    Working,
    /// It has given its final answer. A hook or a message may still make it go on.
    Answered,
}

impl Progress {
    pub fn of(has_answered: bool) -> Self {
        if has_answered {
            Self::Answered
        } else {
            Self::Working
        }
    }
}

#[derive(Default, PartialEq)]
struct Totals {
    usage: Option<Json>,
    cost_usd: Option<f64>,
    is_done: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    usage: &'a Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    done: bool,
}

impl Meter {
    /// This run's tokens, as AG-UI's `usage`.
    pub fn usage(&self) -> Option<Json> {
        self.latest.usage.clone()
    }

    pub fn set_usage(&mut self, usage: Option<Json>) {
        self.latest.usage = usage;
    }

    /// Agents say that a model whose price they do not know costs nothing. Passing that on would
    /// make a budget in dollars look as if it were being checked.
    pub fn set_cost(&mut self, usd: f64) {
        // Sums of binary fractions would show as 0.0024000000000000002.
        let rounded = (usd * 1e10).round() / 1e10;
        if rounded.is_finite() && rounded > 0.0 {
            self.latest.cost_usd = Some(rounded);
        }
    }

    pub fn add_cost(&mut self, usd: f64) {
        self.set_cost(self.latest.cost_usd.unwrap_or(0.0) + usd);
    }

    /// A report is due. If an earlier one said `done`, `Working` takes that back, so that an agent
    /// cannot outrun its budget by giving one final answer after another.
    pub fn mark(&mut self, progress: Progress) {
        self.latest.is_done = progress == Progress::Answered;
        self.mark_due();
    }

    /// A report is due, for a reason that says nothing about the main agent's progress.
    pub fn mark_due(&mut self) {
        self.is_due = true;
    }

    /// Writes the report that is due, unless it has no news.
    pub fn report(&mut self, events: &mut Events) {
        if !std::mem::take(&mut self.is_due) {
            return;
        }
        let fits = |usage: &Json| {
            usage.as_str().len() <= PIECE_BYTES && scan::depth(usage.as_str()) <= MOST_NESTING
        };
        let totals = Totals {
            usage: self
                .usage()
                .filter(fits)
                .or_else(|| self.reported.usage.clone()),
            ..self.latest
        };
        if totals != self.reported && (totals.usage.is_some() || totals.cost_usd.is_some()) {
            let no_tokens = Json::of(&[(); 0]);
            let report = Report {
                usage: totals.usage.as_ref().unwrap_or(&no_tokens),
                cost_usd: totals.cost_usd,
                done: totals.is_done,
            };
            events.custom(USAGE_EVENT, report);
            self.reported = totals;
        }
    }
}

/// An amount of money that an agent has stated, or else 0.
pub fn dollars(amount: Node<'_>) -> f64 {
    let amount = amount.raw().parse().ok();
    amount
        .filter(|usd: &f64| usd.is_finite() && *usd > 0.0)
        .unwrap_or(0.0)
}
