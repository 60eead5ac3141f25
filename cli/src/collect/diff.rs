//! Makes the patch of all that changed in the working folder.
//!
//! The folder is stored twice in a scratch repository, before the agent and after it. That
//! repository has its own objects and its own index. So the user's is only ever read, and nothing
//! that the agent does to it, from a commit to `git gc` or `rm -rf .git`, can spoil the patch.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{Seek, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::Context;

use super::{
    Settings, baseline,
    git::Git,
    listing,
    warnings::{Code, Warnings},
    workspace::Workspace,
};
use crate::{files, transfer::off_loop};

/// The scratch repository, inside the spool's folder.
pub const SCRATCH: &str = "baseline.git";
/// Files are compared byte for byte, whatever the folder's `.gitattributes` say.
const ATTRIBUTES: &str = "* -text -filter -ident !eol !diff !working-tree-encoding\n";
/// Git gives up on a file that shrinks or goes while it is read, as a server's log may.
const MOST_ATTEMPTS: u32 = 3;

pub struct Diff {
    scratch: Scratch,
    /// The id of the folder's tree when the agent started, or of a commit of that tree.
    baseline: String,
}

impl Diff {
    pub async fn begin(
        settings: &Settings,
        workspace: &Workspace,
        warnings: &Warnings,
    ) -> anyhow::Result<Self> {
        let folder = settings.spool.join(SCRATCH);
        let begun = Self::begin_in(&folder, settings, workspace, warnings).await;
        if begun.is_err() {
            // If it has filled the disk, the agent needs the space back.
            let _ = off_loop(move || fs::remove_dir_all(folder)).await;
        }
        begun
    }

    async fn begin_in(
        folder: &Path,
        settings: &Settings,
        workspace: &Workspace,
        warnings: &Warnings,
    ) -> anyhow::Result<Self> {
        let scratch = Scratch::create(folder, workspace).await?;
        let shared = baseline::baseline_file(&settings.state, &settings.first_run_id);
        if shared.exists() {
            match baseline::load(&scratch.git, &shared).await {
                Ok(baseline) => {
                    scratch.git.run(&["read-tree", &baseline]).await?;
                    return Ok(Self { scratch, baseline });
                }
                Err(error) => warnings.add(
                    Code::DiffIncomplete,
                    format!("the diff will lack the work of the run that was lost: {error:#}"),
                ),
            }
        }
        let baseline = scratch.store(warnings).await?;
        if settings.has_retries {
            baseline::remove_abandoned(&settings.state).await;
            if let Err(error) = baseline::save(&scratch.git, &baseline, folder, &shared).await {
                let message = format!("a retry's diff would lack this run's work: {error:#}");
                warnings.add(Code::DiffIncomplete, message);
            }
        }
        Ok(Self { scratch, baseline })
    }

    pub async fn write(&self, patch: File, warnings: &Warnings) -> anyhow::Result<()> {
        let now = self.scratch.store(warnings).await?;
        let before = self.scratch.as_seen_from_top(&self.baseline).await?;
        let after = self.scratch.as_seen_from_top(&now).await?;
        let args = ["diff-tree", "-p", "--binary", "-M", &before, &after];
        self.scratch.git.run_with(&args, None, Some(patch)).await?;
        Ok(())
    }
}

struct Scratch {
    folder: PathBuf,
    git: Git,
    workspace: Workspace,
    /// The path from the top of the user's repository to the working folder, if that is below it.
    prefix: Option<OsString>,
}

impl Scratch {
    async fn create(folder: &Path, workspace: &Workspace) -> anyhow::Result<Self> {
        let theirs = Git::in_repository(&workspace.root);
        // A binary patch names its files by their ids, so the kind of hash has to be the same.
        let hash = theirs.word(&["rev-parse", "--show-object-format"]).await;
        let git = (theirs.clone())
            .with("GIT_DIR", std::path::absolute(folder)?)
            .with("GIT_WORK_TREE", &workspace.root)
            .with("GIT_DEFAULT_HASH", hash.as_deref().unwrap_or("sha1"));
        files::create_folder(&folder.join("info"))?;
        fs::write(folder.join("info/attributes"), ATTRIBUTES)
            .context("cannot write to the spool")?;
        git.run(&["init", "--quiet", "--template="]).await?;
        Ok(Self {
            folder: std::path::absolute(folder)?,
            git,
            workspace: workspace.clone(),
            prefix: prefix(&theirs).await,
        })
    }

    /// Stores the working folder as it is now, and returns the id of its tree.
    async fn store(&self, warnings: &Warnings) -> anyhow::Result<String> {
        let mut attempts = 1;
        while let Err(error) = self.update_index(warnings).await {
            if attempts == MOST_ATTEMPTS {
                return Err(error);
            }
            attempts += 1;
        }
        self.git.word(&["write-tree"]).await
    }

    async fn update_index(&self, warnings: &Warnings) -> anyhow::Result<()> {
        // A git that was killed leaves its lock.
        let _ = fs::remove_file(self.folder.join("index.lock"));
        let is_subfolder = self.prefix.is_some();
        let mut paths =
            listing::paths(&self.workspace, is_subfolder, &self.folder, warnings).await?;
        // A file of the baseline stays covered, even if the agent has had git ignore it since.
        let known = self.git.run(&["ls-files", "-z"]).await?;
        let is_first = known.is_empty();
        let workspace = self.workspace.clone();
        let shared_warnings = warnings.clone();
        let sorted = off_loop(move || {
            paths.extend(listing::split(&known).map(Path::to_owned));
            listing::sort(&workspace, &paths, &shared_warnings)
        })
        .await;
        if is_first {
            return self.add_as_one_pack(&sorted.present, warnings).await;
        }
        let remove = ["--force-remove", "--stdin"];
        self.update(&remove, &sorted.gone, warnings).await?;
        let add = ["--add", "--remove", "--replace", "--stdin"];
        self.update(&add, &sorted.present, warnings).await
    }

    /// A file for each object would make a large folder slow to store, and slower to delete. `git
    /// add` writes what it takes for big files into one pack, but it does not enter a repository
    /// inside the folder. So every path first gets a placeholder, which `git add` then updates.
    async fn add_as_one_pack(&self, paths: &[u8], warnings: &Warnings) -> anyhow::Result<()> {
        let empty = self.git.word(&["hash-object", "--stdin"]).await?;
        let placeholder = format!("100644 {empty}\t");
        let entries: Vec<_> = (paths.split_inclusive(|byte| *byte == 0))
            .flat_map(|path| [placeholder.as_bytes(), path])
            .collect();
        if !entries.is_empty() {
            self.update(&["--index-info"], &entries.concat(), warnings)
                .await?;
            let add = ["-c", "core.bigFileThreshold=1", "add", "--update"];
            self.git.run(&add).await?;
        }
        Ok(())
    }

    async fn update(
        &self,
        flags: &[&str],
        paths: &[u8],
        warnings: &Warnings,
    ) -> anyhow::Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let list = tempfile::tempfile_in(&self.folder).and_then(|mut list| {
            list.write_all(paths)?;
            list.rewind()?;
            Ok(list)
        });
        let list = list.context("cannot write to the spool")?;
        let args = [&["update-index", "-z"], flags].concat();
        let said = self.git.run_with(&args, Some(list), None).await?.stderr;
        for line in said.lines() {
            warnings.add(Code::DiffIncomplete, format!("git says: {line}"));
        }
        Ok(())
    }

    /// Puts a tree where the working folder is in the user's repository. `git apply` reads every
    /// path from the top, and passes over those that do not fit without a word.
    async fn as_seen_from_top(&self, tree: &str) -> anyhow::Result<String> {
        let Some(prefix) = &self.prefix else {
            return Ok(tree.to_owned());
        };
        let index = self.folder.join(crate::names::id());
        let git = self.git.clone().with("GIT_INDEX_FILE", index);
        let read = [
            OsStr::new("read-tree"),
            "--prefix".as_ref(),
            prefix,
            tree.as_ref(),
        ];
        git.run(&read).await?;
        git.word(&["write-tree"]).await
    }
}

/// A folder that the repository above it ignores is no part of that repository.
async fn prefix(theirs: &Git) -> Option<OsString> {
    let printed = theirs.run(&["rev-parse", "--show-prefix"]).await.ok()?;
    let prefix = printed.strip_suffix(b"/\n")?;
    let is_ignored = theirs.run(&["check-ignore", "--quiet", "."]).await.is_ok();
    (!is_ignored).then(|| OsStr::from_bytes(prefix).to_owned())
}
