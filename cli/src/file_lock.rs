//! Locks on files, by which `runwarden` processes keep out of each other's folders.

use std::{
    fs::{File, TryLockError},
    path::Path,
};

use anyhow::Context;

use crate::files;

/// A lock that lasts until it is dropped or the process ends.
pub struct FileLock(File);

impl FileLock {
    /// Returns `None` if the file is already locked.
    pub fn try_take(path: &Path) -> anyhow::Result<Option<Self>> {
        Ok(try_open_locked(path)?.map(Self))
    }

    /// Takes a lock that others may share, but that keeps [`try_take`](Self::try_take) out.
    pub fn share(path: &Path) -> anyhow::Result<Self> {
        let file = files::append(path).and_then(|file| file.lock_shared().map(|()| Self(file)));
        file.with_context(|| format!("cannot lock {}", path.display()))
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough. A child that another thread is starting has a copy of every open
        // file until it runs its program, and the lock would last as long as that copy.
        let _ = self.0.unlock();
    }
}

/// Takes a lock that lasts as long as the file stays open in any process, so it can be handed to a
/// child. Returns `None` if the file is already locked.
pub fn try_open_locked(path: &Path) -> anyhow::Result<Option<File>> {
    let locked = files::append(path).and_then(|file| match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    });
    locked.with_context(|| format!("cannot lock {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_lock_is_free_even_while_a_starting_child_has_a_copy_of_its_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let takers: [fn(&Path) -> FileLock; 2] = [
            |path| FileLock::try_take(path).unwrap().unwrap(),
            |path| FileLock::share(path).unwrap(),
        ];
        for take in takers {
            let lock = take(&path);
            let _copy = lock.0.try_clone().unwrap();
            assert!(FileLock::try_take(&path).unwrap().is_none());
            drop(lock);
            assert!(FileLock::try_take(&path).unwrap().is_some());
        }
    }
}
