//! The `runwarden` command.

mod client;
mod config;
mod files;
mod json;
mod link;
mod names;
mod output;
mod people;
mod process;
mod relay;
mod run;
mod send;
mod serve;
mod spool;
mod sse;
mod sync;
mod terminal;
mod variables;

use std::process::ExitCode;

use clap::{
    Parser, Subcommand,
    error::{ContextKind, ContextValue, ErrorKind},
};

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
    async fn execute(self) -> anyhow::Result<u8> {
        match self {
            Self::Run(args) => args.execute().await,
            Self::Serve(args) => args.execute().await,
            Self::Send(args) => args.execute().await,
            Self::Supervise => serve::carry_out().await,
            Self::People(command) => command.execute().await,
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        // clap's usual 2 could pass for the exit code of the supervised command.
        if error.use_stderr() && std::env::args_os().nth(1).is_some_and(|word| word == "run") {
            let _ = error.print();
            if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidArg)
                && error.kind() == ErrorKind::UnknownArgument
                && !word.starts_with('-')
            {
                terminal::say(format_args!(
                    "a command goes after `--`: runwarden run -- {word} …"
                ));
            }
            std::process::exit(OWN_FAILURE.into());
        }
        error.exit()
    });
    ExitCode::from(match cli.command.execute().await {
        Ok(code) => code,
        Err(error) => {
            terminal::say(format_args!("{error:#}"));
            OWN_FAILURE
        }
    })
}
