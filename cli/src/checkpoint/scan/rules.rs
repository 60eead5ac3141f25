//! Which files git would ignore.
//!
//! The `ignore` crate's own walker cannot be used. It would apply the rules inside `.git`, where a
//! branch may be named `build`, and it knows nothing of tracked files.

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    rc::Rc,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::git_index;

/// The rules that hold in one folder.
#[derive(Clone, Default)]
pub struct Rules {
    /// The weakest comes first.
    files: Vec<Rc<Gitignore>>,
    pub repository: Option<Rc<Repository>>,
    /// The folder is ignored, and is entered only for the tracked files in it.
    is_ignored: bool,
}

pub struct Repository {
    pub root: PathBuf,
    pub git_folder: PathBuf,
    /// In order. `None` if the index cannot be read, so that any file may be tracked.
    tracked: Option<Vec<Vec<u8>>>,
    pub index_digest: Option<[u8; 32]>,
}

impl Rules {
    /// The rules that reach a working folder from a repository above it. If that repository ignores
    /// the whole folder, as one that holds a runner's folder would, it has no say.
    pub fn above(folder: &Path) -> Self {
        let mut way: Vec<_> = folder.ancestors().collect();
        let Some(root) = way.iter().position(|path| path.join(".git").exists()) else {
            return Self::default();
        };
        way.truncate(root + 1);
        let inherited = way
            .windows(2)
            .rev()
            .try_fold(Self::default(), |rules, pair| {
                rules.inside(pair[1]).for_folder(pair[0])
            });
        inherited
            .filter(|rules| !rules.is_ignored)
            .unwrap_or_default()
    }

    /// Adds the folder's own rules. A repository inside another starts afresh.
    pub fn inside(mut self, folder: &Path) -> Self {
        if let Some(repository) = Repository::at(folder) {
            let shared = pointer(&repository.git_folder, "commondir", "");
            let shared = shared.unwrap_or_else(|| repository.git_folder.clone());
            self = Self::default();
            self.add(GitignoreBuilder::new(folder).build_global().0);
            self.add_file(folder, &shared.join("info/exclude"));
            self.repository = Some(Rc::new(repository));
        }
        self.add_file(folder, &folder.join(".gitignore"));
        self
    }

    pub fn keeps_file(&self, path: &Path) -> bool {
        !self.ignores(path, false) || self.tracks(path)
    }

    /// The rules that a folder in this one inherits. `None` if nothing in it is kept.
    pub fn for_folder(&self, path: &Path) -> Option<Self> {
        let is_ignored = self.ignores(path, true);
        (!is_ignored || self.tracks(path)).then(|| Self {
            is_ignored,
            ..self.clone()
        })
    }

    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let strongest_first = self.files.iter().rev();
        let mut matches = strongest_first.map(|file| file.matched(path, is_folder));
        self.is_ignored
            || matches
                .find(|rule| !rule.is_none())
                .is_some_and(|rule| rule.is_ignore())
    }

    fn tracks(&self, path: &Path) -> bool {
        self.repository
            .as_ref()
            .is_some_and(|repository| repository.tracks(path))
    }

    /// A rule that cannot be read is left out, so that more is saved and not less.
    fn add_file(&mut self, folder: &Path, file: &Path) {
        if is_plain_file(file) {
            let mut builder = GitignoreBuilder::new(folder);
            builder.add(file);
            self.add(builder.build().unwrap_or_else(|_| Gitignore::empty()));
        }
    }

    fn add(&mut self, file: Gitignore) {
        if !file.is_empty() {
            self.files.push(Rc::new(file));
        }
    }
}

impl Repository {
    fn at(root: &Path) -> Option<Self> {
        let dot_git = root.join(".git");
        let git_folder = if dot_git.is_dir() {
            dot_git.canonicalize().ok()?
        } else {
            pointer(root, ".git", "gitdir:")?
        };
        let mut repository = Self {
            root: root.to_owned(),
            tracked: Some(Vec::new()),
            index_digest: None,
            git_folder,
        };
        // A split index keeps most of its entries in a second file.
        for entry in fs::read_dir(&repository.git_folder).ok()?.flatten() {
            let name = entry.file_name();
            if name == "index" || name.as_bytes().starts_with(b"sharedindex.") {
                repository.read_index(&entry.path());
            }
        }
        if let Some(tracked) = &mut repository.tracked {
            tracked.sort_unstable();
        }
        Some(repository)
    }

    fn read_index(&mut self, file: &Path) {
        let bytes = is_plain_file(file).then(|| fs::read(file).ok()).flatten();
        let Some(index) = bytes.and_then(|bytes| git_index::parse(&bytes)) else {
            self.tracked = None;
            return;
        };
        if file.ends_with("index") {
            self.index_digest = Some(index.digest);
        }
        if let Some(tracked) = &mut self.tracked {
            tracked.extend(index.paths);
        }
    }

    /// Whether the path, or anything under it, is tracked.
    fn tracks(&self, path: &Path) -> bool {
        let (Some(tracked), Ok(path)) = (&self.tracked, path.strip_prefix(&self.root)) else {
            return true;
        };
        let first_from =
            |start: &[u8]| tracked.get(tracked.partition_point(|path| **path < *start));
        let path = path.as_os_str().as_bytes();
        let prefix = [path, b"/"].concat();
        first_from(path).is_some_and(|found| found == path)
            || first_from(&prefix).is_some_and(|found| found.starts_with(&prefix))
    }
}

/// The folder that a file in `folder` names, as submodules and linked work trees do.
fn pointer(folder: &Path, name: &str, prefix: &str) -> Option<PathBuf> {
    let file = Some(folder.join(name)).filter(|file| is_plain_file(file))?;
    let text = fs::read_to_string(file).ok()?;
    folder
        .join(text.strip_prefix(prefix)?.trim())
        .canonicalize()
        .ok()
}

/// Opening anything else, such as a named pipe, could block for ever.
fn is_plain_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|meta| meta.is_file())
}
