//! Deletes the folders and logs of threads that have been idle for a time.
//!
//! They are first renamed into the trash, which is quick, so that a launch never finds a folder that
//! is half deleted.

use std::{
    collections::HashSet,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::Context;

use super::history::{Entry, History, is_name};
use crate::{
    config::Config,
    file_lock::FileLock,
    files, names,
    state::{CHECKPOINTS, LOGS, RUNS, SPOOLS, THREADS},
    supervisor::has_kept_command,
    terminal::say,
};

const TRASH: &str = "trash";

pub struct Sweep<'a> {
    /// The runner's folder.
    pub folder: &'a Path,
    pub config: &'a Config,
    pub limit: Duration,
}

struct Thread {
    hash: String,
    history: History,
    last_used: SystemTime,
    entries: Vec<Entry>,
}

impl Sweep<'_> {
    /// Returns what went wrong. A thread stays if there is any doubt that it is idle.
    pub fn move_to_trash(&self, now: SystemTime) -> Vec<anyhow::Error> {
        match self.idle_threads(now) {
            Ok(idle) => Vec::from_iter(idle.iter().filter_map(|thread| self.discard(thread).err())),
            Err(error) => vec![error.context("cannot look for idle threads")],
        }
    }

    fn idle_threads(&self, now: SystemTime) -> anyhow::Result<Vec<Thread>> {
        let mut threads = Vec::new();
        for hash in self.names_in(THREADS)? {
            let history = History::of(self.folder, &hash);
            let (last_used, entries) = history.read()?;
            threads.push(Thread {
                hash,
                history,
                last_used,
                entries,
            });
        }
        // The names of the locks that are held, and of the spools, which exist until they are sent.
        let mut in_use = self.names_in(SPOOLS)?;
        for run in self.names_in(RUNS)? {
            if FileLock::try_take(&self.folder.join(RUNS).join(&run))?.is_none() {
                in_use.insert(run);
            }
        }
        let known = threads.iter().flat_map(Thread::names);
        let known = HashSet::<_>::from_iter(known);
        // An earlier release kept no history, so what it has left may belong to any thread without one.
        let has_unknown = in_use.iter().any(|name| !known.contains(name));

        threads.retain(|thread| {
            if thread.names().any(|name| in_use.contains(name)) {
                thread.history.touch();
                return false;
            }
            let idle = now.duration_since(thread.last_used).unwrap_or_default();
            let is_in_doubt = has_unknown && thread.entries.is_empty();
            idle >= self.limit && !is_in_doubt && !self.has_server(thread)
        });
        Ok(threads)
    }

    fn has_server(&self, thread: &Thread) -> bool {
        let place = self.folder.join(THREADS).join(&thread.hash).canonicalize();
        place.is_ok_and(|place| has_kept_command(self.folder, &place, self.config))
    }

    /// The note of the conversation stays, so that the thread's next run can tell what it has lost.
    fn discard(&self, thread: &Thread) -> anyhow::Result<()> {
        let trash = self.folder.join(TRASH);
        files::create_folder(&trash)?;
        let workspace = self.folder.join(THREADS).join(&thread.hash);
        let logs = thread.entries.iter();
        let logs = logs.map(|entry| self.folder.join(LOGS).join(&entry.instance));
        let notes = [
            self.folder.join(CHECKPOINTS).join(&thread.hash),
            thread.history.folder.clone(),
        ];
        for path in [workspace.clone()].into_iter().chain(logs).chain(notes) {
            match fs::rename(&path, trash.join(names::id())) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                moved => moved.with_context(|| format!("cannot delete {}", path.display()))?,
            }
        }
        say(format_args!(
            "deleted {}, which was idle",
            workspace.display()
        ));
        Ok(())
    }

    /// What the runner has made in one of its folders.
    fn names_in(&self, part: &str) -> io::Result<HashSet<String>> {
        let files = match fs::read_dir(self.folder.join(part)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(HashSet::new()),
            files => files?.collect::<io::Result<Vec<_>>>()?,
        };
        let names = files
            .iter()
            .filter_map(|file| file.file_name().into_string().ok());
        Ok(names.filter(|name| is_name(name)).collect())
    }
}

impl Thread {
    fn names(&self) -> impl Iterator<Item = &String> {
        let entries = self.entries.iter();
        entries.flat_map(|entry| [&entry.run, &entry.instance])
    }
}

/// Returns what could not be deleted. It may take long.
pub fn empty_trash(folder: &Path) -> Vec<anyhow::Error> {
    let items = fs::read_dir(folder.join(TRASH))
        .into_iter()
        .flatten()
        .flatten();
    let problems = items.map(|item| item.path()).filter_map(|path| {
        let removed = fs::remove_dir_all(&path).or_else(|_| {
            unlock(&path);
            fs::remove_dir_all(&path)
        });
        removed
            .with_context(|| format!("cannot delete {}", path.display()))
            .err()
    });
    problems.collect()
}

/// Makes every folder in `path` writable. Some tools, such as Go's, leave theirs read-only.
fn unlock(path: &Path) {
    let mut paths = vec![path.to_owned()];
    while let Some(path) = paths.pop() {
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let _ = fs::set_permissions(&path, fs::Permissions::from_mode(0o700));
            let inside = fs::read_dir(&path).into_iter().flatten().flatten();
            paths.extend(inside.map(|item| item.path()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;

    const LIMIT: Duration = Duration::from_secs(3600);

    struct Runner(tempfile::TempDir);

    impl Runner {
        fn new() -> Self {
            let runner = Self(tempfile::tempdir().unwrap());
            fs::create_dir(runner.0.path().join(RUNS)).unwrap();
            runner
        }

        fn path(&self, part: &str, name: &str) -> PathBuf {
            self.0.path().join(part).join(names::hash(name))
        }

        fn make(&self, part: &str, name: &str) {
            fs::create_dir_all(self.path(part, name).join("inside")).unwrap();
        }

        /// A thread, its one run and that run's supervisor all have this name.
        fn add_thread(&self, name: &str) {
            self.make(THREADS, name);
            self.make(LOGS, name);
            let hash = names::hash(name);
            History::of(self.0.path(), &hash).add(&hash, &hash).unwrap();
        }

        fn sweep(&self, after: Duration) {
            let sweep = Sweep {
                folder: self.0.path(),
                config: &Config::default(),
                limit: LIMIT,
            };
            assert!(sweep.move_to_trash(SystemTime::now() + after).is_empty());
            assert!(empty_trash(self.0.path()).is_empty());
        }

        fn has(&self, name: &str) -> [bool; 2] {
            [THREADS, LOGS].map(|part| self.path(part, name).exists())
        }
    }

    #[test]
    fn only_a_thread_that_is_idle_and_has_nothing_unsent_is_deleted() {
        let runner = Runner::new();
        for name in ["idle", "live", "unsent"] {
            runner.add_thread(name);
        }
        let _lock = FileLock::try_take(&runner.path(RUNS, "live")).unwrap();
        runner.make(SPOOLS, "unsent");
        let foreign = runner.0.path().join(THREADS).join("my notes");
        fs::create_dir(&foreign).unwrap();

        runner.sweep(LIMIT / 2);
        assert_eq!(runner.has("idle"), [true; 2]);
        runner.sweep(2 * LIMIT);
        assert_eq!(runner.has("idle"), [false; 2]);
        assert_eq!([runner.has("live"), runner.has("unsent")], [[true; 2]; 2]);
        assert!(foreign.exists());
    }

    #[test]
    fn a_thread_of_an_earlier_release_waits_for_the_spools_that_may_be_its_own() {
        let runner = Runner::new();
        runner.make(THREADS, "old");
        runner.make(SPOOLS, "unknown");
        runner.sweep(2 * LIMIT);
        assert!(runner.has("old")[0]);
        fs::remove_dir_all(runner.path(SPOOLS, "unknown")).unwrap();
        runner.sweep(2 * LIMIT);
        assert!(!runner.has("old")[0]);
    }

    #[test]
    fn a_read_only_folder_goes_too_but_not_what_a_link_leads_to() {
        let runner = Runner::new();
        runner.add_thread("idle");
        runner.make("elsewhere", "kept");
        let inside = runner.path(THREADS, "idle").join("inside");
        std::os::unix::fs::symlink(runner.path("elsewhere", "kept"), inside.join("link")).unwrap();
        fs::set_permissions(&inside, fs::Permissions::from_mode(0o500)).unwrap();
        runner.sweep(2 * LIMIT);
        assert_eq!(
            fs::read_dir(runner.0.path().join(TRASH)).unwrap().count(),
            0
        );
        assert!(runner.path("elsewhere", "kept").join("inside").exists());
    }
}
