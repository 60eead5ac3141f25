//! The subcommands, one in each file.

mod answer;
mod approve;
mod cancel;
mod deny;
mod extend;
mod ls;
mod pull;
mod run;
mod say;
mod send;
mod serve;
mod show;
mod supervise;
mod tail;

use clap::Subcommand;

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
    /// List runs, newest first
    #[command(alias = "list")]
    Ls(ls::Args),
    /// Show a run, and what its watchdog is waiting for
    Show(show::Args),
    /// Print a run's log as it grows; exit 0 if it completes, 1 if it fails, 3 if it is aborted
    Tail(tail::Args),
    /// Download a run's artifacts, once its agent has handed them in
    Pull(pull::Args),
    /// Cancel a run
    Cancel(cancel::Args),
    /// Give a live run more time, or change its budget and other settings
    Extend(extend::Args),
    /// Send a message to a run's agent; exit 0 once it is delivered, 1 if it never will be
    Say(say::Args),
    /// Answer an agent's question, or another call that waits for a result
    Answer(answer::Args),
    /// Let a call that awaits approval go ahead
    Approve(approve::Args),
    /// Refuse a call that awaits approval
    Deny(deny::Args),
}

impl Command {
    /// Returns the process's exit code.
    pub async fn execute(self) -> anyhow::Result<u8> {
        match self {
            Self::Run(args) => args.execute().await,
            Self::Serve(args) => args.execute().await,
            Self::Send(args) => args.execute().await,
            Self::Supervise => supervise::execute().await,
            Self::Ls(args) => args.execute().await,
            Self::Show(args) => args.execute().await,
            Self::Tail(args) => args.execute().await,
            Self::Pull(args) => args.execute().await,
            Self::Cancel(args) => args.execute().await,
            Self::Extend(args) => args.execute().await,
            Self::Say(args) => args.execute().await,
            Self::Answer(args) => args.execute().await,
            Self::Approve(args) => args.execute().await,
            Self::Deny(args) => args.execute().await,
        }
    }
}
