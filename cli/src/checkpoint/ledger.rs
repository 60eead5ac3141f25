//! What this machine knows of one working folder on one thread. These are stored formats.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::{manifest::Remembered, places::Places};
use crate::{file_lock::FileLock, files, names, state::CHECKPOINTS};

const POSITION: &str = "position.json";
const SAVED: &str = "saved.json";
const CONVERSATION: &str = "conversation.json";
const EXPORT: &str = "export";
const EXPORT_NOTE: &str = "export-note.json";
/// How many runs a position names. Only runs that overlap need more than the last.
const RUNS: usize = 100;
const LOCK_INTERVAL: Duration = Duration::from_millis(50);

pub struct Ledger {
    folder: PathBuf,
}

/// Where the folder stands among the thread's checkpoints. It is written only when a run starts.
#[derive(Default, Serialize, Deserialize)]
pub struct Position {
    /// The thread's newest checkpoint when the last run began, which the folder continued.
    base: Option<String>,
    /// The runs that have worked in it since it was last restored. Knowing a checkpoint by its run
    /// covers one whose supervisor was killed before it heard that the upload was whole.
    runs: Vec<String>,
}

impl Position {
    pub fn continues(&self, checkpoint_id: &str, saved_by: &str) -> bool {
        self.base.as_deref() == Some(checkpoint_id) || self.has_seen(saved_by)
    }

    pub fn has_seen(&self, run_id: &str) -> bool {
        self.runs.iter().any(|run| run == run_id)
    }

    /// A run starts to work in the folder. One that does not use checkpoints has no `base`.
    pub fn enter(&mut self, run_id: &str, base: Option<String>) {
        self.base = base.or(self.base.take());
        self.runs.push(run_id.to_owned());
        self.runs.drain(..self.runs.len().saturating_sub(RUNS));
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    checkpoint_id: String,
    fingerprint: String,
}

impl Ledger {
    /// A folder that is deleted and made again is another folder, so it gets another ledger.
    pub fn new(places: &Places, thread_id: &str) -> Self {
        let identity = fs::metadata(&places.folder).map(|meta| (meta.ino(), meta.created().ok()));
        let (inode, created) = identity.unwrap_or_default();
        let created = created.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        let name = format!(
            "{inode} {} {}",
            created.unwrap_or_default().as_nanos(),
            places.folder.display()
        );
        let thread = places.state.join(CHECKPOINTS).join(names::hash(thread_id));
        Self {
            folder: thread.join(names::hash(&name)),
        }
    }

    /// A place for temporary files. It is on a disk, which the system's own may not be.
    pub fn scratch(&self) -> anyhow::Result<&Path> {
        files::create_folder(&self.folder)?;
        Ok(&self.folder)
    }

    /// Waits until no other run is opening the folder. The turn lasts as long as the lock.
    pub async fn take_turn(&self) -> anyhow::Result<FileLock> {
        let path = self.scratch()?.join("opening.lock");
        loop {
            match FileLock::try_take(&path)? {
                Some(turn) => return Ok(turn),
                None => tokio::time::sleep(LOCK_INTERVAL).await,
            }
        }
    }

    /// Marks the folder as in use for as long as the lock lasts, and says whether it already was.
    /// The caller must have the turn, so that no other run joins between the look and the mark.
    pub fn join(&self) -> anyhow::Result<(FileLock, bool)> {
        let path = self.scratch()?.join("users.lock");
        let is_in_use = FileLock::try_take(&path)?.is_none();
        Ok((FileLock::share(&path)?, is_in_use))
    }

    /// A note that cannot be read counts as none, which makes the folder stale and harms nothing.
    pub fn position(&self) -> Position {
        files::load(&self.folder.join(POSITION)).unwrap_or_default()
    }

    pub fn write_position(&self, position: &Position) -> anyhow::Result<()> {
        files::save(&self.scratch()?.join(POSITION), position)
    }

    /// The folder's fingerprint when it equalled this checkpoint.
    pub fn fingerprint(&self, checkpoint_id: &str) -> Option<String> {
        let saved: Saved = files::load(&self.folder.join(SAVED)).ok()?;
        (saved.checkpoint_id == checkpoint_id).then_some(saved.fingerprint)
    }

    /// Failing to write it costs one needless upload, so that is not reported.
    pub fn write_fingerprint(&self, checkpoint_id: &str, fingerprint: &str) {
        let saved = Saved {
            checkpoint_id: checkpoint_id.to_owned(),
            fingerprint: fingerprint.to_owned(),
        };
        let _ = files::save(&self.folder.join(SAVED), &saved);
    }

    pub fn conversation(&self) -> Option<Remembered> {
        files::load(&self.folder.join(CONVERSATION)).ok()
    }

    pub fn write_conversation(&self, remembered: &Remembered) -> anyhow::Result<()> {
        files::save(&self.scratch()?.join(CONVERSATION), remembered)
    }

    /// Keeps an export of a conversation in place of the last. It is only a fallback, so a failure
    /// is not reported. The note goes first and comes last, so that it never describes another file.
    pub fn keep_export(&self, remembered: &Remembered, file: &Path) {
        let [note, export] = [EXPORT_NOTE, EXPORT].map(|name| self.folder.join(name));
        let _ = fs::remove_file(&note);
        let _ = fs::remove_file(&export);
        if fs::hard_link(file, export).is_ok() {
            let _ = files::save(&note, remembered);
        }
    }

    /// Gives the kept export another name, and says what it holds.
    pub fn link_export(&self, name: &Path) -> Option<Remembered> {
        let remembered = files::load(&self.folder.join(EXPORT_NOTE)).ok()?;
        fs::hard_link(self.folder.join(EXPORT), name).ok()?;
        Some(remembered)
    }

    /// The folder is about to change, so nothing that is known of it holds any longer.
    pub fn clear(&self) -> anyhow::Result<()> {
        for path in
            [POSITION, SAVED, CONVERSATION, EXPORT_NOTE, EXPORT].map(|name| self.folder.join(name))
        {
            if path.exists() {
                fs::remove_file(&path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            }
        }
        Ok(())
    }
}
