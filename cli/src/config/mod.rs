//! `runwarden.toml`: what to do before the agent, which agent to start, and what to hand in after it.

mod source;
#[cfg(test)]
mod tests;

use std::{num::NonZeroU16, path::PathBuf, time::Duration};

use anyhow::{anyhow, bail};
use clap::ValueEnum;
use runwarden::protocol::Limit;
use serde::{Deserialize, Serialize};
pub use source::Source;

use crate::{
    agents::{Agent, Cli, Format, Permissions},
    collect::Pattern,
};

const FOREGROUND_TIMEOUT: Limit = Limit::After(Duration::from_secs(60));

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub setup: Option<String>,
    pub mcp_packages: Vec<String>,
    pub start: Option<String>,
    #[serde(rename = "command")]
    pub commands: Vec<Command>,
    agent: Option<ChosenAgent>,
    pub finish: Option<String>,
    pub artifacts: Vec<Pattern>,
    pub diff: bool,
    checkpoint: Option<Limit>,
    /// The file that it was read from.
    #[serde(skip)]
    pub path: Option<PathBuf>,
}

/// The options of `run` and `serve` that add to what the config file hands in.
#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
pub struct FileOptions {
    /// Upload the files that match, such as 'out/**/*.mp4', however the run ends; may be repeated
    #[arg(long, value_name = "GLOB")]
    artifact: Vec<Pattern>,
    /// Upload changes.patch: all that changed in the folder since the agent started
    #[arg(long)]
    diff: bool,
    /// Save the folder and the conversation this often, such as 5m, and at the end; or none
    #[arg(long, value_name = "DURATION")]
    checkpoint: Option<Limit>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[command]] table with `run`")]
pub struct Command {
    pub run: String,
    #[serde(default)]
    pub background: bool,
    pub port: Option<NonZeroU16>,
    timeout: Option<Limit>,
    #[serde(default)]
    pub keep: bool,
}

impl Config {
    pub fn with(mut self, options: FileOptions) -> Self {
        self.artifacts.extend(options.artifact);
        self.diff |= options.diff;
        self.checkpoint = options.checkpoint.or(self.checkpoint);
        self
    }

    /// The folder that the file is in.
    pub fn folder(&self) -> Option<PathBuf> {
        Some(self.path.as_ref()?.parent()?.to_owned())
    }

    pub fn checkpoint_interval(&self) -> Option<Duration> {
        self.checkpoint?.duration()
    }

    /// Whether a run has anything to do once its agent has gone.
    pub fn collects(&self) -> bool {
        self.finish.is_some()
            || !self.artifacts.is_empty()
            || self.diff
            || self.checkpoint_interval().is_some()
    }

    /// Its agent and that agent's permissions, for which `flag` takes the place of the file's own.
    pub fn agent(&self, flag: Option<Permissions>) -> Option<(Agent, Permissions)> {
        let chosen = self.agent.as_ref()?;
        Some((chosen.agent.clone(), flag.unwrap_or(chosen.permissions)))
    }
}

impl Command {
    pub fn limit(&self) -> Limit {
        let default = if self.background {
            Limit::Never
        } else {
            FOREGROUND_TIMEOUT
        };
        self.timeout.unwrap_or(default)
    }
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an [agent] table with `name` or `run`"
)]
struct AgentTable {
    name: Option<Word<Cli>>,
    args: Option<Vec<String>>,
    run: Option<String>,
    format: Option<Word<Format>>,
    permissions: Option<Word<Permissions>>,
}

/// A value that is read as its flag's is, in any letter case.
#[derive(Deserialize)]
#[serde(try_from = "String", bound = "T: ValueEnum")]
struct Word<T>(T);

impl<T: ValueEnum> TryFrom<String> for Word<T> {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        T::from_str(text.trim(), true).map(Self).map_err(|_| {
            let values = T::value_variants().iter().filter_map(T::to_possible_value);
            let names = Vec::from_iter(values.map(|value| value.get_name().to_owned()));
            anyhow!("{text:?} is not one of {}", names.join(", "))
        })
    }
}

/// An `[agent]` table whose keys go together.
#[derive(Debug, Deserialize)]
#[serde(try_from = "AgentTable")]
struct ChosenAgent {
    agent: Agent,
    permissions: Permissions,
}

impl TryFrom<AgentTable> for ChosenAgent {
    type Error = anyhow::Error;

    fn try_from(table: AgentTable) -> anyhow::Result<Self> {
        let agent = match (table.name, table.args, table.run, table.format) {
            (Some(Word(cli)), args, None, None) => Agent::Known {
                cli,
                args: args.into_iter().flatten().map(Into::into).collect(),
            },
            (None, None, Some(line), format) => Agent::Shell {
                line,
                format: format.map(|word| word.0).unwrap_or_default(),
            },
            _ => bail!("[agent] takes either `name` and `args`, or `run` and `format`"),
        };
        let permissions = table.permissions.map(|word| word.0).unwrap_or_default();
        Ok(Self { agent, permissions })
    }
}
