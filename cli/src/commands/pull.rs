//! `runwarden pull`.

mod folder;

use std::{path::PathBuf, time::Duration};

use anyhow::bail;
use folder::Folder;
use futures_util::{StreamExt, stream};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use reqwest::Method;
use runwarden::protocol::{Artifact, Artifacts, ErrorCode, Record, Status};
use tokio::time::sleep;

use crate::{
    arguments,
    client::{self, Backoff, Client},
    files,
    people::{
        Outages, Target,
        output::{Reply, json_line, print},
    },
    process::Interrupts,
    terminal::{one_line, say},
    transfer::{Expected, Failure, Remote, off_loop},
};

const FILES_AT_ONCE: usize = 4;
const BAR: &str = "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Where the files go. Files of the same name are replaced
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Take what has been uploaded so far, without waiting for the run
    #[arg(long)]
    no_wait: bool,
    /// Give up on a download after this long without progress
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = arguments::duration)]
    timeout: Duration,
}

enum Pulled {
    Downloaded,
    AlreadyThere,
}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        self.target
            .with_client(async |client| self.pull(client).await)
            .await
    }

    async fn pull(&self, client: &Client) -> anyhow::Result<u8> {
        let record = self.wait(client).await?;
        let id = record.run_id.as_str();
        if let Some(successor) = &record.retried_as {
            say(format_args!(
                "run {id} was retried; the later files are in `runwarden pull {successor}`"
            ));
        }
        let request = self.target.request(client, Method::GET, &["artifacts"]);
        let list: Reply<Artifacts> = match client::fetch(request).await {
            // The run is there, so it is the route that is missing.
            Err(error) if error.kind() == Some(ErrorCode::NotFound) => {
                bail!("this coordinator is too old to keep artifacts: {error}")
            }
            list => list?,
        };
        let artifacts = &list.value.artifacts;
        let mut code = 0;
        if artifacts.is_empty() {
            say(format_args!("run {id} has no artifacts"));
        } else {
            // Catching a signal gives the partial files time to be deleted.
            let mut interrupts = Interrupts::listen()?;
            code = tokio::select! {
                code = self.download_all(client, id, artifacts) => code?,
                signal = interrupts.next() => 128 + signal as u8,
            };
        }
        if self.target.json && code == 0 {
            print(&json_line(list.json.as_str()))?;
        }
        Ok(code)
    }

    /// Returns the record once the run has ended and has handed in its files.
    async fn wait(&self, client: &Client) -> anyhow::Result<Record> {
        // A wrong URL, key or id is an error now. Later trouble is an outage, to be waited out.
        let mut record = self.target.record(client).await?.value;
        let mut backoff = Backoff::default();
        let mut said = "";
        loop {
            let state = match record.status {
                _ if self.no_wait => return Ok(record),
                Status::Running => "has not ended",
                _ if record.collecting => "is collecting its files",
                _ => return Ok(record),
            };
            if std::mem::replace(&mut said, state) != state {
                let id = &record.run_id;
                say(format_args!(
                    "run {id} {state}; waiting (--no-wait would not)"
                ));
                backoff.reset();
            }
            sleep(backoff.pause()).await;
            let read = async || self.target.record(client).await;
            record = Outages::persist(read).await?.value;
        }
    }

    /// Returns the exit code.
    async fn download_all(
        &self,
        client: &Client,
        run_id: &str,
        artifacts: &[Artifact],
    ) -> anyhow::Result<u8> {
        let bytes = (artifacts.iter()).fold(0, |sum, file| file.size.saturating_add(sum));
        let pull = Pull {
            remote: Remote::new(client.clone(), None, Some(self.timeout)),
            run_id,
            folder: Folder::create(&self.folder)?,
            // The bar draws nothing unless stderr is a terminal.
            bar: ProgressBar::new(bytes).with_style(ProgressStyle::with_template(BAR)?),
        };
        let mut outcomes = stream::iter(artifacts)
            .map(async |artifact| (artifact, pull.file(artifact).await))
            .buffer_unordered(FILES_AT_ONCE);
        let mut already_there = 0;
        let mut failed = 0;
        while let Some((artifact, outcome)) = outcomes.next().await {
            match outcome {
                Ok(pulled) => {
                    already_there += usize::from(matches!(pulled, Pulled::AlreadyThere));
                    if !self.target.json {
                        let path = self.folder.join(&artifact.name);
                        let line = one_line(&path.to_string_lossy()) + "\n";
                        pull.bar.suspend(|| print(&line))?;
                    }
                }
                Err(Failure::Stuck(error)) => bail!("{error}; pull again for the rest"),
                Err(failure) => {
                    failed += 1;
                    let message = format!("cannot pull {:?}: {failure}", artifact.name);
                    pull.bar.suspend(|| say(message));
                }
            }
        }
        pull.bar.finish_and_clear();
        let count = artifacts.len();
        let noun = if count == 1 { "file" } else { "files" };
        let all = format!("{count} {noun} ({})", HumanBytes(bytes));
        say(match (failed, already_there) {
            (0, 0) => format!("pulled {all}"),
            (0, _) => format!("pulled {all}; already there: {already_there}"),
            _ => format!("{failed} of {all} could not be pulled"),
        });
        Ok(u8::from(failed > 0))
    }
}

struct Pull<'a> {
    remote: Remote,
    run_id: &'a str,
    folder: Folder,
    bar: ProgressBar,
}

impl Pull<'_> {
    async fn file(&self, artifact: &Artifact) -> Result<Pulled, Failure> {
        let place = self.folder.place(&artifact.name)?;
        if let Some(file) = place.existing(artifact.size)?
            && off_loop(move || files::sha256(file)).await? == artifact.sha256
        {
            self.bar.dec_length(artifact.size);
            return Ok(Pulled::AlreadyThere);
        }
        let (draft, file) = place.draft()?;
        let mut path = vec!["runs", self.run_id, "artifacts"];
        path.extend(artifact.name.split('/'));
        let expected = Expected {
            size: artifact.size,
            sha256: &artifact.sha256,
        };
        let progress = |bytes| self.bar.inc(bytes);
        self.remote
            .download(&path, expected, file, progress)
            .await?;
        draft.finish()?;
        Ok(Pulled::Downloaded)
    }
}
