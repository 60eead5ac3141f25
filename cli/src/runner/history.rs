//! Which supervisors a thread has had on this runner, and when it was last in use.
//!
//! It is a folder with one empty file for each supervisor, so that a full disk does not stop a
//! launch. The folder's own time of modification is the time of the last use.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Context;

use crate::files;

const HISTORIES: &str = "history";

pub struct History {
    pub folder: PathBuf,
}

/// One supervisor that was started for a thread.
pub struct Entry {
    /// The name of its run's lock.
    pub run: String,
    /// The name of its spool and of its logs.
    pub instance: String,
}

impl History {
    /// `thread` is the hash of the thread's id.
    pub fn of(state: &Path, thread: &str) -> Self {
        Self {
            folder: state.join(HISTORIES).join(thread),
        }
    }

    pub fn add(&self, run: &str, instance: &str) -> anyhow::Result<()> {
        files::create_folder(&self.folder)?;
        let path = self.folder.join(format!("{run}.{instance}"));
        files::append(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(())
    }

    /// The thread is in use now. If this fails, the time of its last launch stands.
    pub fn touch(&self) {
        let _ = File::open(&self.folder).and_then(|file| file.set_modified(SystemTime::now()));
    }

    /// A thread that has no history yet counts as used now.
    pub fn read(&self) -> anyhow::Result<(SystemTime, Vec<Entry>)> {
        files::create_folder(&self.folder)?;
        let read = || -> std::io::Result<_> {
            let mut entries = Vec::new();
            for file in fs::read_dir(&self.folder)? {
                let name = file?.file_name();
                let parts = name.to_str().and_then(|name| name.split_once('.'));
                let parts = parts.filter(|(run, instance)| is_name(run) && is_name(instance));
                entries.extend(parts.map(|(run, instance)| Entry {
                    run: run.to_owned(),
                    instance: instance.to_owned(),
                }));
            }
            Ok((fs::metadata(&self.folder)?.modified()?, entries))
        };
        read().with_context(|| format!("cannot read {}", self.folder.display()))
    }
}

/// Whether it is a hash or an id, and so something that the runner has made.
pub fn is_name(name: &str) -> bool {
    name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}
