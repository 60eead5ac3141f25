//! The diff's baseline as one file, which a retry takes over from the run that was lost.
//!
//! It is a git bundle of one commit. A retry on the same disk finds it in the state folder, and a
//! checkpoint carries it to any other.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use super::git::Git;
use crate::{files, names, state::BASELINES, transfer::off_loop};

const REFERENCE: &str = "refs/baseline";
/// A baseline whose retry never came to this machine is deleted at this age.
const ABANDONED: Duration = Duration::from_secs(30 * 24 * 3600);

/// The folder that holds nothing but [`baseline_file`].
pub fn baseline_folder(state: &Path, first_run_id: &str) -> PathBuf {
    state.join(BASELINES).join(names::hash(first_run_id))
}

/// Where the baseline of a run and its retries is. The file is whole, and does not change.
pub fn baseline_file(state: &Path, first_run_id: &str) -> PathBuf {
    baseline_folder(state, first_run_id).join("baseline.bundle")
}

/// Reads the file into a repository, and returns the baseline's id.
pub async fn load(git: &Git, file: &Path) -> anyhow::Result<String> {
    git.word(&[OsStr::new("bundle"), "unbundle".as_ref(), file.as_ref()])
        .await
}

/// Writes a tree to the file, by way of the folder `scratch`.
pub async fn save(git: &Git, tree: &str, scratch: &Path, file: &Path) -> anyhow::Result<()> {
    let commit = git.word(&["commit-tree", "-m", "Baseline", tree]).await?;
    git.run(&["update-ref", REFERENCE, &commit]).await?;
    let draft = scratch.join("baseline.bundle");
    let create = [
        OsStr::new("bundle"),
        "create".as_ref(),
        draft.as_ref(),
        REFERENCE.as_ref(),
    ];
    git.run(&create).await?;
    files::create_folder(file.parent().unwrap_or(file))?;
    Ok(fs::rename(draft, file)?)
}

pub async fn remove_abandoned(state: &Path) {
    let folder = state.join(BASELINES);
    off_loop(move || {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED)) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    })
    .await;
}
