//! `runwarden send`: delivers a spool that a supervisor left behind.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use runwarden::protocol::{Exit, RunError};
use tokio::time::Instant;

use crate::{
    client::{self, Client},
    link::{Delivery, Endpoint, Journal, Link},
    run,
    spool::Spool,
    terminal::say,
    variables,
};

#[derive(clap::Args)]
pub struct Args {
    /// The spool's folder, as `runwarden run` printed it
    #[arg(value_name = "SPOOL")]
    folder: PathBuf,
    /// Give up after this long without progress
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = run::duration)]
    timeout: Duration,
}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        let spool = Spool::open(self.folder)?;
        let token = spool
            .manifest
            .agent_token
            .clone()
            .or_else(|| variables::text(variables::AGENT_TOKEN));
        let token = token.with_context(|| {
            format!(
                "the spool's supervisor stored no token: set {}",
                variables::AGENT_TOKEN
            )
        })?;
        match deliver(spool, &token, self.timeout).await? {
            Delivery::Done => say("the spool was sent, and is deleted"),
            Delivery::Refused(why) | Delivery::Stuck(why) => bail!("{why}; the spool is kept"),
        }
        Ok(0)
    }
}

/// Sends the events and the exit, and then deletes the spool.
pub async fn deliver(spool: Spool, token: &str, patience: Duration) -> anyhow::Result<Delivery> {
    let endpoint = Endpoint {
        client: Client::new(client::parse_url(&spool.manifest.agent_url)?, Some(token))?,
        instance: spool.manifest.instance.clone(),
    };
    let exit = spool.manifest.exit.clone().unwrap_or_else(|| {
        let mut exit = Exit::default();
        exit.error = Some(RunError::new(
            "supervisor_lost",
            "the supervisor was killed",
        ));
        exit
    });
    let journal = Arc::new(Journal::new(spool, None));
    journal.seal(exit);
    let (inactivity, warning) = variables::INACTIVITY_TIMEOUT.read();
    warning.inspect(|warning| journal.warn(variables::INVALID, warning));

    let link = Link::start(endpoint, Arc::clone(&journal), Duration::ZERO, inactivity);
    let delivery = link.delivered(Instant::now() + patience, patience).await;
    if matches!(delivery, Delivery::Done) {
        journal.spool().remove();
    }
    Ok(delivery)
}

/// Keeps a spool for later, and says how to send it.
pub fn keep(journal: &Journal, token: &str) -> anyhow::Result<String> {
    let mut spool = journal.spool();
    spool.keep(token)?;
    let folder = spool.folder().to_string_lossy().replace('\'', r"'\''");
    Ok(format!(
        "the spool is kept; to send it later, run: runwarden send '{folder}'"
    ))
}
