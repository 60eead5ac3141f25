//! The folders that a checkpoint is made from, and the parts of them that are not the agent's work.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::homes::Homes;
use crate::state::{CHECKPOINTS, KEPT, LOGS, SPOOLS};

/// Where a checkpoint is unpacked. It is inside the working folder, which may be a mount point, so
/// that its files can be renamed into place.
pub const STAGING: &str = ".runwarden-restore";
/// Where the contents of stale folders go, inside the state folder.
pub const STALE: &str = "stale";
/// What the supervisor keeps in its state folder, for the case that this is the working folder.
const STATE_CONTENTS: [&str; 6] = [SPOOLS, LOGS, KEPT, "baselines", CHECKPOINTS, STALE];

#[derive(Clone)]
pub struct Places {
    pub folder: PathBuf,
    pub state: PathBuf,
    pub baseline: PathBuf,
    pub homes: Homes,
    config_file: Option<PathBuf>,
    foreign: Vec<PathBuf>,
}

impl Places {
    pub fn new(
        folder: &Path,
        state: &Path,
        config_file: Option<&Path>,
        baseline: PathBuf,
        homes: Homes,
    ) -> Self {
        let folder = resolve(folder);
        let state = resolve(state);
        let mut foreign = vec![
            folder.join(STAGING),
            folder.join("lost+found"),
            state.clone(),
        ];
        foreign.extend(STATE_CONTENTS.map(|name| state.join(name)));
        foreign.extend(homes.private_paths().iter().map(|path| resolve(path)));
        foreign.retain(|path| path.starts_with(&folder));
        Self {
            folder,
            state,
            baseline,
            homes,
            config_file: config_file.map(resolve),
            foreign,
        }
    }

    /// Whether a path in the working folder belongs to the supervisor, the file system or an agent
    /// CLI. Those hold tokens, credentials and other threads' conversations, and are never saved.
    pub fn is_foreign(&self, path: &Path) -> bool {
        let mut foreign = self.foreign.iter();
        foreign.any(|foreign| foreign.as_os_str() == path.as_os_str())
    }

    /// Whether the working folder holds no file that could be somebody's work.
    pub fn is_empty(&self) -> io::Result<bool> {
        let mut folders = vec![self.folder.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                let path = entry.path();
                if self.is_foreign(&path) || self.config_file.as_ref() == Some(&path) {
                    continue;
                }
                if !entry.file_type()?.is_dir() {
                    return Ok(false);
                }
                folders.push(path);
            }
        }
        Ok(true)
    }
}

/// The absolute path without links, as far as it exists yet.
fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path.ancestors().find_map(|existing| {
        let mut resolved = existing.canonicalize().ok()?;
        resolved.extend(path.strip_prefix(existing).ok()?);
        Some(resolved)
    });
    resolved.unwrap_or(path)
}
