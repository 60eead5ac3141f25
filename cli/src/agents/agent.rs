//! Which agent to start, and which driver goes with it.

use std::{ffi::OsString, path::Path};

use anyhow::{Context, ensure};
use serde::Deserialize;

use super::{ag_ui, claude, codex, driver::Driver, opencode, plain, wiring::Wiring};
use crate::{events::clip, process::CommandLine};

#[derive(Clone, Debug)]
pub enum Agent {
    /// An agent CLI, with more arguments from the user.
    Known { cli: Cli, args: Vec<OsString> },
    /// A program and its arguments.
    Program { argv: Vec<OsString>, format: Format },
    /// A line for `/bin/sh`.
    Shell { line: String, format: Format },
}

/// An agent CLI that the supervisor knows how to start.
#[derive(Clone, Copy, Debug, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cli {
    Claude,
    Codex,
    Opencode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// Any text
    #[default]
    Lines,
    /// AG-UI events, one on each line
    AgUi,
    /// claude -p --output-format stream-json
    Claude,
    /// codex exec --json
    Codex,
    /// opencode run --format json
    Opencode,
}

impl Agent {
    /// Whether it is an agent CLI. Only those can resume a conversation.
    pub fn is_known(&self) -> bool {
        matches!(self, Self::Known { .. })
    }

    pub fn format(&self) -> Format {
        match self {
            Self::Known { cli, .. } => match cli {
                Cli::Claude => Format::Claude,
                Cli::Codex => Format::Codex,
                Cli::Opencode => Format::Opencode,
            },
            Self::Program { format, .. } | Self::Shell { format, .. } => *format,
        }
    }

    /// What the log calls it. Its arguments are left out, since they may hold secrets.
    pub fn name(&self) -> String {
        let name = match self {
            Self::Known { cli, .. } => Some(match cli {
                Cli::Claude => claude::PROGRAM.into(),
                Cli::Codex => codex::PROGRAM.into(),
                Cli::Opencode => opencode::PROGRAM.into(),
            }),
            Self::Program { argv, .. } => argv
                .first()
                .and_then(|path| Path::new(path).file_name())
                .map(|name| name.to_string_lossy()),
            Self::Shell { .. } => None,
        };
        clip(name.as_deref().unwrap_or("agent"), 100).into_owned()
    }

    /// `resume` is the id of the conversation to continue.
    pub fn command_line(
        &self,
        wiring: &Wiring,
        resume: Option<&str>,
    ) -> anyhow::Result<CommandLine> {
        // The id comes from an agent's output, and must not pass for an option.
        ensure!(
            !resume.is_some_and(|id| id.starts_with('-')),
            "a conversation's id cannot start with `-`"
        );
        Ok(match self {
            Self::Known { cli, args } => match cli {
                Cli::Claude => claude::command_line(wiring, args, resume),
                Cli::Codex => codex::command_line(wiring, args, resume),
                Cli::Opencode => opencode::command_line(wiring, args, resume)?,
            },
            Self::Program { argv, .. } => {
                let (program, args) = argv.split_first().context("the command is empty")?;
                CommandLine::new(program).with_args(args)
            }
            Self::Shell { line, .. } => CommandLine::shell(line),
        })
    }
}

impl Format {
    pub fn driver(self) -> Box<dyn Driver> {
        match self {
            Self::Lines => Box::new(plain::Plain),
            Self::AgUi => Box::<ag_ui::AgUi>::default(),
            Self::Claude => Box::<claude::Claude>::default(),
            Self::Codex => Box::<codex::Codex>::default(),
            Self::Opencode => Box::<opencode::Opencode>::default(),
        }
    }
}
