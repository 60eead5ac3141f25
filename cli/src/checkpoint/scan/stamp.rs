//! What the file system says of a file, which changes whenever the file does.

use std::{
    fs::Metadata,
    os::unix::fs::MetadataExt,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use sha2::{Digest, Sha256};

/// File times come from a clock that moves in steps of up to 10 ms.
const TICK: Duration = Duration::from_millis(20);
/// The step of a file system that keeps only whole seconds.
const COARSE_TICK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    /// The type and the permissions.
    pub mode: u32,
    pub size: u64,
    /// In seconds.
    pub modified: u64,
    /// The inode's change time, which no program can set back.
    changed: Duration,
    inode: u64,
}

impl Stamp {
    pub fn of(meta: &Metadata) -> Self {
        let nanoseconds = u32::try_from(meta.ctime_nsec()).unwrap_or(0);
        Self {
            mode: meta.mode(),
            size: meta.len(),
            modified: meta.mtime().try_into().unwrap_or(0),
            changed: Duration::new(meta.ctime().try_into().unwrap_or(0), nanoseconds),
            inode: meta.ino(),
        }
    }

    pub fn is_folder(&self) -> bool {
        self.mode & libc::S_IFMT == libc::S_IFDIR
    }

    pub fn is_link(&self) -> bool {
        self.mode & libc::S_IFMT == libc::S_IFLNK
    }

    /// A folder's times are left out, since ignored files change them too.
    pub fn add_to(&self, digest: &mut Sha256) {
        digest.update(self.mode.to_le_bytes());
        if !self.is_folder() {
            for number in [self.size, self.modified, self.inode] {
                digest.update(number.to_le_bytes());
            }
            digest.update(self.changed.as_nanos().to_le_bytes());
        }
    }

    /// For how much longer another write could leave this stamp as it is.
    pub fn unsettled_for(&self, now: SystemTime) -> Duration {
        let tick = match self.changed.subsec_nanos() {
            0 => COARSE_TICK + TICK,
            _ => TICK,
        };
        let now = now.duration_since(UNIX_EPOCH).unwrap_or_default();
        (self.changed + tick).saturating_sub(now).min(tick)
    }
}
