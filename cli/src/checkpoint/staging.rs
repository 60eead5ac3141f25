//! Puts a downloaded checkpoint into the working folder, whole or not at all.

use std::{
    fs::{self, Permissions},
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::{
    archive::{
        BASELINE, CONVERSATION, FOLDER,
        unpack::{Failure, Unpacked, unpack},
    },
    conversation::transcripts::plain_files,
    manifest::Manifest,
    moves::Moves,
    places::{Places, STAGING},
};
use crate::files;

/// A checkpoint that has been unpacked beside the work. Dropping this removes what is left of it.
pub struct Staged {
    folder: TempDir,
    unpacked: Unpacked,
}

impl Staged {
    pub fn new(
        places: &Places,
        archive: impl Read,
        token: &CancellationToken,
    ) -> Result<Self, Failure> {
        // A supervisor that was killed while it restored has left this.
        let _ = fs::remove_dir_all(places.folder.join(STAGING));
        let folder = tempfile::Builder::new()
            .prefix(STAGING)
            .rand_bytes(0)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&places.folder)
            .with_context(|| format!("cannot write to {:?}", places.folder))?;
        let unpacked = unpack(archive, folder.path(), token)?;
        Ok(Self { folder, unpacked })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.unpacked.manifest
    }

    pub fn conversation(&self) -> PathBuf {
        self.folder.path().join(CONVERSATION)
    }

    /// Moves the work into the folder, after moving what is there to `aside`. The folder itself
    /// stays, since it is this process's working folder and may be a mount point.
    pub fn move_in(&self, places: &Places, aside: Option<&Path>) -> anyhow::Result<()> {
        let mut moves = Moves::default();
        if let Some(aside) = aside {
            files::create_folder(aside)?;
            for entry in fs::read_dir(&places.folder)?.collect::<Result<Vec<_>, _>>()? {
                if !places.is_foreign(&entry.path()) {
                    moves.rename(&entry.path(), &aside.join(entry.file_name()))?;
                }
            }
        }
        moves.merge(&self.folder.path().join(FOLDER), &places.folder)?;
        moves.keep();
        for (path, mode) in &self.unpacked.locked {
            // A folder that stays writable loses nothing.
            let _ = fs::set_permissions(places.folder.join(path), Permissions::from_mode(*mode));
        }
        Ok(())
    }

    /// Gives a retry the baseline of its chain's first run, so that its diff covers all of the work.
    pub fn install_baseline(&self, places: &Places) -> anyhow::Result<()> {
        let source = self.folder.path().join(BASELINE);
        for name in plain_files(&source, |_| true) {
            let target = places.baseline.join(&name);
            let parent = target.parent().unwrap_or(&places.baseline);
            files::create_folder(parent)?;
            let copy = tempfile::NamedTempFile::new_in(parent)?;
            fs::copy(source.join(name), &copy)?;
            copy.persist(target)?;
        }
        Ok(())
    }
}
