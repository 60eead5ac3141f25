//! The working folder, and what in it is not the agent's work.

use std::path::{Path, PathBuf};

use super::Settings;
use crate::private;

#[derive(Clone)]
pub struct Workspace {
    /// The working folder, by a path without links.
    pub root: PathBuf,
    /// The user's own list of what git ignores in every repository.
    pub global_ignore: Option<PathBuf>,
    private: Vec<PathBuf>,
}

impl Workspace {
    pub fn new(settings: &Settings) -> Self {
        let root = private::resolve(&settings.folder);
        Self {
            private: private::paths_below(&root, &settings.state, &settings.homes),
            global_ignore: settings.global_ignore.clone(),
            root,
        }
    }

    /// Whether a path without links is in the working folder, but neither in a `.git` nor private.
    pub fn holds(&self, path: &Path) -> bool {
        let inside = path.strip_prefix(&self.root);
        inside.is_ok_and(|inside| !inside.iter().any(|segment| segment == ".git"))
            && !self.private.iter().any(|private| path.starts_with(private))
    }
}
