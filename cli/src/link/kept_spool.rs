//! Spools that outlive their supervisor: keeping one, and delivering it later.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail};
use runwarden::protocol::{Exit, RunError};
use tokio::time::Instant;

use super::{Delivery, Endpoint, Journal, Link};
use crate::{
    client::{self, Client},
    collect::{self, Outbox},
    spool::Spool,
    terminal::say,
    transfer::{Failure, Remote, off_loop},
    variables,
};

/// Once the uploads have used up the patience, the events and the exit get only this long.
const LAST_CHANCE: Duration = Duration::from_secs(2);

/// What a supervisor left in a spool's folder: events and an exit, artifacts, or both.
pub struct Kept {
    folder: PathBuf,
    spool: Option<Spool>,
    outbox: Option<Outbox>,
}

impl Kept {
    pub fn open(folder: PathBuf) -> anyhow::Result<Self> {
        let spool = match Spool::open(folder.clone()) {
            Err(error) if !is_missing(&error) => return Err(error),
            spool => spool,
        };
        let outbox = Outbox::open(&folder)?;
        let spool = match outbox {
            Some(_) => spool.ok(),
            None => Some(spool?),
        };
        Ok(Self {
            folder,
            spool,
            outbox,
        })
    }

    /// The agent's token. A supervisor that was killed has stored none.
    pub fn token(&self) -> Option<String> {
        let of_spool = || self.spool.as_ref()?.manifest.agent_token.clone();
        of_spool().or_else(|| Some(self.outbox.as_ref()?.access()?.agent_token))
    }

    /// Sends the events, the artifacts and the exit, and deletes whatever has arrived. It gives up
    /// after `patience` without progress. Only a `patience` well above
    /// [`Doubt::HOLD`](client::Doubt::HOLD) can tell a deleted run from an outage.
    pub async fn deliver(self, token: &str, patience: Duration) -> anyhow::Result<Delivery> {
        let endpoint = self.endpoint(token)?;
        let instance = Some(endpoint.instance.clone());
        let remote = Remote::new(endpoint.client.clone(), instance, Some(patience));
        // The link starts first, so that the run hears heartbeats during a long upload. The exit
        // goes last, because it lets the thread's next run and the app's clean-up begin.
        let events = self.spool.map(|spool| Events::start(spool, endpoint));
        let mut delivery = match &self.outbox {
            Some(outbox) => upload(outbox, &remote).await,
            None => Delivery::Done,
        };
        if let Some(events) = events {
            let wait = match delivery {
                Delivery::Stuck(_) => LAST_CHANCE.min(patience),
                _ => patience,
            };
            match events.finish(Instant::now() + wait, patience).await {
                Delivery::Done => {}
                trouble => delivery = trouble,
            }
        }
        let folder = self.folder;
        off_loop(move || {
            collect::remove_scratch(&folder);
            let _ = fs::remove_dir(folder);
        })
        .await;
        Ok(delivery)
    }

    fn endpoint(&self, token: &str) -> anyhow::Result<Endpoint> {
        let (url, instance) = match &self.spool {
            Some(Spool { manifest, .. }) => (manifest.agent_url.clone(), manifest.instance.clone()),
            None => {
                let access = self.outbox.as_ref().and_then(Outbox::access);
                let access = access.context("the spool does not say which run it belongs to")?;
                (access.agent_url, access.instance)
            }
        };
        Ok(Endpoint {
            client: Client::new(client::parse_url(&url)?, Some(token))?,
            instance,
            can: Vec::new(),
        })
    }
}

/// Delivers a spool if its supervisor kept it for later and no one else is sending it.
pub async fn resend(folder: &Path, patience: Duration) -> anyhow::Result<Option<Delivery>> {
    // Opening a spool takes its lock, which a supervisor that is just starting must find free.
    let kept = match Spool::open_kept(folder.to_owned()) {
        Some((spool, _)) => Kept {
            folder: folder.to_owned(),
            spool: Some(spool),
            outbox: Outbox::open(folder)?,
        },
        None => Kept {
            folder: folder.to_owned(),
            spool: None,
            outbox: Outbox::open_kept(folder),
        },
    };
    match kept.token() {
        Some(token) => kept.deliver(&token, patience).await.map(Some),
        None => Ok(None),
    }
}

async fn upload(outbox: &Outbox, remote: &Remote) -> Delivery {
    let (sent, warnings) = outbox.send_kept(remote).await;
    for warning in warnings {
        say(format_args!(
            "warning: {}: {}",
            warning.code, warning.message
        ));
    }
    let unsent = format!("{} could not be uploaded", outbox.names());
    match sent {
        Ok(()) if outbox.is_empty() => Delivery::Done,
        Ok(()) => Delivery::Refused(unsent),
        // A missing binding counts as an outage here, since the app may yet add it.
        Err(Failure::Refused(error)) if !error.is_outage() => {
            Delivery::Refused(format!("{unsent}: {error}"))
        }
        Err(failure) => Delivery::Stuck(format!("{unsent}: {failure}")),
    }
}

/// A spool's events, on their way.
struct Events {
    journal: Arc<Journal>,
    link: Link,
    exit: Exit,
}

impl Events {
    fn start(mut spool: Spool, endpoint: Endpoint) -> Self {
        // The link would send an exit that it found in the spool, without waiting for the uploads.
        let exit = spool.manifest.exit.take().unwrap_or_else(|| {
            let mut exit = Exit::default();
            exit.error = Some(RunError::new(
                "supervisor_lost",
                "the supervisor was killed",
            ));
            exit
        });
        let journal = Arc::new(Journal::new(spool, None));
        let (inactivity, warning) = variables::INACTIVITY_TIMEOUT.read();
        if let Some(warning) = warning {
            say(format_args!("warning: {}: {warning}", variables::INVALID));
        }
        let link = Link::start(
            endpoint,
            Arc::clone(&journal),
            Some(Duration::ZERO),
            inactivity,
        );
        Self {
            journal,
            link,
            exit,
        }
    }

    async fn finish(self, deadline: Instant, patience: Duration) -> Delivery {
        self.journal.seal(self.exit);
        let delivery = self.link.delivered(deadline, patience).await;
        if matches!(delivery, Delivery::Done) {
            self.journal.spool().remove();
        }
        delivery
    }
}

fn is_missing(error: &anyhow::Error) -> bool {
    let cause = error.root_cause().downcast_ref::<io::Error>();
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::NotFound)
}

/// Keeps a spool for later, and says how to send it.
pub fn keep(journal: &Journal, token: &str) -> anyhow::Result<String> {
    let mut spool = journal.spool();
    let command = collect::send_command(spool.folder());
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
