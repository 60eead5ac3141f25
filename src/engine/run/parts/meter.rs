//! What a run has used, and how that stands against its budget.

use crate::{
    engine::{
        config::{Prices, TokenCounts},
        json,
        store::format::{StoredMeter, StoredState},
    },
    protocol::{Budget, Json, RunError, limits},
};

/// The share of a budget at which the run is warned.
const NEARLY: f64 = 0.8;
/// Each tool call follows a model request, so by now an agent that reports usage as it goes has done so.
const CALLS_WITHOUT_USAGE: u8 = 5;

#[derive(Clone)]
pub(crate) struct Meter(StoredMeter);

impl Meter {
    pub fn restore(state: &StoredState) -> Self {
        Self(state.meter.clone())
    }

    pub fn save(&self, state: &mut StoredState) {
        state.meter = self.0.clone();
    }

    pub fn usage(&self) -> Option<&Json> {
        self.0.usage.as_ref()
    }

    pub fn tokens(&self) -> u64 {
        self.0.tokens
    }

    pub fn cost_usd(&self) -> Option<f64> {
        self.0.cost_usd
    }

    /// Takes the run's totals, as JSON text. What a report leaves out stays as it was. The cost is
    /// worked out now, so that a later change of prices does not rewrite it.
    pub fn hear(
        &mut self,
        usage: Option<&str>,
        cost_usd: Option<&str>,
        is_done: bool,
        prices: &Prices,
    ) {
        let mut priced = None;
        if let Some(usage) = json::given(usage.filter(|usage| usage.len() <= limits::RESULT_BYTES))
        {
            let counts: Vec<_> = match json::items(usage.as_str()) {
                Ok(entries) => entries.map(TokenCounts::read).collect(),
                Err(_) => vec![TokenCounts::read(usage.as_str())],
            };
            priced = prices.cost(&counts);
            self.0.tokens = counts.iter().map(|counts| counts.total).sum::<f64>() as u64;
            self.0.usage = Some(usage);
        }
        let cost_usd = priced.or(json::amount(cost_usd));
        self.0.uncosted = cost_usd.is_none();
        self.0.cost_usd = cost_usd.or(self.0.cost_usd);
        self.0.done = is_done;
    }

    /// Whether the agent has given its final answer, so that stopping it would save nothing.
    pub fn is_done(&self) -> bool {
        self.0.done
    }

    pub fn note_more_work(&mut self) {
        self.0.done = false;
    }

    /// Set once the budget is spent.
    pub fn overrun(&self, budget: Budget) -> Option<RunError> {
        let spent = self.reached(budget, 1.0)?;
        Some(RunError::new("over_budget", format!("the run has {spent}")))
    }

    /// The next warning that is due. Each is given once, and again only after its cause has gone.
    pub fn poll_warning(&mut self, budget: Budget, finished_calls: u8) -> Option<RunError> {
        let nearly = self.reached(budget, NEARLY);
        let was_warned = std::mem::replace(&mut self.0.warned, nearly.is_some());
        if let Some(spent) = nearly.filter(|_| !was_warned) {
            return Some(RunError::new("budget", format!("the run has {spent}")));
        }
        let why = if self.0.warned_unchecked {
            return None;
        } else if self.0.usage.is_none()
            && self.0.cost_usd.is_none()
            && finished_calls >= CALLS_WITHOUT_USAGE
        {
            "the budget cannot be checked until the agent reports its usage"
        } else if budget.usd.is_some() && self.0.tokens > 0 && self.0.uncosted {
            "the budget in dollars cannot be checked yet: the agent has reported no cost, and PRICES \
             does not list every model that it uses"
        } else {
            return None;
        };
        self.0.warned_unchecked = true;
        Some(RunError::new("budget_unchecked", why))
    }

    /// Says what has been spent, if that is at least `share` of either limit.
    fn reached(&self, budget: Budget, share: f64) -> Option<String> {
        // Rounding makes $0.08 four fifths of $0.10, which in binary it just fails to be.
        let has_reached = |spent: f64, limit: f64| (spent / limit * 1e9).round() / 1e9 >= share;
        let used = self.0.tokens;
        let tokens = budget
            .tokens
            .filter(|limit| has_reached(used as f64, *limit as f64));
        let tokens = tokens.map(|limit| format!("used {used} tokens of its budget of {limit}"));
        tokens.or_else(|| {
            let (cost, limit) = self.0.cost_usd.zip(budget.usd)?;
            has_reached(cost, limit)
                .then(|| format!("cost {} of its budget of {}", dollars(cost), dollars(limit)))
        })
    }
}

fn dollars(amount: f64) -> String {
    let digits = if amount < 0.1 { 4 } else { 2 };
    format!("${amount:.digits$}")
}
