//! The parts of a working folder that must never leave the machine, in a checkpoint, a diff or an
//! artifact. They hold tokens, credentials and other threads' conversations.

use std::path::{Path, PathBuf};

use crate::{
    homes::Homes,
    state::{BASELINES, CHECKPOINTS, KEPT, LOGS, SPOOLS, STALE},
};

/// What a supervisor keeps in its state folder, for the case that this is the working folder.
const STATE_CONTENTS: [&str; 6] = [SPOOLS, LOGS, KEPT, BASELINES, CHECKPOINTS, STALE];

/// The private paths below `folder`. Neither that nor they have links in them.
pub fn paths_below(folder: &Path, state: &Path, homes: &Homes) -> Vec<PathBuf> {
    let state = resolve(state);
    let mut paths = Vec::from(STATE_CONTENTS.map(|name| state.join(name)));
    paths.push(state);
    paths.extend(homes.private_paths().iter().map(|path| resolve(path)));
    paths.retain(|path| path.starts_with(folder) && path != folder);
    paths
}

/// The absolute path without links, as far as it exists yet.
pub fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path.ancestors().find_map(|existing| {
        let mut resolved = existing.canonicalize().ok()?;
        resolved.extend(path.strip_prefix(existing).ok()?);
        Some(resolved)
    });
    resolved.unwrap_or(path)
}
