//! Hands in a run's artifacts and its diff. docs/files.md says what the user sees.
//!
//! Nothing here can fail a run: all trouble becomes a [`Warning`]. Every future may be dropped, and
//! [`Collector::close`] then keeps what is left for `runwarden send`.

mod baseline;
mod diff;
pub mod git;
mod listing;
mod outbox;
mod parcel;
mod pattern;
mod search;
#[cfg(test)]
mod tests;
mod warnings;
mod workspace;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock},
    time::Duration,
};

use anyhow::{Context, anyhow};
pub use baseline::baseline_folder;
use diff::Diff;
pub use outbox::{Access, Outbox};
use parcel::Parcel;
pub use pattern::Pattern;
use runwarden::protocol::ErrorCode;
use tokio::{sync::OnceCell, time::timeout};
pub use warnings::Warning;
use warnings::{Code, Warnings};
use workspace::Workspace;

use crate::{
    homes::Homes,
    sync::lock,
    transfer::{Failure, Remote, off_loop},
};

/// The diff's name among the artifacts.
const PATCH: &str = "changes.patch";
/// `git apply` refuses a patch of this size.
const APPLY_LIMIT_BYTES: u64 = 1023 << 20;
/// How long the diff may take once collecting has been cut short.
const LAST_DIFF: Duration = Duration::from_secs(30);

pub struct Settings {
    /// The working folder.
    pub folder: PathBuf,
    /// The state folder, which is never collected.
    pub state: PathBuf,
    /// The agent CLIs' homes, which are never collected either.
    pub homes: Homes,
    /// The file that lists what git ignores in all of the user's repositories.
    pub global_ignore: Option<PathBuf>,
    /// The spool's folder.
    pub spool: PathBuf,
    pub patterns: Vec<Pattern>,
    pub diff: bool,
    /// The run that this one is a retry of, followed back to the start; or else this run.
    pub first_run_id: String,
    /// Whether a retry may need this run's baseline.
    pub has_retries: bool,
}

pub struct Collector {
    settings: Settings,
    workspace: Workspace,
    outbox: Outbox,
    warnings: Warnings,
    /// Set once the baseline has been taken.
    diff: OnceLock<Diff>,
    /// Each is set once its files are in the outbox.
    searched: OnceCell<()>,
    diffed: OnceCell<()>,
    /// The remote of the upload, which knows what held that up.
    remote: OnceLock<Remote>,
    /// What ended the upload early, other than being dropped.
    failure: Mutex<Option<Failure>>,
}

impl Collector {
    pub fn new(settings: Settings) -> Self {
        Self {
            workspace: Workspace::new(&settings),
            outbox: Outbox::new(&settings.spool),
            settings,
            warnings: Warnings::default(),
            diff: OnceLock::new(),
            searched: OnceCell::new(),
            diffed: OnceCell::new(),
            remote: OnceLock::new(),
            failure: Mutex::default(),
        }
    }

    /// Says, before [`begin`](Self::begin), that the folder holds the work of a run that was lost.
    /// That run has left no baseline if it got its retries only after its claim.
    pub fn expect_baseline(&self) {
        let file = baseline::baseline_file(&self.settings.state, &self.settings.first_run_id);
        if self.settings.diff && !file.exists() {
            let message =
                "the diff will lack any work of the run that was lost, which left no baseline";
            self.warnings.add(Code::DiffIncomplete, message.to_owned());
        }
    }

    /// Takes the diff's baseline. If this is never called, there is no diff.
    pub async fn begin(&self) -> Vec<Warning> {
        if self.settings.diff {
            match Diff::begin(&self.settings, &self.workspace, &self.warnings).await {
                Ok(diff) => drop(self.diff.set(diff)),
                Err(error) => self.warn_of_no_diff(&error),
            }
        }
        self.warnings.take()
    }

    /// Finds the artifacts, makes the diff and uploads them all.
    pub async fn upload(&self, remote: &Remote) {
        let remote = self.remote.get_or_init(|| remote.clone());
        let send = |parcels| self.outbox.send(remote, parcels, &self.warnings);
        let (artifacts, patch) = tokio::join!(
            async { send(self.search().await).await }, //
            async { send(self.make_patch().await).await },
        );
        *lock(&self.failure) = artifacts.and(patch).err();
    }

    /// Keeps what was not uploaded, and deletes what is no longer needed. It returns the warnings
    /// since [`begin`](Self::begin).
    pub async fn close(&self, access: Access, may_be_retried: bool) -> Vec<Warning> {
        // A signal may drop this future at any await, and the files must still be sendable then.
        self.outbox.set_access(access);
        let failure = lock(&self.failure).take();
        if let Some(failure) = &failure
            && matches!(
                failure.code(),
                Some(ErrorCode::Closed | ErrorCode::NotFound)
            )
        {
            let message = format!("{} could not be uploaded: {failure}", self.outbox.names());
            self.warnings.add(Code::Unsent, message);
            self.discard().await;
            return self.warnings.take();
        }
        self.search().await;
        if timeout(LAST_DIFF, self.make_patch()).await.is_err() {
            self.warn_of_no_diff(&anyhow!("git did not finish in time"));
        }
        // The diff's scratch files go first, so that the copies have their space.
        self.remove_baseline(may_be_retried).await;
        if self.outbox.is_empty() {
            self.outbox.remove().await;
        } else {
            self.keep(failure).await;
        }
        self.warnings.take()
    }

    /// Deletes all that was made, for a run that takes no more files.
    pub async fn discard(&self) {
        self.remove_baseline(false).await;
        self.outbox.remove().await;
    }

    /// Puts the artifacts in the outbox. Returns them, unless that was done before.
    async fn search(&self) -> Vec<Parcel> {
        let mut found = Vec::new();
        let search = async {
            let workspace = self.workspace.clone();
            let patterns = self.settings.patterns.clone();
            let reserved = self.settings.diff.then_some(PATCH);
            let warnings = self.warnings.clone();
            found =
                off_loop(move || search::find(&workspace, &patterns, reserved, &warnings)).await;
            self.outbox.add(&found);
        };
        self.searched.get_or_init(|| search).await;
        found
    }

    /// Puts the diff in the outbox. Returns it, unless that was done before.
    async fn make_patch(&self) -> Vec<Parcel> {
        let mut made = Vec::new();
        let make = async {
            if let Some(diff) = self.diff.get() {
                match self.write_patch(diff).await {
                    Ok(parcel) => made.push(parcel),
                    Err(error) => self.warn_of_no_diff(&error),
                }
            }
            self.outbox.add(&made);
        };
        self.diffed.get_or_init(|| make).await;
        made
    }

    async fn write_patch(&self, diff: &Diff) -> anyhow::Result<Parcel> {
        let file = self.outbox.new_file()?;
        diff.write(file.reopen()?, &self.warnings).await?;
        if file.as_file().metadata()?.len() >= APPLY_LIMIT_BYTES {
            let message = format!(
                "{PATCH} is past the 1 GiB that `git apply` reads; list large files in .gitignore"
            );
            self.warnings.add(Code::DiffIncomplete, message);
        }
        let parcel = Parcel::made(PATCH);
        let stored = file.persist(self.outbox.path_of(&parcel));
        stored.context("cannot store it")?;
        Ok(parcel)
    }

    fn warn_of_no_diff(&self, error: &anyhow::Error) {
        let message = format!("there will be no {PATCH}: {error:#}");
        self.warnings.add(Code::DiffFailed, message);
    }

    async fn keep(&self, failure: Option<Failure>) {
        let trouble = self.remote.get().and_then(Remote::trouble);
        let why = match (failure, trouble) {
            (Some(failure), _) => failure.to_string(),
            (None, Some(trouble)) => format!("collecting was cut short ({trouble})"),
            (None, None) => "collecting was cut short".to_owned(),
        };
        let remedy = match self.outbox.keep(&self.warnings).await {
            Ok(()) => format!(
                "to upload later, run: {}",
                send_command(&self.settings.spool)
            ),
            Err(error) => format!("nothing could be kept for later: {error:#}"),
        };
        let names = self.outbox.names();
        let message = format!("{names} could not be uploaded: {why}; {remedy}");
        self.warnings.add(Code::Unsent, message);
    }

    async fn remove_baseline(&self, may_be_retried: bool) {
        let spool = self.settings.spool.clone();
        let shared = baseline_folder(&self.settings.state, &self.settings.first_run_id);
        off_loop(move || {
            remove_scratch(&spool);
            if !may_be_retried {
                let _ = fs::remove_dir_all(shared);
            }
        })
        .await;
    }
}

/// Deletes the diff's scratch files from a spool's folder. A killed supervisor leaves them behind.
pub fn remove_scratch(spool: &Path) {
    let _ = fs::remove_dir_all(spool.join(diff::SCRATCH));
}

/// The shell command that sends a kept spool.
pub fn send_command(spool: &Path) -> String {
    let folder = spool.to_string_lossy().replace('\'', r"'\''");
    format!("runwarden send '{folder}'")
}
