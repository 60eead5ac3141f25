//! Which files of the working folder the diff covers: all that git tracks or does not ignore.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    io::{self, ErrorKind},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use rustix::fs::{Access, access};

use super::{
    git::{Git, Output},
    warnings::{Code, Warnings},
    workspace::Workspace,
};
use crate::transfer::off_loop;

const LIST: [&str; 5] = [
    "ls-files",
    "-z",
    "--cached",
    "--others",
    "--exclude-standard",
];

/// Asks git for the paths in the working folder. Git stops at a submodule or any other repository
/// inside it, so each of those is asked in turn.
///
/// `is_subfolder` says that the folder is part of a repository above it. `scratch` is a repository
/// that stands in where a folder has none, or one that git cannot read.
pub async fn paths(
    workspace: &Workspace,
    is_subfolder: bool,
    scratch: &Path,
    warnings: &Warnings,
) -> anyhow::Result<BTreeSet<PathBuf>> {
    let root = &workspace.root;
    let mut paths = BTreeSet::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(inside) = folders.pop() {
        let folder = root.join(&inside);
        let has_repository = is_subfolder || folder.join(".git").exists();
        let listed = list(workspace, &folder, has_repository, scratch).await?;
        for line in listed.stderr.lines() {
            warnings.add(Code::DiffIncomplete, format!("git says: {line}"));
        }
        let found: Vec<_> = split(&listed.stdout)
            .map(|path| inside.join(path))
            .collect();
        let root = root.to_owned();
        let (repositories, files): (Vec<_>, Vec<_>) = off_loop(move || {
            let is_repository = |path: &PathBuf| {
                let path = root.join(path);
                path.join(".git").exists() && path.canonicalize().is_ok_and(|real| real == path)
            };
            found.into_iter().partition(is_repository)
        })
        .await;
        folders.extend(repositories.into_iter().filter(|path| *path != inside));
        paths.extend(files);
    }
    Ok(paths)
}

async fn list(
    workspace: &Workspace,
    folder: &Path,
    has_repository: bool,
    scratch: &Path,
) -> anyhow::Result<Output> {
    let mut args = Vec::new();
    // As in git and in checkpoints, the global list counts only in a repository.
    let global_ignore = workspace.global_ignore.as_ref();
    if let Some(file) = global_ignore.filter(|file| has_repository && file.is_file()) {
        let mut setting = OsString::from("core.excludesFile=");
        setting.push(file);
        args.extend(["-c".into(), setting]);
    }
    args.extend(LIST.map(OsString::from));
    let git = Git::in_repository(folder);
    if has_repository && let Ok(listed) = git.run_with(&args, None, None).await {
        return Ok(listed);
    }
    let git = git
        .with("GIT_DIR", scratch)
        .with("GIT_WORK_TREE", folder)
        .with("GIT_INDEX_FILE", scratch.join("no-index"));
    git.run_with(&args, None, None).await
}

/// Reads paths that each end with a NUL.
pub fn split(bytes: &[u8]) -> impl Iterator<Item = &Path> {
    let paths = bytes.split(|byte| *byte == 0);
    paths
        .filter(|path| !path.is_empty())
        .map(|path| Path::new(OsStr::from_bytes(path)))
}

/// Paths for git's stdin, each ending with a NUL.
#[derive(Default)]
pub struct Sorted {
    pub present: Vec<u8>,
    pub gone: Vec<u8>,
}

/// Looks at each path first, since git gives up on all of them at one that it cannot read. Such a
/// path is in neither list, so the diff shows no change to it.
pub fn sort(workspace: &Workspace, paths: &BTreeSet<PathBuf>, warnings: &Warnings) -> Sorted {
    let mut sorted = Sorted::default();
    let mut real_folder = PathBuf::new();
    for inside in paths {
        let path = workspace.root.join(inside);
        if !workspace.holds(&path) {
            continue;
        }
        let list = match is_present(&path, &mut real_folder) {
            Ok(true) => &mut sorted.present,
            Ok(false) => &mut sorted.gone,
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => &mut sorted.gone,
                _ => {
                    let message = format!("the diff leaves out {inside:?}: {error}");
                    warnings.add(Code::DiffIncomplete, message);
                    continue;
                }
            },
        };
        list.extend_from_slice(inside.as_os_str().as_bytes());
        list.push(0);
    }
    sorted
}

/// Whether the path is a file or a link, with no link on the way to it. `real_folder` remembers
/// the last folder that was found to have none.
fn is_present(path: &Path, real_folder: &mut PathBuf) -> io::Result<bool> {
    let folder = path.parent().unwrap_or(path);
    if folder != real_folder {
        if folder.canonicalize()? != folder {
            return Ok(false);
        }
        folder.clone_into(real_folder);
    }
    let metadata = path.symlink_metadata()?;
    if metadata.is_file() {
        access(path, Access::READ_OK)?;
    }
    Ok(metadata.is_file() || metadata.is_symlink())
}
