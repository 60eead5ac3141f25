//! `runwarden serve`: takes the coordinator's launches, and starts a supervisor for each.

use std::{num::NonZeroUsize, path::PathBuf, sync::Arc};

use anyhow::Context;
use runwarden::protocol::Limit;
use tokio::net::TcpListener;

use crate::{
    agents::Permissions,
    config::{FileOptions, Source},
    process::{self, Interrupts},
    runner::{self, Runner, Settings},
    supervisor::Tuning,
    sync,
    terminal::say,
    variables,
};

#[derive(clap::Args)]
pub struct Args {
    /// The agent, and the stages before it. It is read once, at the start
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The address to listen on
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8788")]
    listen: String,
    /// Where the threads' folders and the runner's state go
    #[arg(long, value_name = "FOLDER", default_value = "runwarden-runner")]
    dir: PathBuf,
    /// How many runs may go on at once; more are told to come back
    #[arg(long, value_name = "N", default_value = "4")]
    max_runs: NonZeroUsize,
    /// What becomes of the agent's own permission prompts [default: the config's, or deny]
    #[arg(long, value_enum, ignore_case = true)]
    permissions: Option<Permissions>,
    /// Delete a thread's folder and logs once it has been idle this long, such as 7d
    #[arg(long, value_name = "DURATION", default_value = "none")]
    delete_idle_after: Limit,
    #[command(flatten)]
    file_options: FileOptions,
    #[command(flatten)]
    tuning: Tuning,
}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        process::hide_memory()?;
        let config = Source::read(&self.config)?;
        let chosen = config.parse()?.agent(self.permissions);
        let (agent, permissions) = chosen.with_context(|| {
            format!(
                "{} has no [agent] table, which serve needs",
                self.config.display()
            )
        })?;
        agent.check(permissions)?;
        let secrets = variables::text(variables::RUNNER_SECRET);
        let secrets = secrets.with_context(|| {
            format!(
                "set {} to the coordinator's secret of that name",
                variables::RUNNER_SECRET
            )
        })?;
        let secrets = secrets
            .split(',')
            .map(str::parse)
            .collect::<Result<_, _>>()
            .context(variables::RUNNER_SECRET)?;
        let runner = Arc::new(Runner::open(
            &self.dir,
            Settings {
                config,
                permissions: self.permissions,
                file_options: self.file_options,
                max_runs: self.max_runs.get(),
                tuning: self.tuning,
            },
        )?);
        let mut interrupts = Interrupts::listen()?;
        let listener = TcpListener::bind(&self.listen).await;
        let listener = listener.with_context(|| format!("cannot listen on {}", self.listen))?;
        say(format_args!(
            "listening on http://{}",
            listener.local_addr()?
        ));

        let _server = sync::spawn(runner::serve(listener, secrets, Arc::clone(&runner)));
        let _resender = sync::spawn(Arc::clone(&runner).resend_spools());
        let idle_limit = self.delete_idle_after.duration();
        let _sweeper = idle_limit.map(|limit| sync::spawn(Arc::clone(&runner).delete_idle(limit)));
        interrupts.next().await;
        // There is no limit here, since each supervisor has its own, and has work to hand in. Each
        // further signal is passed on to them, where it cuts the grace or the collecting short.
        loop {
            tokio::select! {
                () = runner.stop() => return Ok(0),
                _ = interrupts.next() => {}
            }
        }
    }
}
