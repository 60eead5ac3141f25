//! The folders that a checkpoint is made from, and the parts of them that are not the agent's work.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::{
    homes::Homes,
    private::{self, resolve},
};

/// Where a checkpoint is unpacked. It is inside the working folder, which may be a mount point, so
/// that its files can be renamed into place.
pub const STAGING: &str = ".runwarden-restore";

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
        let mut foreign = private::paths_below(&folder, &state, &homes);
        foreign.extend([folder.join(STAGING), folder.join("lost+found")]);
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
