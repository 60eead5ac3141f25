//! `runwarden run`: supervises a command or an agent CLI as one run.

mod access;
mod piped;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use access::NewRun;
use anyhow::{Context, bail, ensure};

use crate::{
    agents::{Agent, Cli, Conversation, Format, Permissions, PromptSource},
    arguments::duration,
    config::{Config, FileOptions, Source},
    files, names, process,
    state::SPOOLS,
    supervisor::{Job, Tuning, supervise},
    variables,
};

const DEFAULT_CONFIG: &str = "runwarden.toml";

#[derive(clap::Args)]
pub struct Args {
    /// The format of the command's output [default: lines]
    #[arg(
        long,
        value_enum,
        ignore_case = true,
        conflicts_with = "agent",
        requires = "command"
    )]
    format: Option<Format>,
    /// Start this agent CLI headless, with the bridge configured
    #[arg(long, value_enum, ignore_case = true)]
    agent: Option<Cli>,
    /// What becomes of the agent's own permission prompts [default: deny]
    #[arg(long, value_enum, ignore_case = true)]
    permissions: Option<Permissions>,
    /// The agent's task, sent on its stdin [default for --agent: what is piped in, or the run's messages]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Continue the agent CLI's conversation that has this id
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
    /// The stages before the agent, and what to hand in after it [default: runwarden.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the spool and the logs of background commands go [default: ~/.local/state/runwarden]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// Do not show the run's events on stdout
    #[arg(long, short)]
    quiet: bool,
    /// How long to try for the first contact with the coordinator
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    connect_timeout: Duration,
    #[command(flatten)]
    file_options: FileOptions,
    #[command(flatten)]
    tuning: Tuning,
    /// The command to supervise or, with --agent, more arguments for the agent
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    new_run: NewRun,
}

impl Args {
    pub async fn execute(mut self) -> anyhow::Result<u8> {
        process::hide_memory()?;
        let default = Some(Path::new(DEFAULT_CONFIG)).filter(|path| path.exists());
        let config = match self.config.as_deref().or(default) {
            Some(path) => Source::read(path)?.parse()?,
            None => Config::default(),
        };
        let (agent, permissions) = self.agent(&config)?;
        agent.check(permissions)?;
        let is_known = agent.is_known();
        ensure!(
            is_known || self.resume.is_none(),
            "--resume needs --agent or --format acp"
        );
        let state = state_folder(self.dir.as_deref())?;
        let run_id = variables::text(variables::RUN_ID);
        if is_known {
            let is_required = self.prompt.is_none() && run_id.is_none();
            let parts = [self.prompt.take(), piped::read(is_required)?];
            self.prompt = parts
                .into_iter()
                .flatten()
                .reduce(|all, part| all + "\n\n" + &part);
        }
        let access = match run_id {
            Some(run_id) => self.new_run.join(&run_id)?,
            None if variables::text(variables::AGENT_TOKEN).is_some() => {
                bail!(
                    "{} is for joining a run: set {} too, or unset it",
                    variables::AGENT_TOKEN,
                    variables::RUN_ID
                )
            }
            None if is_known && self.prompt.is_none() => {
                bail!("a new run of an agent CLI needs --prompt, or a prompt on stdin")
            }
            None => {
                self.new_run
                    .create(self.prompt.as_deref(), self.connect_timeout)
                    .await?
            }
        };
        let task = match self.prompt {
            Some(prompt) => PromptSource::Prompt(prompt),
            None if is_known => PromptSource::Messages,
            None => PromptSource::Inherited,
        };
        supervise(Job {
            access,
            instance: names::id(),
            config: config.with(self.file_options),
            agent,
            permissions,
            task,
            resume: self.resume.map(Conversation::new),
            lost_conversation: None,
            conversation_file: None,
            state,
            quiet: self.quiet,
            connect_timeout: self.connect_timeout,
            tuning: self.tuning,
        })
        .await
    }

    fn agent(&self, config: &Config) -> anyhow::Result<(Agent, Permissions)> {
        let permissions = self.permissions.unwrap_or_default();
        let argv = self.command.clone();
        match self.agent {
            Some(cli) => Ok((Agent::Known { cli, args: argv }, permissions)),
            None if argv.is_empty() => config
                .agent(self.permissions)
                .context("nothing to run: give `-- CMD…`, --agent, or [agent] in the config file"),
            None => {
                let format = self.format.unwrap_or_default();
                Ok((Agent::Program { argv, format }, permissions))
            }
        }
    }
}

/// A sandbox's home may be missing or read-only, so the last resort is the temporary folder.
fn state_folder(chosen: Option<&Path>) -> anyhow::Result<PathBuf> {
    let prepare = |folder: PathBuf| {
        let spools = folder.join(SPOOLS);
        files::create_folder(&spools)?;
        tempfile::tempfile_in(&spools)
            .with_context(|| format!("cannot write to {}", spools.display()))?;
        anyhow::Ok(std::path::absolute(folder)?)
    };
    // The spool rides out a full disk, and makes its folder once there is space.
    let insist = |folder: PathBuf| match prepare(folder.clone()) {
        Err(error) if files::is_disk_full(&error) => Ok(std::path::absolute(folder)?),
        prepared => prepared,
    };
    if let Some(folder) = chosen {
        return insist(folder.to_owned());
    }
    let state = variables::text("XDG_STATE_HOME").map(PathBuf::from);
    let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    match state.map(|state| prepare(state.join("runwarden"))) {
        Some(Ok(folder)) => Ok(folder),
        _ => insist(std::env::temp_dir().join(format!("runwarden-{}", names::id()))),
    }
}
