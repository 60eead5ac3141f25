//! The `runwarden` command.

mod client;
mod people;
mod sse;
mod terminal;
mod variables;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The exit code for a failure of this program's own.
const OWN_FAILURE: u8 = 125;

#[derive(Parser)]
#[command(name = "runwarden", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    People(people::Command),
}

impl Command {
    async fn execute(self) -> anyhow::Result<u8> {
        match self {
            Self::People(command) => command.execute().await,
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    ExitCode::from(match Cli::parse().command.execute().await {
        Ok(code) => code,
        Err(error) => {
            terminal::say(format_args!("{error:#}"));
            OWN_FAILURE
        }
    })
}
