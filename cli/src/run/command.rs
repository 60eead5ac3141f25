//! The command lines and environments of what the supervisor starts.

use std::{
    env,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};
use serde_json::{Map, Value, json};

use crate::{
    config::{Agent, Cli, Config},
    output::{Format, clip},
    variables,
};

const MCP_URL: &str = "RUNWARDEN_MCP_URL";
const MCP_TOKEN: &str = "RUNWARDEN_MCP_TOKEN";
const OPENCODE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
/// The bridge's name in an agent's configuration.
const SERVER: &str = "runwarden";
/// Replaces an agent's own limit on a call, since the coordinator has the real ones. It is 23 days,
/// which a JavaScript timer can still hold.
const CALL_SECONDS: u64 = 2_000_000;

/// A command that has none of the supervisor's secrets, with its output piped.
pub fn program(name: impl AsRef<std::ffi::OsStr>, config: &Config) -> Command {
    let mut command = Command::new(name);
    for name in variables::WITHHELD.into_iter().chain([MCP_URL, MCP_TOKEN]) {
        command.env_remove(name);
    }
    command.envs(
        config
            .folder
            .as_ref()
            .map(|folder| ("RUNWARDEN_CONFIG_DIR", folder)),
    );
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

pub fn shell(line: &str, config: &Config) -> Command {
    let mut command = program("/bin/sh", config);
    command.args(["-c", line]);
    command
}

impl Agent {
    pub fn format(&self) -> Format {
        match self {
            Self::Known {
                cli: Cli::Claude, ..
            } => Format::Claude,
            Self::Known {
                cli: Cli::Codex, ..
            } => Format::Codex,
            Self::Known {
                cli: Cli::Opencode, ..
            } => Format::Opencode,
            Self::Program { format, .. } | Self::Shell { format, .. } => *format,
        }
    }

    /// What the log calls it. Arguments are left out, since they may hold secrets.
    pub(super) fn name(&self) -> String {
        let name = match self {
            Self::Known { cli, .. } => Some(cli.program().into()),
            Self::Program { argv, .. } => argv
                .first()
                .and_then(|path| Path::new(path).file_name())
                .map(|name| name.to_string_lossy()),
            Self::Shell { .. } => None,
        };
        clip(name.as_deref().unwrap_or("agent"), 100).into_owned()
    }

    pub(super) fn command(
        &self,
        config: &Config,
        relay: (&str, &str),
        resume: Option<&str>,
    ) -> anyhow::Result<Command> {
        let (url, token) = relay;
        let mut command = match self {
            Self::Shell { line, .. } => shell(line, config),
            Self::Program { argv, .. } => {
                let (name, args) = argv.split_first().context("the command is empty")?;
                let mut command = program(name, config);
                command.args(args);
                command
            }
            Self::Known { cli, args } => {
                let mut command = program(cli.program(), config);
                cli.configure(&mut command, url)?;
                command.args(args).args(cli.last_arguments(resume)?);
                command
            }
        };
        command.env(MCP_URL, url).env(MCP_TOKEN, token);
        bypass_proxy(&mut command);
        Ok(command)
    }
}

impl Cli {
    fn program(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Opencode => "opencode",
        }
    }

    /// Makes it headless and gives it the bridge. Only the bridge's tools are approved for it.
    fn configure(self, command: &mut Command, url: &str) -> anyhow::Result<()> {
        let timeout = CALL_SECONDS * 1000;
        match self {
            Self::Claude => {
                let headers = json!({"Authorization": format!("Bearer ${{{MCP_TOKEN}}}")});
                let server = json!({"type": "http", "url": url, "headers": headers, "alwaysLoad": true, "timeout": timeout});
                command
                    .args([
                        "--mcp-config",
                        &json!({"mcpServers": {SERVER: server}}).to_string(),
                    ])
                    .args(["--allowedTools", &format!("mcp__{SERVER}")])
                    .args([
                        "-p",
                        "--output-format",
                        "stream-json",
                        "--verbose",
                        "--include-partial-messages",
                        // Without this, only the hooks at the start of a session announce themselves.
                        "--include-hook-events",
                    ]);
            }
            Self::Codex => {
                command.args(["exec", "--json", "--skip-git-repo-check"]);
                for setting in [
                    format!(r#"url="{url}""#),
                    format!(r#"bearer_token_env_var="{MCP_TOKEN}""#),
                    r#"default_tools_approval_mode="approve""#.to_owned(),
                    "required=true".to_owned(),
                    format!("startup_timeout_sec={CALL_SECONDS}"),
                    format!("tool_timeout_sec={CALL_SECONDS}"),
                ] {
                    command.args(["-c", &format!("mcp_servers.{SERVER}.{setting}")]);
                }
            }
            Self::Opencode => {
                let given =
                    variables::text(OPENCODE_CONFIG).map(|text| serde_json::from_str(&text));
                let given = given
                    .transpose()
                    .with_context(|| format!("{OPENCODE_CONFIG} is not a JSON object"))?;
                let mut config: Map<String, Value> = given.unwrap_or_default();
                let servers = config.entry("mcp").or_insert(json!({})).as_object_mut();
                let headers = json!({"Authorization": format!("Bearer {{env:{MCP_TOKEN}}}")});
                servers.with_context(|| format!("`mcp` in {OPENCODE_CONFIG} is not an object"))?.insert(
                    SERVER.to_owned(),
                    json!({"type": "remote", "url": url, "oauth": false, "headers": headers, "timeout": timeout}),
                );
                command
                    .args(["run", "--format", "json"])
                    .env(OPENCODE_CONFIG, Value::from(config).to_string());
            }
        }
        Ok(())
    }

    fn last_arguments(self, resume: Option<&str>) -> anyhow::Result<Vec<&str>> {
        // The id comes from an agent's output, and must not pass for an option.
        ensure!(
            !resume.is_some_and(|id| id.starts_with('-')),
            "a conversation's id cannot start with `-`"
        );
        let (word, last) = match self {
            Self::Claude => ("--resume", None),
            Self::Codex => ("resume", Some("-")),
            Self::Opencode => ("--session", None),
        };
        Ok(resume
            .into_iter()
            .flat_map(|id| [word, id])
            .chain(last)
            .collect())
    }
}

/// A proxy cannot reach the relay.
fn bypass_proxy(command: &mut Command) {
    let is_proxy = |name: &str| {
        ["http_proxy", "https_proxy", "all_proxy"].contains(&&*name.to_ascii_lowercase())
    };
    if !env::vars_os().any(|(name, _)| name.to_str().is_some_and(is_proxy)) {
        return;
    }
    for (name, other) in [("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")] {
        match variables::text(name).or_else(|| variables::text(other)) {
            Some(hosts) if hosts == "*" => command.env(name, hosts),
            Some(hosts) => command.env(name, hosts + ",127.0.0.1"),
            None => command.env(name, "127.0.0.1"),
        };
    }
}
