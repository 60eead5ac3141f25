//! Runs git, untouched by the user's settings.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{io::AsyncReadExt, net::unix::pipe};

/// The supervisor's reaper takes the exit status of every child. So a shell passes git's on, as the
/// last line of stderr.
const SCRIPT: &str = r#"git "$@"; printf '\n%d' $? >&2"#;
const NOT_INSTALLED: &str = "127";

/// These outrank the repository's own settings.
const SETTINGS: [&str; 8] = [
    "core.excludesFile=/dev/null",
    "core.fsmonitor=false",
    // In a container, the folder often belongs to another user.
    "safe.directory=*",
    // A name such as `git~1` is harmless here.
    "core.protectNTFS=false",
    // What is written lives only as long as a run, so speed counts for more than size.
    "core.compression=1",
    "pack.window=0",
    "user.name=runwarden",
    "user.email=runwarden@localhost",
];

#[derive(Clone)]
pub struct Git {
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
}

pub struct Output {
    pub stdout: Vec<u8>,
    /// What git had to say although it succeeded.
    pub stderr: String,
}

impl Git {
    /// Runs in `folder`, on the repository that git finds from there.
    pub fn in_repository(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            variables: Vec::new(),
        }
    }

    /// Sets an environment variable.
    pub fn with(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().to_owned()));
        self
    }

    /// Returns what git printed.
    pub async fn run(&self, args: &[impl AsRef<OsStr>]) -> anyhow::Result<Vec<u8>> {
        Ok(self.run_with(args, None, None).await?.stdout)
    }

    /// Returns the first word that git printed, such as an object's id.
    pub async fn word(&self, args: &[impl AsRef<OsStr>]) -> anyhow::Result<String> {
        let printed = String::from_utf8(self.run(args).await?)?;
        let word = printed.split_whitespace().next();
        Ok(word.context("git printed nothing")?.to_owned())
    }

    /// Dropping the future kills git.
    pub async fn run_with(
        &self,
        args: &[impl AsRef<OsStr>],
        stdin: Option<File>,
        stdout: Option<File>,
    ) -> anyhow::Result<Output> {
        let mut child = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "sh"])
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
            .args(args)
            .current_dir(&self.folder)
            // Without `HOME`, git reads none of the user's settings.
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_ATTR_NOSYSTEM", "1")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .envs(self.variables.iter().cloned())
            .stdin(stdin.map_or_else(Stdio::null, Stdio::from))
            .stdout(stdout.map_or_else(Stdio::piped, Stdio::from))
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot run git in {}", self.folder.display()))?;
        let mut group = KillOnDrop(Some(Pid::from_child(&child)));
        let (stdout, stderr) =
            tokio::try_join!(read(child.stdout.take()), read(child.stderr.take()))?;
        group.0 = None;

        let stderr = String::from_utf8_lossy(&stderr);
        let (said, status) = stderr.rsplit_once('\n').unwrap_or_default();
        let stderr = said.trim().to_owned();
        match status {
            "0" => Ok(Output { stdout, stderr }),
            NOT_INSTALLED => bail!("git is not installed, or not in PATH"),
            _ if stderr.is_empty() => bail!("git stopped without saying why"),
            _ => bail!("git says: {}", stderr.replace('\n', "; ")),
        }
    }
}

async fn read(pipe: Option<impl Into<OwnedFd>>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        let mut pipe = pipe::Receiver::from_owned_fd(pipe.into())?;
        pipe.read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

struct KillOnDrop(Option<Pid>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
