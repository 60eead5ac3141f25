//! `runwarden extend`.

use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::Method;
use runwarden::protocol::{Limit, PatchRun, Record, Status, Timeout};

use crate::{
    arguments::api_word,
    client::{self, Client},
    people::{
        Target,
        explain::{Moment, now, timeout},
        output::{Reply, word},
    },
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// How much more time, such as 90s or 2h; "none" lifts the limit
    #[arg(default_value = "15m")]
    by: Limit,
    /// The limit to raise, such as stall, tool or run [default: the one that `show` counts down]
    #[arg(long, value_name = "NAME", value_parser = api_word::<Timeout>)]
    clock: Option<Timeout>,
}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        self.target
            .with_client(async |client| self.extend(client).await)
            .await
    }

    async fn extend(&self, client: &Client) -> anyhow::Result<u8> {
        let Self { target, by, clock } = self;
        let record = &target.record(client).await?.value;
        ensure!(
            record.status == Status::Running,
            "the run has ended ({}), so it cannot be extended",
            word(&record.status)
        );
        let before = Moment {
            record,
            unanswered: &target.unanswered_calls(client).await?,
            now: now(),
        };
        let timeout = clock
            .or_else(|| timeout(before.clock()?.0))
            .with_context(|| {
                let state = before.sentence();
                format!("no limit is counting down ({state}); name one with --clock")
            })?;
        let limit = raised(&before, timeout, *by);

        let mut patch = PatchRun::default();
        patch.timeouts = Some(Some([(timeout, Some(limit))].into()));
        let request = target.request(client, Method::PATCH, &[]).json(&patch);
        let reply: Reply<Record> = client::fetch(request).await?;
        reply.print(target.json, |record| {
            let after = Moment { record, ..before };
            format!("{} is now {limit}. {}", timeout.name(), after.sentence())
        })?;
        Ok(0)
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
