//! Renames that take effect together or not at all.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};

/// Dropping this undoes its renames, unless they have been kept.
#[derive(Default)]
pub struct Moves(Vec<(PathBuf, PathBuf)>);

impl Moves {
    pub fn rename(&mut self, from: &Path, to: &Path) -> anyhow::Result<()> {
        fs::rename(from, to).with_context(|| format!("cannot move {from:?} to {to:?}"))?;
        self.0.push((from.to_owned(), to.to_owned()));
        Ok(())
    }

    /// Moves the contents of `from` into `to`. A file that is already there stays as it is.
    pub fn merge(&mut self, from: &Path, to: &Path) -> anyhow::Result<()> {
        for entry in fs::read_dir(from)?.collect::<Result<Vec<_>, _>>()? {
            let target = to.join(entry.file_name());
            let Ok(existing) = target.symlink_metadata() else {
                self.rename(&entry.path(), &target)?;
                continue;
            };
            let is_folder = entry.file_type()?.is_dir();
            ensure!(is_folder == existing.is_dir(), "{target:?} is in the way");
            if is_folder {
                self.merge(&entry.path(), &target)?;
            }
        }
        Ok(())
    }

    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for Moves {
    fn drop(&mut self) {
        for (from, to) in self.0.drain(..).rev() {
            let _ = fs::rename(to, from);
        }
    }
}
