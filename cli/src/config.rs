//! `runwarden.toml`: what to do before the agent, and which agent to start.

use std::{
    num::NonZeroU16,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use clap::ValueEnum;
use runwarden::protocol::Limit;
use serde::{Deserialize, Serialize};

use crate::agents::{Agent, Cli, Format, Permissions};

const FOREGROUND_TIMEOUT: Limit = Limit::After(Duration::from_secs(60));

/// A config file as it was when it was read.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    path: PathBuf,
    text: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub setup: Option<String>,
    pub mcp_packages: Vec<String>,
    pub start: Option<String>,
    #[serde(rename = "command")]
    pub commands: Vec<Command>,
    agent: Option<ChosenAgent>,
    /// The folder that the file is in.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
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

impl Source {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let path = std::path::absolute(path)?;
        Ok(Self { path, text })
    }

    pub fn parse(&self) -> anyhow::Result<Config> {
        let path = self.path.display();
        // In a script of several lines, the shell would take a carriage return for part of a word.
        let text = self.text.replace("\r\n", "\n");
        let mut config: Config = toml::from_str(&text).map_err(|error| {
            let (index, why) = wrong_brackets(&text).unwrap_or_else(|| {
                let before = text.bytes().take(error.span().map_or(0, |span| span.start));
                (
                    before.filter(|byte| *byte == b'\n').count(),
                    error.message(),
                )
            });
            anyhow!("{path}, line {}: {why}", index + 1)
        })?;
        for Command {
            run,
            keep,
            background,
            ..
        } in &config.commands
        {
            ensure!(
                *background || !keep,
                "{path}: the command {run:?} has `keep`, which needs `background = true`"
            );
        }
        config.folder = self.path.parent().map(Path::to_owned);
        Ok(config)
    }
}

/// Finds a table header with the wrong number of brackets, which the TOML parser explains badly.
/// Returns the index of its line, and what to write instead.
fn wrong_brackets(text: &str) -> Option<(usize, &'static str)> {
    text.lines()
        .enumerate()
        .find_map(|(index, line)| match line.trim() {
            "[command]" => Some((index, "write [[command]], since there may be several")),
            "[[agent]]" => Some((index, "write [agent], since there is only one")),
            _ => None,
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> anyhow::Result<Config> {
        let source = Source {
            path: "/c/runwarden.toml".into(),
            text: text.to_owned(),
        };
        source.parse()
    }

    #[test]
    fn an_unset_timeout_none_and_a_duration_are_three_things() {
        for (keys, limit) in [
            ("", "1m"),
            ("timeout = 'none'", "none"),
            ("timeout = '10m'", "10m"),
            ("background = true", "none"),
            ("background = true\ntimeout = '60s'", "1m"),
        ] {
            let config = parse(&format!("[[command]]\nrun = 'x'\n{keys}")).unwrap();
            assert_eq!(config.commands[0].limit().to_string(), limit, "{keys}");
        }
    }

    #[test]
    fn a_file_from_windows_gives_the_shell_plain_lines() {
        let config = parse("\u{feff}setup = '''\r\ncd app\r\nmake\r\n'''\r\n").unwrap();
        assert_eq!(config.setup.unwrap(), "cd app\nmake\n");
    }

    #[test]
    fn an_agents_words_may_be_in_any_case_and_the_flag_wins() {
        for keys in ["name = 'Gemini'", "run = 'x'\nformat = 'ACP'"] {
            let config = parse(&format!("[agent]\n{keys}\npermissions = ' Ask'")).unwrap();
            let (agent, permissions) = config.agent(None).unwrap();
            assert_eq!(
                (agent.format(), permissions),
                (Format::Acp, Permissions::Ask)
            );
            let (_, permissions) = config.agent(Some(Permissions::Deny)).unwrap();
            assert_eq!(permissions, Permissions::Deny);
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_place() {
        for (text, expected) in [
            ("\nsetpu = 'x'", "line 2: unknown field `setpu`"),
            (
                "[[command]]\nrun = 'x'\ntimeout = 60",
                "line 3: invalid type",
            ),
            ("[[command]]\nrun = 'x'\ntimeout = '0s'", r#"such as "90s""#),
            ("[[command]]\nrun = 'x'\nport = 0", "line 3"),
            (
                "[[command]]\nrun = 'x'\nkeep = true",
                "needs `background = true`",
            ),
            ("[agent]\nname = 'claude'\nrun = 'x'", "either `name`"),
            (
                "[agent]\nname = 'codex'\npermissions = 'yes'",
                "line 3: \"yes\" is not one of deny, ask, allow",
            ),
            ("setup = ", "line 1"),
            ("\r\n[command]\r\nrun = 'x'", "line 2: write [[command]]"),
            ("[[agent]]\nrun = 'x'", "write [agent]"),
            ("agent = 'claude'", "an [agent] table with `name`"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(
                error.contains(expected) && error.starts_with("/c/"),
                "{error}"
            );
        }
    }
}
