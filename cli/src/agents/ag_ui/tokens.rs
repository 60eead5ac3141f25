//! What an AG-UI agent says that it has spent. Its `usage` passes as it was written.

use runwarden::protocol::{Json, scan::Node};

use crate::{
    agents::meter::{Meter, Progress, dollars},
    events::Tally,
};

/// One process may write several runs, and each terminal event then has only its own run's share.
#[derive(Default)]
pub struct Tokens {
    earlier: Tally,
    earlier_cost: f64,
    latest: Option<Json>,
    latest_cost: f64,
    /// Whether the agent writes `supervisor.usage` events. Its figures are then all totals.
    reports_totals: bool,
}

impl Tokens {
    /// Takes the value of the agent's own `supervisor.usage` event. `None` if it has another shape.
    pub fn note_report(&mut self, value: Node<'_>, meter: &mut Meter) -> Option<()> {
        let [usage, done] = value.pick(["usage", "done"]);
        usage.is_array().then_some(())?;
        *self = Self {
            reports_totals: true,
            ..Self::default()
        };
        self.note(value, meter);
        meter.mark(Progress::of(done.raw() == "true"));
        Some(())
    }

    /// Takes the `usage` and the `costUsd` of a terminal event or a report.
    pub fn note(&mut self, holder: Node<'_>, meter: &mut Meter) {
        let [usage, cost] = holder.pick(["usage", "costUsd"]);
        if !cost.is_null() {
            self.latest_cost = dollars(cost);
            meter.set_cost(self.earlier_cost + self.latest_cost);
        }
        if !usage.is_null() {
            let latest = self.latest.insert(Json::of(&usage));
            let mut all = self.earlier.clone();
            let has_earlier = all.models().next().is_some();
            add(latest, &mut all);
            meter.set_usage(if has_earlier {
                all.to_json()
            } else {
                self.latest.clone()
            });
        }
        meter.mark_due();
    }

    pub fn start_run(&mut self) {
        if self.reports_totals {
            return;
        }
        self.earlier_cost += std::mem::take(&mut self.latest_cost);
        if let Some(usage) = self.latest.take() {
            add(&usage, &mut self.earlier);
        }
    }
}

fn add(usage: &Json, tally: &mut Tally) {
    for counts in Node::parse(usage.as_str()).unwrap_or_default().items() {
        tally.add(&serde_json::from_str(counts.raw()).unwrap_or_default());
    }
}
