//! A run's record together with its verdict.

use std::time::{SystemTime, UNIX_EPOCH};

use reqwest::Method;
use runwarden::protocol::{
    Call, Record, RunVerdict, Timestamp,
    explain::{Evidence, USUAL_BEAT},
};

use super::{
    Target,
    output::{Reply, json_line, print},
    settings::is_unknown,
};
use crate::{
    client::{self, ApiError, Client},
    terminal::one_line,
};

pub struct Explained {
    pub record: Reply<Record>,
    pub verdict: RunVerdict,
}

impl Explained {
    pub async fn read(target: &Target, client: &Client) -> Result<Self, ApiError> {
        let request = target.request(client, Method::GET, &[]);
        let record: Reply<Record> = match client::fetch(request.query(&[("verdict", true)])).await {
            Err(error) if is_unknown(&error, "verdict") => target.record(client).await?,
            reply => reply?,
        };
        let verdict = match record.value.verdict.clone() {
            Some(verdict) => verdict,
            // A coordinator of the first release gives none.
            None => {
                let unanswered = target.unanswered_calls(client).await?;
                let call = unanswered.first().map(<&Call>::into);
                Evidence::of(&record.value, call, USUAL_BEAT, local_time()).verdict()
            }
        };
        Ok(Self { record, verdict })
    }
}

impl Target {
    /// Prints a record that a command has changed: as JSON, or else as `what_changed` and the verdict.
    pub async fn report(
        &self,
        client: &Client,
        changed: &Reply<Record>,
        what_changed: &str,
    ) -> anyhow::Result<()> {
        if self.json {
            return print(&json_line(changed.json.as_str()));
        }
        // The change has been made, so the command must not seem to have failed, and be repeated.
        let verdict = match Explained::read(self, client).await {
            Ok(explained) => explained.verdict.text,
            Err(error) => format!("That is done, but the run cannot be read now: {error}"),
        };
        print(&(one_line(&format!("{what_changed}{verdict}")) + "\n"))
    }
}

pub fn local_time() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    Timestamp::default() + since_epoch.unwrap_or_default()
}
