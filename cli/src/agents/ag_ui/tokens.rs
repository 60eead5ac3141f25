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
    latest: Option<Json>,
    /// Whether the agent writes `supervisor.usage` events. Its figures are then all totals.
    reports_totals: bool,
}

impl Tokens {
    /// Takes the value of the agent's own `supervisor.usage` event. `None` if it has another shape.
    pub fn note_report(&mut self, value: Node<'_>, meter: &mut Meter) -> Option<()> {
        let [usage, cost, done] = value.pick(["usage", "costUsd", "done"]);
        usage.is_array().then_some(())?;
        self.reports_totals = true;
        self.earlier = Tally::default();
        self.note(usage, meter);
        meter.set_cost(dollars(cost));
        meter.mark(Progress::of(done.raw() == "true"));
        Some(())
    }

    /// Takes the `usage` of a terminal event or a report.
    pub fn note(&mut self, usage: Node<'_>, meter: &mut Meter) {
        let latest = self.latest.insert(Json::of(&usage));
        if self.earlier.models().next().is_none() {
            meter.set_usage(Some(latest.clone()));
        } else {
            let mut all = self.earlier.clone();
            add(latest, &mut all);
            meter.set_usage(all.to_json());
        }
        meter.mark_due();
    }

    pub fn start_run(&mut self) {
        if let Some(usage) = self.latest.take_if(|_| !self.reports_totals) {
            add(&usage, &mut self.earlier);
        }
    }
}

fn add(usage: &Json, tally: &mut Tally) {
    for counts in Node::parse(usage.as_str()).unwrap_or_default().items() {
        tally.add(&serde_json::from_str(counts.raw()).unwrap_or_default());
    }
}
