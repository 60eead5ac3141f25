//! `runwarden extend`.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use reqwest::Method;
use runwarden::protocol::{Clock, Limit, Record, Status, Timeout};

use crate::{
    arguments::api_word,
    client::{self, Client},
    people::{
        Target,
        explain::{Moment, now, timeout},
        output::{Reply, word},
        settings::{self, Settings},
        spending,
    },
};

const DEFAULT_EXTENSION: Limit = Limit::After(Duration::from_secs(15 * 60));

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// How much more time, such as 90s or 2h; "none" lifts the limit [default: 15m, unless a setting is changed]
    by: Option<Limit>,
    /// The limit to raise, such as stall, tool or run [default: the one that `show` counts down]
    #[arg(long, value_name = "NAME", value_parser = api_word::<Timeout>)]
    clock: Option<Timeout>,
    #[command(flatten)]
    settings: Settings,
}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        self.target
            .with_client(async |client| self.extend(client).await)
            .await
    }

    async fn extend(&self, client: &Client) -> anyhow::Result<u8> {
        let target = &self.target;
        let mut patch = self.settings.patch()?;
        let record = &target.record(client).await?.value;
        ensure!(
            record.status == Status::Running,
            "the run has ended ({}), so it cannot be extended{}",
            word(&record.status),
            record
                .retried_as
                .as_ref()
                .map_or_else(String::new, |id| format!("; it was retried as {id}"))
        );
        let before = Moment {
            record,
            unanswered: &target.unanswered_calls(client).await?,
            now: now(),
        };
        let extension = self.extension(&before)?;
        patch.timeouts = extension.map(|(timeout, limit)| Some([(timeout, Some(limit))].into()));

        let request = target.request(client, Method::PATCH, &[]).json(&patch);
        let reply: Reply<Record> = client::fetch(request).await.map_err(|error| {
            settings::too_old(&error).map_or_else(|| error.into(), |why| anyhow!(why))
        })?;
        reply.print(target.json, |record| {
            let after = Moment { record, ..before };
            format!("{}. {}", self.changes(extension, record), after.sentence())
        })?;
        Ok(0)
    }

    /// The limit to raise and its new value, unless only settings are to change.
    fn extension(&self, before: &Moment) -> anyhow::Result<Option<(Timeout, Limit)>> {
        if self.by.is_none() && self.clock.is_none() && self.settings != Settings::default() {
            return Ok(None);
        }
        let counting = before.clock().map(|(clock, _)| clock);
        let raising = self.clock.or_else(|| timeout(counting?)).with_context(|| {
            let state = before.sentence();
            let mut rules = before.record.watchdog.rules.iter();
            if counting == Some(Clock::Custom) && rules.any(|rule| rule.code == "loop") {
                format!("more time does not end a loop ({state}); --on-loop warn lets it go on")
            } else {
                format!("no limit is counting down ({state}); name one with --clock")
            }
        })?;
        let by = self.by.unwrap_or(DEFAULT_EXTENSION);
        Ok(Some((raising, raised(before, raising, by))))
    }

    /// For example, "tool is now 75m; budget is now $10.00".
    fn changes(&self, extension: Option<(Timeout, Limit)>, after: &Record) -> String {
        let given = &self.settings;
        let changes = [
            extension.map(|(timeout, limit)| (timeout.name(), limit.to_string())),
            given.nudges.map(|_| ("nudges", after.nudges.to_string())),
            given.on_loop.map(|_| ("onLoop", word(&after.on_loop))),
            given
                .budget
                .first()
                .map(|_| ("budget", spending::budget(after.budget))),
            given
                .retries
                .map(|_| ("retries", after.retries.to_string())),
        ];
        let changes = changes.into_iter().flatten();
        let changes = changes.map(|(name, value)| format!("{name} is now {value}"));
        changes.collect::<Vec<_>>().join("; ")
    }
}

/// The new limit. Raising a limit does not restart its clock, so one that has already run out must
/// also cover the time since then.
fn raised(moment: &Moment, raising: Timeout, by: Limit) -> Limit {
    let (Limit::After(limit), Limit::After(by)) = (moment.limit(raising), by) else {
        return Limit::Never;
    };
    let clocks = &moment.record.watchdog.clocks;
    let running = clocks
        .iter()
        .find(|running| timeout(running.clock) == Some(raising));
    let taken = running.map(|running| running.deadline.max(moment.now).since(running.since));
    let taken = Duration::from_secs(taken.unwrap_or_default().as_millis().div_ceil(1000) as u64);
    Limit::After(limit.max(taken) + by)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::people::explain::tests::{NOW, record, running};

    #[test]
    fn the_run_gains_the_whole_extension() {
        let overdue = |clock, since, timeouts| {
            let mut changes = running(&[(clock, since, -60)]);
            changes["timeouts"] = timeouts;
            changes
        };
        for (changes, timeout, by, expected) in [
            (json!({}), Timeout::Tool, "15m", "75m"),
            (json!({}), Timeout::Tool, "none", "none"),
            (json!({}), Timeout::Run, "15m", "none"),
            (
                json!({"timeouts": {"stall": "2h"}}),
                Timeout::Tool,
                "1h",
                "3h",
            ),
            (
                overdue("tool", -720, json!({"tool": "11m"})),
                Timeout::Tool,
                "5m",
                "17m",
            ),
            (
                overdue("run", -1260, json!({"run": "20m"})),
                Timeout::Run,
                "5m",
                "26m",
            ),
        ] {
            let moment = Moment {
                record: &record(changes),
                unanswered: &[],
                now: NOW,
            };
            let limit = raised(&moment, timeout, by.parse().unwrap());
            assert_eq!(limit.to_string(), expected);
        }
    }
}
