//! Spools that outlive their supervisor: keeping one, and delivering it later.

use std::{sync::Arc, time::Duration};

use anyhow::bail;
use runwarden::protocol::{Exit, RunError};
use tokio::time::Instant;

use super::{Delivery, Endpoint, Journal, Link};
use crate::{
    client::{self, Client},
    spool::Spool,
    variables,
};

/// Sends the events and the exit, and then deletes the spool. It gives up after `patience` without
/// progress. Only a `patience` well above [`Doubt::HOLD`](client::Doubt::HOLD) can tell a deleted
/// run from an outage.
pub async fn deliver(spool: Spool, token: &str, patience: Duration) -> anyhow::Result<Delivery> {
    let endpoint = Endpoint {
        client: Client::new(client::parse_url(&spool.manifest.agent_url)?, Some(token))?,
        instance: spool.manifest.instance.clone(),
        can: Vec::new(),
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
    let folder = spool.folder().to_string_lossy().replace('\'', r"'\''");
    let command = format!("runwarden send '{folder}'");
    match spool.keep(token) {
        Ok(()) => Ok(format!(
            "the spool is kept; to send it later, run: {command}"
        )),
        Err(error) => bail!(
            "{error:#}; to send what is on disk, set {} and run: {command}",
            variables::AGENT_TOKEN
        ),
    }
}
