//! Collecting in real folders, with the real git, against a stand-in for the coordinator.

mod diff;
mod outbox;
mod search;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use super::{Access, Collector, Settings, Warning};
use crate::{homes::Homes, transfer::tests::coordinator::Coordinator};

/// A folder that holds the working folder `work` and the state folder `state`.
struct Sandbox(TempDir);

impl Sandbox {
    /// `script` prepares the working folder.
    fn new(script: &str) -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        fs::create_dir(sandbox.path("work")).unwrap();
        sandbox.sh(script);
        sandbox
    }

    fn path(&self, inside: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(inside)
    }

    /// Runs a script in the working folder, and returns what it printed.
    fn sh(&self, script: &str) -> String {
        sh(&self.path("work"), script)
    }

    fn settings(&self, patterns: &[&str], diff: bool) -> Settings {
        Settings {
            folder: self.path("work"),
            state: self.path("state"),
            homes: Homes::new(self.path("work"), |_| None),
            global_ignore: Some(self.path("ignore")),
            spool: self.path("state/spool/instance"),
            patterns: patterns.iter().map(|text| text.parse().unwrap()).collect(),
            diff,
            first_run_id: "run_1".to_owned(),
            has_retries: false,
        }
    }
}

fn sh(folder: &Path, script: &str) -> String {
    let git = "git() { command git -c user.name=a -c user.email=a@a.test \"$@\"; }";
    let output = Command::new("sh")
        .args(["-ec", &format!("{git}\n{script}")])
        .current_dir(folder)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{script}\n{stdout}{stderr}");
    stdout
}

fn access(coordinator: &Coordinator) -> Access {
    Access {
        agent_url: coordinator.url.clone(),
        instance: "instance".to_owned(),
        agent_token: "token".to_owned(),
    }
}

async fn hand_in(collector: &Collector, coordinator: &Coordinator) -> Vec<Warning> {
    collector.upload(&coordinator.remote(None)).await;
    collector.close(access(coordinator), false).await
}

/// Checks the warnings' codes, and a piece of each message.
#[track_caller]
fn assert_warns(warnings: &[Warning], expected: &[(&str, &str)]) {
    let fits = |(warning, (code, piece)): (&Warning, &(&str, &str))| {
        warning.code == *code && warning.message.contains(piece)
    };
    let all_fit = warnings.len() == expected.len() && warnings.iter().zip(expected).all(fits);
    assert!(all_fit, "{warnings:#?}");
}
