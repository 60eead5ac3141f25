//! Tells whether a file is still as it was.

use std::{
    fs::{File, Metadata},
    os::unix::fs::MetadataExt,
};

use serde::{Deserialize, Serialize};

use super::Failure;

/// Which file this is, and when it was last written.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    inode: u64,
    /// Seconds and nanoseconds.
    modified: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }

    /// Fails with [`Failure::Changed`] unless `file` still has this stamp.
    pub fn check(self, file: &File) -> Result<(), Failure> {
        if Self::of(&file.metadata()?) == self {
            Ok(())
        } else {
            Err(Failure::Changed)
        }
    }
}
