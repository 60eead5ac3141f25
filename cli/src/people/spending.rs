//! What a run has spent, against its budget.

use runwarden::protocol::{Budget, Record, scan::Node};

/// For example, "412,300 tokens of 500,000 (82%)". `None` if there is neither usage nor a budget.
pub fn tokens(record: &Record) -> Option<String> {
    let limit = record.budget.and_then(|budget| budget.tokens);
    let entries = usage_entries(record);
    let used = entries.iter().copied().map(total);
    match (used.reduce(u64::saturating_add), limit) {
        (Some(used), Some(limit)) => Some(format!(
            "{} tokens of {} ({})",
            grouped(used),
            grouped(limit),
            percent(used as f64, limit as f64)
        )),
        (Some(used), None) => Some(format!("{} tokens", grouped(used))),
        (None, limit) => Some(format!("none reported, of {} tokens", grouped(limit?))),
    }
}

/// For example, "$1.25 of $5.00 (25%)". `None` if there is neither a cost nor a budget.
pub fn cost(record: &Record) -> Option<String> {
    match (record.cost_usd, record.budget.and_then(|budget| budget.usd)) {
        (Some(cost), Some(limit)) => Some(format!(
            "{} of {} ({})",
            dollars(cost),
            dollars(limit),
            percent(cost, limit)
        )),
        (Some(cost), None) => Some(dollars(cost)),
        (None, limit) => Some(format!("not known, of {}", dollars(limit?))),
    }
}

/// A line for each model, such as "opus: 400,000 in, 12,300 out".
pub fn by_model(record: &Record) -> Vec<String> {
    let line = |entry: Node<'_>| {
        let [model, input, output] = entry.pick(["model", "inputTokens", "outputTokens"]);
        let [input, output] = [input, output].map(|count| grouped(count.count()));
        Some(format!("{}: {input} in, {output} out", model.string()?))
    };
    usage_entries(record).into_iter().filter_map(line).collect()
}

/// For example, "500,000 tokens and $5.00".
pub fn budget(budget: Option<Budget>) -> String {
    let budget = budget.unwrap_or_default();
    let tokens = budget.tokens.map(|tokens| grouped(tokens) + " tokens");
    let limits = [tokens, budget.usd.map(dollars)].into_iter().flatten();
    limits
        .reduce(|tokens, usd| tokens + " and " + &usd)
        .unwrap_or_else(|| "none".to_owned())
}

/// AG-UI's usage is a list, with an entry for each model.
fn usage_entries(record: &Record) -> Vec<Node<'_>> {
    let usage = record.usage.as_ref();
    let usage = usage.and_then(|usage| Node::parse(usage.as_str()));
    usage.unwrap_or_default().items()
}

fn total(entry: Node<'_>) -> u64 {
    match entry.pick(["totalTokens", "inputTokens", "outputTokens"]) {
        [total, input, output] if total.is_null() => input.count().saturating_add(output.count()),
        [total, ..] => total.count(),
    }
}

pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// A cost of less than a cent must not look like none.
fn dollars(amount: f64) -> String {
    let decimals = if amount > 0.0 && amount < 0.01 { 4 } else { 2 };
    format!("${amount:.decimals$}")
}

/// It rounds down, so that 100% means that the budget is spent.
fn percent(used: f64, limit: f64) -> String {
    format!("{}%", (100.0 * used / limit).floor())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// An active run, with `changes` in place of its keys.
    fn record(changes: Value) -> Record {
        let mut record = json!({
            "runId": "r", "threadId": "t", "status": "running", "phase": "active",
            "startedAt": 1, "updatedAt": 2, "lastSeq": 3, "metadata": {},
            "timeouts": {}, "onStall": "stop", "lateEvents": 0, "waitingCalls": 0,
            "agent": {"state": "alive"}, "bridge": {"state": "open"},
            "watchdog": {"clock": null, "deadline": null, "warned": false, "open": [], "clocks": []},
        });
        for (key, value) in changes.as_object().unwrap() {
            record[key] = value.clone();
        }
        serde_json::from_str(&record.to_string()).unwrap()
    }

    #[test]
    fn spending_is_shown_against_the_budget() {
        let usage = json!([
            {"model": "big", "inputTokens": 400_000, "outputTokens": 9_000, "totalTokens": 409_000},
            {"inputTokens": 3_000, "outputTokens": 5},
        ]);
        let limits = json!({"tokens": 1_000_000, "usd": 5});
        for (changes, expected) in [
            (json!({}), [None, None]),
            (
                json!({"usage": usage, "costUsd": 0.0042}),
                [Some("412,005 tokens"), Some("$0.0042")],
            ),
            (
                json!({"usage": usage, "costUsd": 4.99, "budget": limits}),
                [
                    Some("412,005 tokens of 1,000,000 (41%)"),
                    Some("$4.99 of $5.00 (99%)"),
                ],
            ),
            (
                json!({"budget": limits}),
                [
                    Some("none reported, of 1,000,000 tokens"),
                    Some("not known, of $5.00"),
                ],
            ),
        ] {
            let record = record(changes);
            assert_eq!(
                [tokens(&record).as_deref(), cost(&record).as_deref()],
                expected
            );
        }
        let record = record(json!({"usage": usage, "budget": limits}));
        assert_eq!(by_model(&record), ["big: 400,000 in, 9,000 out"]);
        assert_eq!(budget(record.budget), "1,000,000 tokens and $5.00");
    }
}
