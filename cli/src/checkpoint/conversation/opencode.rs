//! OpenCode's conversations.
//!
//! It keeps all of them, and its credentials too, in one database. So that file is never copied, and
//! its own `export` and `import` commands move one conversation.

use std::{
    ffi::OsStr,
    fs::File,
    io::{Read, Seek},
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, bail};

use crate::{
    process::{Process, Status, Tree},
    variables,
};

pub const PROGRAM: &str = "opencode";
/// The name of the export in a checkpoint.
pub const EXPORT: &str = "opencode.json";
const PATIENCE: Duration = Duration::from_secs(60);

/// The command was ended by a signal, as happens to every process when the agent is stopped.
#[derive(Debug)]
pub struct Killed;

impl std::fmt::Display for Killed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("opencode was killed")
    }
}

/// Ends the command if nobody waits for it any longer.
struct Running(Process);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.terminate();
    }
}

pub async fn export(tree: &Tree, folder: &Path, id: &str, into: &Path) -> anyhow::Result<()> {
    let out = File::create(into).with_context(|| format!("cannot write {into:?}"))?;
    run(tree, folder, "export", id.as_ref(), out.into()).await
}

/// OpenCode files the conversation under `folder`, wherever it was before.
pub async fn import(tree: &Tree, folder: &Path, file: &Path) -> anyhow::Result<()> {
    run(tree, folder, "import", file.as_ref(), Stdio::null()).await
}

async fn run(
    tree: &Tree,
    folder: &Path,
    verb: &str,
    argument: &OsStr,
    out: Stdio,
) -> anyhow::Result<()> {
    let mut errors = tempfile::tempfile()?;
    let mut command = Command::new(PROGRAM);
    command.arg(verb).arg(argument).current_dir(folder);
    command.stdin(Stdio::null()).stdout(out);
    command.stderr(errors.try_clone()?);
    for name in variables::WITHHELD {
        command.env_remove(name);
    }
    let (process, _) = tree.spawn(&mut command).context("cannot start opencode")?;
    let running = Running(process);
    match tokio::time::timeout(PATIENCE, running.0.exited()).await {
        Ok(Status::SUCCESS) => Ok(()),
        Ok(Status::Signal(_)) => bail!(Killed),
        Ok(status) => {
            let mut said = Vec::new();
            errors.rewind()?;
            errors.take(1000).read_to_end(&mut said)?;
            let said = String::from_utf8_lossy(&said);
            bail!("`opencode {verb}` {status}: {}", said.trim())
        }
        Err(_) => bail!("`opencode {verb}` took more than a minute"),
    }
}
