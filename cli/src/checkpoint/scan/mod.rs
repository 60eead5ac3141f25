//! Lists what a checkpoint of the working folder would hold. It reads no file of the agent's.

pub mod git_index;
mod rules;
mod stamp;

use std::{
    collections::HashMap,
    fs::{self, DirEntry},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Context;
use rules::Rules;
use sha2::{Digest, Sha256};
pub use stamp::Stamp;

use super::places::Places;

/// A longer path might not fit the system's limit under the folder that it is restored into.
const PATH_BYTES: usize = 3072;

#[derive(Default)]
pub struct Scan {
    /// In the order in which they are to be read.
    pub items: Vec<Item>,
    /// What cannot be saved, and why.
    pub skipped: Vec<(PathBuf, String)>,
    index_digests: HashMap<PathBuf, [u8; 32]>,
}

pub struct Item {
    /// Relative to the working folder.
    pub path: PathBuf,
    pub stamp: Stamp,
    pub role: Role,
}

/// A saved repository is whole if each ref and index is read as it was before the objects were
/// listed. So those are listed before the objects, and read first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    GitState,
    GitObject,
    Work,
}

/// A folder that has yet to be listed.
struct Pending {
    path: PathBuf,
    role: Role,
    rules: Rules,
}

impl Scan {
    pub fn of(places: &Places) -> anyhow::Result<Self> {
        let root = &places.folder;
        let mut scan = Self::default();
        let mut pending = vec![Pending {
            path: root.clone(),
            role: Role::Work,
            rules: Rules::above(root),
        }];
        let mut objects = Vec::new();
        while let Some(folder) = pending.pop().or_else(|| objects.pop()) {
            let path = folder.path.clone();
            match scan.list(places, folder) {
                Ok(found) => {
                    for folder in found {
                        match folder.role {
                            Role::GitObject => objects.push(folder),
                            Role::GitState | Role::Work => pending.push(folder),
                        }
                    }
                    // Git packs loose objects before it deletes them, so packs are listed last.
                    if path.ends_with("objects") {
                        objects.sort_by_key(|folder| !folder.path.ends_with("pack"));
                    }
                }
                Err(error) if path == *root => {
                    return Err(error).with_context(|| format!("cannot read {root:?}"));
                }
                Err(error) => scan.fail(relative(root, &path), &error),
            }
        }
        let items = &mut scan.items;
        items.sort_unstable_by(|a, b| {
            (a.role, a.path.as_os_str()).cmp(&(b.role, b.path.as_os_str()))
        });
        scan.skipped.sort();
        Ok(scan)
    }

    /// Two scans have the same fingerprint if nothing that would be saved has changed between them.
    /// `seed` stands for the conversation.
    pub fn fingerprint(&self, seed: &[u8]) -> String {
        let mut digest = Sha256::new_with_prefix(seed);
        for item in &self.items {
            digest.update(item.path.as_os_str().as_bytes());
            digest.update([0]);
            let is_state = item.role == Role::GitState;
            match is_state
                .then(|| self.index_digests.get(&item.path))
                .flatten()
            {
                Some(staged) => digest.update(staged),
                None => item.stamp.add_to(&mut digest),
            }
        }
        format!("{:x}", digest.finalize())
    }

    /// Waits until any further write is sure to change the fingerprint.
    pub fn settle(&self) {
        let now = SystemTime::now();
        let waits = self.items.iter().map(|item| item.stamp.unsettled_for(now));
        std::thread::sleep(waits.max().unwrap_or_default());
    }

    /// Adds a folder's entries, and returns the folders among them.
    fn list(&mut self, places: &Places, mut folder: Pending) -> io::Result<Vec<Pending>> {
        let entries = fs::read_dir(&folder.path)?.collect::<io::Result<Vec<_>>>()?;
        if folder.role == Role::Work {
            folder.rules = folder.rules.inside(&folder.path);
            self.note_repository(&places.folder, &folder);
        }
        let mut found = Vec::new();
        for entry in entries {
            match self.add(places, &folder, &entry) {
                Ok(inner) => found.extend(inner),
                Err(error) => self.fail(relative(&places.folder, &entry.path()), &error),
            }
        }
        Ok(found)
    }

    fn add(
        &mut self,
        places: &Places,
        parent: &Pending,
        entry: &DirEntry,
    ) -> io::Result<Option<Pending>> {
        let path = entry.path();
        let kind = entry.file_type()?;
        let name = entry.file_name();
        let role = match parent.role {
            Role::Work if name == ".git" => Role::GitState,
            Role::GitState if name == "objects" && parent.path.join("HEAD").exists() => {
                Role::GitObject
            }
            role => role,
        };
        let is_special = !(kind.is_dir() || kind.is_file() || kind.is_symlink());
        let mut rules = None;
        let is_kept = match role {
            _ if places.is_foreign(&path) => false,
            Role::Work if kind.is_dir() => {
                rules = parent.rules.for_folder(&path);
                rules.is_some()
            }
            Role::Work => parent.rules.keeps_file(&path),
            Role::GitState | Role::GitObject => !is_special && !is_transient(role, name.as_bytes()),
        };
        if !is_kept {
            return Ok(None);
        }
        let inner = relative(&places.folder, &path);
        if is_special {
            return Err(io::Error::other("it is a socket, a pipe or a device"));
        }
        if inner.as_os_str().len() > PATH_BYTES {
            return Err(io::Error::other("its path is too long"));
        }
        let stamp = Stamp::of(&entry.metadata()?);
        self.items.push(Item {
            path: inner,
            stamp,
            role,
        });
        Ok(stamp.is_folder().then(|| Pending {
            path,
            role,
            rules: rules.unwrap_or_default(),
        }))
    }

    fn note_repository(&mut self, root: &Path, folder: &Pending) {
        let repository = folder.rules.repository.as_ref();
        let Some(repository) = repository.filter(|found| found.root == folder.path) else {
            return;
        };
        match repository.git_folder.strip_prefix(root) {
            Ok(inner) => {
                let digest = repository.index_digest;
                self.index_digests
                    .extend(digest.map(|digest| (inner.join("index"), digest)));
            }
            Err(_) => {
                let why = "the repository's history is outside the working folder";
                self.skipped
                    .push((repository.git_folder.clone(), why.to_owned()));
            }
        }
    }

    /// What has gone before it was listed is simply not there.
    fn fail(&mut self, path: PathBuf, error: &io::Error) {
        if error.kind() != io::ErrorKind::NotFound {
            self.skipped.push((path, error.to_string()));
        }
    }
}

/// Whether a file in `.git` belongs to a running command. A restored lock would block git for good.
fn is_transient(role: Role, name: &[u8]) -> bool {
    let is_unfinished = name.starts_with(b"tmp_") || name.starts_with(b".tmp-");
    name.ends_with(b".lock") || name == b"gc.pid" || (role == Role::GitObject && is_unfinished)
}

fn relative(root: &Path, path: &Path) -> PathBuf {
    path.strip_prefix(root).unwrap_or(path).to_owned()
}
