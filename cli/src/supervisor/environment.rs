//! The environment variables of the processes that the supervisor starts.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::Context;
use runwarden::protocol::SecretValues;
use tempfile::TempDir;

use crate::{
    agents::{MCP_TOKEN, MCP_URL},
    process::CommandLine,
    variables,
};

pub struct Environment {
    pub config_folder: Option<PathBuf>,
    /// The run's metadata, as JSON.
    pub metadata: String,
    pub secrets: SecretValues,
    pub relay_url: String,
    pub relay_token: String,
    /// Holds the file that the agent's command line gives it.
    pub given_folder: Option<TempDir>,
}

impl Environment {
    /// A stage gets the run's metadata, and no stdin.
    pub fn stage(&self, line: CommandLine) -> Command {
        let mut command = self.command(line);
        command.env(variables::METADATA, &self.metadata);
        command.stdin(Stdio::null());
        command
    }

    /// `finish` is a stage that may call host tools, as the agent may.
    pub fn finish(&self, line: CommandLine) -> Command {
        let mut command = self.stage(line);
        self.give_relay(&mut command);
        command
    }

    pub fn agent(&mut self, mut line: CommandLine) -> anyhow::Result<Command> {
        let file = line.file.take();
        let mut command = self.command(line);
        if let Some(file) = file {
            let folder = tempfile::Builder::new()
                .prefix("runwarden-")
                .permissions(fs::Permissions::from_mode(0o700))
                .tempdir()
                .context("cannot make a temporary folder")?;
            let path = self.given_folder.insert(folder).path().join(file.name);
            fs::write(&path, file.text)
                .with_context(|| format!("cannot write {}", path.display()))?;
            command.env(file.variable, path);
        }
        self.give_relay(&mut command);
        Ok(command)
    }

    fn give_relay(&self, command: &mut Command) {
        command.env(MCP_URL, &self.relay_url);
        command.env(MCP_TOKEN, &self.relay_token);
        self.bypass_proxy(command);
    }

    /// Every process gets the run's secrets, and none gets the supervisor's own credentials.
    fn command(&self, line: CommandLine) -> Command {
        let mut command = Command::new(line.program);
        command.args(line.args);
        for name in variables::WITHHELD.into_iter().chain([MCP_URL, MCP_TOKEN]) {
            command.env_remove(name);
        }
        command.envs(&self.secrets.0).envs(line.variables);
        if let Some(folder) = &self.config_folder {
            command.env("RUNWARDEN_CONFIG_DIR", folder);
        }
        command
    }

    /// The relay listens on loopback, where a proxy cannot reach it.
    fn bypass_proxy(&self, command: &mut Command) {
        let is_proxy = |name: &str| {
            ["http_proxy", "https_proxy", "all_proxy"].contains(&&*name.to_ascii_lowercase())
        };
        // A proxy's address often holds a password, so it may come as one of the run's secrets.
        let is_secret = self.secrets.0.keys().any(|name| is_proxy(name));
        if !is_secret && !env::vars_os().any(|(name, _)| name.to_str().is_some_and(is_proxy)) {
            return;
        }
        let hosts = |name| {
            self.secrets
                .0
                .get(name)
                .cloned()
                .or_else(|| variables::text(name))
        };
        for (name, other) in [("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")] {
            match hosts(name).or_else(|| hosts(other)) {
                Some(hosts) if hosts == "*" => command.env(name, hosts),
                Some(hosts) => command.env(name, hosts + ",127.0.0.1"),
                None => command.env(name, "127.0.0.1"),
            };
        }
    }
}
