//! Which agent to start, and which driver goes with it.

use std::{ffi::OsString, path::Path};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;

use super::{
    acp, ag_ui, claude, codex,
    conversation::Conversation,
    driver::Driver,
    gemini, opencode,
    permissions::Permissions,
    plain,
    session::Session,
    two_way::{Start, TwoWay},
    wiring::Wiring,
};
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
    Gemini,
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
    /// The Agent Client Protocol
    Acp,
}

impl Agent {
    /// Whether it is an agent CLI or speaks ACP. Only those can resume a conversation, and they
    /// never read the supervisor's own stdin.
    pub fn is_known(&self) -> bool {
        matches!(self, Self::Known { .. }) || self.format() == Format::Acp
    }

    /// Whether it takes messages and interrupts while it works.
    pub fn is_two_way(&self) -> bool {
        self.is_known() && self.one_way_reason().is_none()
    }

    /// Whether it is known to report its tokens after each request to the model. Any other agent
    /// may do so only at the end of a turn, or never.
    pub fn has_live_usage(&self) -> bool {
        match self {
            Self::Known {
                cli: Cli::Codex, ..
            } => self.is_two_way(),
            _ => matches!(self.format(), Format::Claude | Format::Opencode),
        }
    }

    /// Why an agent CLI gets its one-way command line, where any argument keeps its meaning.
    fn one_way_reason(&self) -> Option<String> {
        let Self::Known { cli, args } = self else {
            return None;
        };
        let unknown = match cli {
            Cli::Claude => claude::unknown_argument(args),
            Cli::Codex => codex::unknown_argument(args),
            Cli::Opencode => opencode::unknown_argument(args),
            Cli::Gemini => None,
        }?;
        let name = self.name();
        Some(format!(
            "{name} was given {unknown}, which Runwarden passes on only in one-way mode"
        ))
    }

    /// Fails if its prompts cannot be answered in this way.
    pub fn check(&self, permissions: Permissions) -> anyhow::Result<()> {
        if permissions == Permissions::Deny || self.is_two_way() {
            return Ok(());
        }
        let reason = self.one_way_reason();
        let reason = reason.unwrap_or_else(|| "only --agent and --format acp have them".to_owned());
        bail!(
            "the permissions `ask` and `allow` need an agent whose prompts can be answered: {reason}"
        )
    }

    pub fn format(&self) -> Format {
        match self {
            Self::Known { cli, .. } => match cli {
                Cli::Claude => Format::Claude,
                Cli::Codex => Format::Codex,
                Cli::Opencode => Format::Opencode,
                Cli::Gemini => Format::Acp,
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
                Cli::Gemini => gemini::PROGRAM.into(),
            }),
            Self::Program { argv, .. } => argv
                .first()
                .and_then(|path| Path::new(path).file_name())
                .map(|name| name.to_string_lossy()),
            Self::Shell { .. } => None,
        };
        clip(name.as_deref().unwrap_or("agent"), 100).into_owned()
    }

    /// What to start, and the session for that process. `resume` is the conversation to continue.
    pub fn prepare(
        &self,
        wiring: &Wiring,
        resume: Option<Conversation>,
    ) -> anyhow::Result<(CommandLine, Session)> {
        let id = resume.as_ref().map(|conversation| &*conversation.id);
        // The id comes from an agent's output, and must not pass for an option.
        ensure!(
            !id.is_some_and(|id| id.starts_with('-')),
            "a conversation's id cannot start with `-`"
        );
        let start = Start {
            wiring,
            args: match self {
                Self::Known { args, .. } => args,
                _ => &[],
            },
            resume: id,
        };
        if self.is_two_way() {
            let (line, driver) = self.two_way(&start)?;
            return Ok((line, Session::two_way(driver, wiring.permissions, resume)));
        }
        let line = self.plain_line(&start)?;
        let driver = self
            .format()
            .driver()
            .context("the format is not one-way")?;
        let session = Session::for_agent(driver, resume);
        Ok((line, session.with_one_way_reason(self.one_way_reason())))
    }

    fn two_way(&self, start: &Start<'_>) -> anyhow::Result<(CommandLine, Box<dyn TwoWay>)> {
        let Self::Known { cli, .. } = self else {
            return Ok((self.plain_line(start)?, acp::driver(start)));
        };
        match cli {
            Cli::Claude => Ok(claude::two_way(start)),
            Cli::Codex => codex::two_way(start),
            Cli::Opencode => opencode::two_way(start),
            Cli::Gemini => gemini::two_way(start),
        }
    }

    /// An agent CLI's one-way command line, or the user's own command.
    fn plain_line(&self, start: &Start<'_>) -> anyhow::Result<CommandLine> {
        let Start {
            wiring,
            args,
            resume,
        } = *start;
        Ok(match self {
            Self::Known { cli, .. } => match cli {
                Cli::Claude => claude::command_line(wiring, args, resume),
                Cli::Codex => codex::command_line(wiring, args, resume),
                Cli::Opencode => opencode::command_line(wiring, args, resume)?,
                Cli::Gemini => bail!("gemini has no one-way mode"),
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
    /// Its one-way driver. ACP has none.
    pub fn driver(self) -> Option<Box<dyn Driver>> {
        Some(match self {
            Self::Lines => Box::new(plain::Plain),
            Self::AgUi => Box::<ag_ui::AgUi>::default(),
            Self::Claude => Box::<claude::Claude>::default(),
            Self::Codex => Box::<codex::Exec>::default(),
            Self::Opencode => Box::<opencode::Opencode>::default(),
            Self::Acp => return None,
        })
    }
}
