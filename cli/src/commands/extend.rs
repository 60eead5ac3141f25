//! `runwarden extend`.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{anyhow, bail, ensure};
use reqwest::Method;
use runwarden::protocol::{
    Extension, Json, Limit, Record, Status, Timeout,
    explain::{Evidence, USUAL_BEAT},
};

use crate::{
    arguments::api_word,
    client::{self, Client},
    people::{
        Explained, Target,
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
    /// Raise only this limit, such as stall, tool or run [default: all that would cut the time short]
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
        let Explained { record, verdict } = Explained::read(target, client).await?;
        let record = &record.value;
        ensure!(
            record.status == Status::Running,
            "the run has ended ({}), so it cannot be extended{}",
            word(&record.status),
            record
                .retried_as
                .as_ref()
                .map_or_else(String::new, |id| format!("; it was retried as {id}"))
        );
        let extension = self.extension();
        let evidence = Evidence::of(record, None, USUAL_BEAT, verdict.at);
        let is_counting_down = verdict.next.is_some()
            || evidence.reach_of(DEFAULT_EXTENSION).is_some()
            || (record.waiting_calls > 0 && record.verdict.is_some());
        match extension {
            Some(Extension { limit: None, .. }) if !is_counting_down => {
                bail!(
                    "no limit is counting down ({}); name one with --clock",
                    verdict.text
                )
            }
            // A coordinator of the first release gives no verdict, and has to be told each limit.
            Some(extension) if record.verdict.is_none() => {
                let raised = evidence.raised_limits(extension);
                patch.timeouts = Some(Some(raised.map_err(anyhow::Error::msg)?));
            }
            _ => patch.extend = extension,
        }

        let request = target.request(client, Method::PATCH, &[]).json(&patch);
        let reply: Reply<Record> = client::fetch(request).await.map_err(|error| {
            settings::too_old(&error).map_or_else(|| error.into(), |why| anyhow!(why))
        })?;
        let mut changes = self.changed_settings(&reply.value);
        changes.splice(..0, changed_limits(record, &reply.value));
        if let (Some(Extension { by, .. }), []) = (extension, &changes[..]) {
            changes.push(format!("Extended by {by}"));
        }
        target
            .report(client, &reply, &format!("{}. ", changes.join("; ")))
            .await?;
        Ok(0)
    }

    /// `None` if only settings are to change.
    fn extension(&self) -> Option<Extension> {
        let mut extension = Extension::new(self.by.unwrap_or(DEFAULT_EXTENSION));
        extension.limit = self.clock;
        let is_asked_for = self.by.is_some() || self.clock.is_some();
        (is_asked_for || self.settings == Settings::default()).then_some(extension)
    }

    /// For example, "budget is now $10.00".
    fn changed_settings(&self, after: &Record) -> Vec<String> {
        let given = &self.settings;
        let changes = [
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
        changes.collect()
    }
}

/// For example, "tool is now 75m".
fn changed_limits(before: &Record, after: &Record) -> Vec<String> {
    let limits = |record: &Record| -> BTreeMap<String, Limit> {
        Json::of(&record.timeouts).parse().unwrap_or_default()
    };
    let before = limits(before);
    let changed =
        (limits(after).into_iter()).filter(|(name, limit)| before.get(name) != Some(limit));
    changed
        .map(|(name, limit)| format!("{name} is now {limit}"))
        .collect()
}
