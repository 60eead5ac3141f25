//! The working folder, and what in it is not the agent's work.

use std::path::{Path, PathBuf};

use super::baseline::BASELINES;
use crate::state::{CHECKPOINTS, KEPT, LOGS, SPOOLS};

/// What a supervisor writes in its state folder.
const OWN_FOLDERS: [&str; 5] = [SPOOLS, BASELINES, LOGS, KEPT, CHECKPOINTS];

#[derive(Clone)]
pub struct Workspace {
    /// The working folder, by a path without links.
    pub root: PathBuf,
    /// Folders inside it that hold this program's state, and so its tokens.
    own: Vec<PathBuf>,
}

impl Workspace {
    pub fn new(folder: &Path, state: &Path) -> Self {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let root = real(folder);
        let state = real(state);
        let own = if state == root {
            OWN_FOLDERS.map(|name| state.join(name)).into()
        } else if state.starts_with(&root) {
            vec![state]
        } else {
            Vec::new()
        };
        Self { root, own }
    }

    /// Whether a path without links is in the working folder, but neither in a `.git` nor in this
    /// program's state.
    pub fn holds(&self, path: &Path) -> bool {
        let inside = path.strip_prefix(&self.root);
        inside.is_ok_and(|inside| !inside.iter().any(|segment| segment == ".git"))
            && !self.own.iter().any(|own| path.starts_with(own))
    }
}
