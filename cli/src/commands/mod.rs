//! The subcommands, one in each file.

mod send;

use clap::Subcommand;

use crate::{people, run, serve};

#[derive(Subcommand)]
pub enum Command {
    /// Supervise a command or an agent CLI as one run
    Run(Box<run::Args>),
    /// Take signed launches from the coordinator, and supervise an agent for each
    Serve(serve::Args),
    /// Send a spool that was kept because the coordinator was away
    Send(send::Args),
    #[command(hide = true)]
    Supervise,
    #[command(flatten)]
    People(people::Command),
}

impl Command {
    /// Returns the process's exit code.
    pub async fn execute(self) -> anyhow::Result<u8> {
        match self {
            Self::Run(args) => args.execute().await,
            Self::Serve(args) => args.execute().await,
            Self::Send(args) => args.execute().await,
            Self::Supervise => serve::carry_out().await,
            Self::People(command) => command.execute().await,
        }
    }
}
