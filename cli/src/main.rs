//! The `runwarden` command.

mod agents;
mod arguments;
mod checkpoint;
mod client;
mod collect;
mod commands;
mod config;
mod events;
mod file_lock;
mod files;
mod homes;
mod link;
mod mask;
mod names;
mod people;
mod private;
mod process;
mod relay;
mod runner;
mod spool;
mod state;
mod supervisor;
mod sync;
mod terminal;
mod transfer;
mod variables;

use std::process::ExitCode;

use clap::{
    Parser,
    error::{ContextKind, ContextValue, ErrorKind},
};

/// The exit code for a failure of this program's own.
const OWN_FAILURE: u8 = 125;

#[derive(Parser)]
#[command(name = "runwarden", version, about)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// Say on stderr what this program is doing: connections, batches, calls and retries
    #[arg(long, short, global = true, help_heading = None::<&str>)]
    verbose: bool,
}

fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        let mut words = std::env::args_os().skip(1);
        let subcommand = words.find(|word| !word.as_encoded_bytes().starts_with(b"-"));
        // clap's usual exit code, 2, could be mistaken for that of the supervised command.
        if error.use_stderr() && subcommand.is_some_and(|word| word == "run") {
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
    if cli.verbose {
        terminal::enable_verbose();
    }
    ExitCode::from(match execute(cli.command) {
        Ok(code) => code,
        Err(error) => {
            terminal::say(format_args!("{error:#}"));
            OWN_FAILURE
        }
    })
}

fn execute(command: commands::Command) -> anyhow::Result<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let exit_code = runtime.block_on(command.execute());
    // Work on files that has been given up, such as packing a checkpoint, must not hold up the exit.
    runtime.shutdown_background();
    exit_code
}
