//! The files that are still to be uploaded, in the folder `artifacts` of a spool.
//!
//! Artifacts are uploaded from the working folder, and copied here only if they have to wait. The
//! folder holds all that sending needs, so it can outlive the rest of the spool.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::Context;
use futures_util::{StreamExt, TryStreamExt, stream};
use runwarden::protocol::ErrorCode;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::{
    parcel::Parcel,
    warnings::{Code, Warning, Warnings},
};
use crate::{
    file_lock::FileLock,
    files,
    sync::lock,
    transfer::{Failure, Remote, off_loop},
};

const FOLDER: &str = "artifacts";
const MANIFEST: &str = "artifacts.json";
const LOCK: &str = "lock";
/// How many files are on their way at once. Each takes three round trips, however small it is.
const FILES_AT_ONCE: usize = 8;

/// What an upload needs in order to speak for the run's agent.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    pub agent_url: String,
    pub instance: String,
    pub agent_token: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Manifest {
    /// Stored only when the supervisor is about to leave, as the spool's own token is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    access: Option<Access>,
    files: Vec<Parcel>,
}

pub struct Outbox {
    folder: PathBuf,
    manifest: Mutex<Manifest>,
    /// `None` until the folder exists, which a full disk can prevent.
    lock: Mutex<Option<FileLock>>,
}

impl Outbox {
    pub(super) fn new(spool: &Path) -> Self {
        Self {
            folder: spool.join(FOLDER),
            manifest: Mutex::default(),
            lock: Mutex::default(),
        }
    }

    /// Opens the outbox that a supervisor left in a spool, if it left one.
    pub fn open(spool: &Path) -> anyhow::Result<Option<Self>> {
        let outbox = Self::new(spool);
        let manifest = outbox.folder.join(MANIFEST);
        if !manifest.exists() {
            return Ok(None);
        }
        outbox.create_folder()?;
        *lock(&outbox.manifest) = files::load(&manifest)?;
        Ok(Some(outbox))
    }

    /// Opens an outbox if its supervisor kept it for later and no one else has it open.
    pub fn open_kept(spool: &Path) -> Option<Self> {
        let manifest: Manifest = files::load(&spool.join(FOLDER).join(MANIFEST)).ok()?;
        manifest.access?;
        Self::open(spool).ok()?
    }

    pub fn access(&self) -> Option<Access> {
        lock(&self.manifest).access.clone()
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.manifest).files.is_empty()
    }

    /// The files that are left, in a few words.
    pub fn names(&self) -> String {
        match lock(&self.manifest).files.as_slice() {
            [] => "the artifacts".to_owned(),
            [only] => format!("{:?}", only.name),
            [first, rest @ ..] => format!("{:?} and {} more", first.name, rest.len()),
        }
    }

    /// Uploads what a supervisor left. A file that cannot go stays, and gets a warning. The folder
    /// is deleted once all have gone.
    pub async fn send_kept(&self, remote: &Remote) -> (Result<(), Failure>, Vec<Warning>) {
        let warnings = Warnings::default();
        let parcels = lock(&self.manifest).files.clone();
        let sent = each(parcels, |parcel| {
            let warnings = &warnings;
            async move { excuse(self.upload(remote, &parcel).await, &parcel, warnings) }
        });
        let sent = sent.await;
        if self.is_empty() {
            self.remove().await;
        } else {
            // With the old list, the next attempt would only repeat some work.
            let _ = self.save();
        }
        (sent, warnings.take())
    }

    pub(super) fn add(&self, parcels: &[Parcel]) {
        if !parcels.is_empty() {
            lock(&self.manifest).files.extend_from_slice(parcels);
            // This list only matters if the supervisor is killed. Uploads need no disk.
            let _ = self.save();
        }
    }

    /// Uploads files that were added. One that can never go is dropped with a warning. An error
    /// concerns the whole run, and leaves the rest in the outbox.
    pub(super) async fn send(
        &self,
        remote: &Remote,
        parcels: Vec<Parcel>,
        warnings: &Warnings,
    ) -> Result<(), Failure> {
        let send = |parcel: Parcel| async move {
            let sent = match self.upload(remote, &parcel).await {
                Err(Failure::Changed) => match self.copy(&parcel, warnings).await {
                    Ok(copy) => self.upload(remote, &copy).await,
                    Err(error) => Err(Failure::File(std::io::Error::other(format!(
                        "it changed while it was being read, and cannot be copied: {error:#}"
                    )))),
                },
                sent => sent,
            };
            excuse(sent, &parcel, warnings)?;
            self.forget(&parcel);
            Ok(())
        };
        each(parcels, send).await
    }

    async fn upload(&self, remote: &Remote, parcel: &Parcel) -> Result<(), Failure> {
        let file = parcel.open(&self.folder)?;
        let describe = |size| parcel.describe(size);
        remote.upload(file, &parcel.key, describe).await?;
        self.forget(parcel);
        Ok(())
    }

    /// Takes a file off the list. Its copy stays until the folder goes, because the list on disk
    /// may still name it.
    fn forget(&self, parcel: &Parcel) {
        let files = &mut lock(&self.manifest).files;
        files.retain(|other| other.name != parcel.name);
    }

    /// Puts a copy in the place of a file in the working folder.
    async fn copy(&self, parcel: &Parcel, warnings: &Warnings) -> anyhow::Result<Parcel> {
        self.create_folder()?;
        let original = parcel.clone();
        let folder = self.folder.clone();
        let copy = off_loop(move || original.copy(&folder)).await?;
        if copy.key != parcel.key {
            let message = format!(
                "{:?} changed while it was being collected, so it may be incomplete",
                parcel.name
            );
            warnings.add(Code::Changed, message);
        }
        let files = &mut lock(&self.manifest).files;
        if let Some(listed) = files.iter_mut().find(|other| other.name == copy.name) {
            listed.clone_from(&copy);
        }
        Ok(copy)
    }

    /// Lets `runwarden send` upload the files that are listed, now or later.
    pub(super) fn set_access(&self, access: Access) {
        lock(&self.manifest).access = Some(access);
        if !self.is_empty() {
            // `keep` stores the list again, and reports a failure.
            let _ = self.save();
        }
    }

    /// Copies the files into the outbox, since the thread's next run may change them.
    pub(super) async fn keep(&self, warnings: &Warnings) -> anyhow::Result<()> {
        // The copies may fill the disk or be cut short, so the list is stored before them too.
        self.save()?;
        let parcels = lock(&self.manifest).files.clone();
        for parcel in parcels {
            if let Err(error) = self.copy(&parcel, warnings).await {
                let message = format!(
                    "{:?} cannot be copied to the spool, so it can be sent only while it stays \
                     unchanged in the working folder: {error:#}",
                    parcel.name
                );
                warnings.add(Code::Skipped, message);
            }
        }
        let _ = self.save();
        Ok(())
    }

    /// A file in the outbox, which is deleted unless it is persisted.
    pub(super) fn new_file(&self) -> anyhow::Result<NamedTempFile> {
        self.create_folder()?;
        NamedTempFile::new_in(&self.folder).context("cannot write to the spool")
    }

    pub(super) fn path_of(&self, parcel: &Parcel) -> PathBuf {
        self.folder.join(&parcel.key)
    }

    pub(super) async fn remove(&self) {
        let folder = self.folder.clone();
        let _ = off_loop(move || fs::remove_dir_all(folder)).await;
    }

    fn save(&self) -> anyhow::Result<()> {
        self.create_folder()?;
        files::save(&self.folder.join(MANIFEST), &*lock(&self.manifest))
    }

    fn create_folder(&self) -> anyhow::Result<()> {
        let mut held = lock(&self.lock);
        if held.is_none() {
            files::create_folder(&self.folder)?;
            let in_use = || format!("{} is in use by another runwarden", self.folder.display());
            *held = Some(FileLock::try_take(&self.folder.join(LOCK))?.with_context(in_use)?);
        }
        Ok(())
    }
}

async fn each<F>(parcels: Vec<Parcel>, send: impl FnMut(Parcel) -> F) -> Result<(), Failure>
where
    F: Future<Output = Result<(), Failure>>,
{
    let parcels = stream::iter(parcels).map(Ok);
    parcels.try_for_each_concurrent(FILES_AT_ONCE, send).await
}

/// Turns a failure that concerns only this file into a warning, so that the others still go.
fn excuse(sent: Result<(), Failure>, parcel: &Parcel, warnings: &Warnings) -> Result<(), Failure> {
    let Err(failure) = sent else {
        return Ok(());
    };
    let code = match (&failure, failure.code()) {
        (Failure::File(_) | Failure::Changed, _) => Code::Skipped,
        (_, Some(ErrorCode::InvalidRequest | ErrorCode::IdempotencyConflict)) => Code::Skipped,
        (_, Some(ErrorCode::TooLarge)) => Code::Limit,
        _ => return Err(failure),
    };
    warnings.add(code, format!("{:?} was left out: {failure}", parcel.name));
    Ok(())
}
