//! Checkpoints on real folders and real git repositories. The coordinator's side of them is tested
//! in `tests/e2e/cli/checkpoints.test.js`.

mod briefing;
mod changes;
mod conversations;
mod folders;
mod git;
mod lineage;
mod restoring;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::{
    capture::Capture,
    conversation::Gathered,
    manifest::{self, Manifest},
    places::Places,
    scan::{Role, Scan},
    staging::Staged,
};
use crate::homes::Homes;

/// A sandbox with the folders `work`, `home` and `state`.
struct Site {
    root: TempDir,
    places: Places,
}

impl Site {
    fn new() -> Self {
        Self::with("work", "home", "state")
    }

    fn with(folder: &str, home: &str, state: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let path = |name| root.path().join(name);
        fs::create_dir_all(path(folder)).unwrap();
        let places = Places::new(
            &path(folder),
            &path(state),
            Some(&path(folder).join("runwarden.toml")),
            path("baseline"),
            Homes::new(path(home), |_| None),
        );
        Self { root, places }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.places.folder.join(name)
    }

    /// Runs a script in the working folder, and returns its output.
    fn sh(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command
            .args(["-ec", script])
            .current_dir(&self.places.folder);
        command
            .env_clear()
            .env("PATH", std::env::var("PATH").unwrap());
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "Tester");
            command.env(format!("GIT_{role}_EMAIL"), "tester@example.com");
        }
        let output = command.output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{script}: {errors}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn scan(&self) -> Scan {
        Scan::of(&self.places).unwrap()
    }

    /// The files outside `.git` that a checkpoint would hold.
    fn saved_files(&self) -> Vec<String> {
        let items = self.scan().items.into_iter();
        let files = items.filter(|item| item.role == Role::Work && !item.stamp.is_folder());
        files.map(|item| item.path.display().to_string()).collect()
    }

    fn fingerprint(&self) -> String {
        let scan = self.scan();
        scan.settle();
        scan.fingerprint(b"")
    }

    fn capture(&self) -> Capture {
        Capture {
            places: self.places.clone(),
            manifest: manifest(),
            conversation: Gathered::default(),
            limit: u64::MAX,
        }
    }

    fn archive(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.capture().write(&mut bytes, &token()).unwrap();
        bytes
    }

    fn restore(&self, archive: &[u8]) {
        let staged = Staged::new(&self.places, archive, &token()).unwrap();
        staged.move_in(&self.places, None).unwrap();
    }

    /// A new sandbox, restored from this one.
    fn restored(&self) -> Self {
        let other = Self::new();
        other.restore(&self.archive());
        other
    }
}

fn manifest() -> Manifest {
    Manifest {
        version: manifest::VERSION,
        first_run_id: "run_1".to_owned(),
        folder: "/work".to_owned(),
        remembered: None,
    }
}

fn token() -> CancellationToken {
    CancellationToken::new()
}

fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// Bytes that do not compress.
fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

/// Changes a few bytes, and sometimes the length.
fn mutate(bytes: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..bytes.len());
        bytes[at] = random.u8(..);
    }
    if random.u8(..4) == 0 {
        bytes.truncate(random.usize(..bytes.len()));
    }
    bytes
}
