//! The command line of `runwarden run`.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use reqwest::Method;
use runwarden::protocol::{CreateRun, Created, ErrorCode, IfBusy, Json, Limit, OnStall, Timeout};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Access, Input, Job, Origin, supervise};
use crate::{
    arguments::{api_word, duration},
    client::{self, Client},
    config::{Agent, Cli, Config, Source},
    files, names,
    output::{Conversation, Format},
    process, variables,
};

const DEFAULT_CONFIG: &str = "runwarden.toml";
const NEW_RUN: &str = "For a new run";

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
    /// The agent's task, sent on its stdin [default for --agent: what is piped in, or the run's messages]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Continue the agent CLI's conversation that has this id
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
    /// The stages before the agent [default: runwarden.toml, if there is one]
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
    tuning: Tuning,
    /// The command to supervise or, with --agent, more arguments for the agent
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    new_run: NewRun,
}

/// The options that `serve` has too.
#[derive(Clone, Copy, clap::Args, Serialize, Deserialize)]
pub struct Tuning {
    /// The least time between two batches of events; 0 sends each at once
    #[arg(long, value_name = "DURATION", default_value = "50ms", value_parser = duration_or_zero)]
    pub flush_interval: Duration,
    /// The longest that all which follows the grace may take
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    pub teardown_timeout: Duration,
}

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = NEW_RUN)]
struct NewRun {
    /// Its thread [default: a new one]
    #[arg(long, value_name = "ID")]
    thread: Option<String>,
    /// Its metadata: a JSON object
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Json>(text))]
    metadata: Option<Json>,
    /// Its host tools: a file with a JSON array
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// One of its limits, such as stall=20m; may be repeated
    #[arg(long, value_name = "CLOCK=LIMIT", value_parser = clock_and_limit)]
    timeout: Vec<(Timeout, Limit)>,
    /// stop, detach or warn
    #[arg(long, value_name = "ACTION", value_parser = api_word::<OnStall>)]
    on_stall: Option<OnStall>,
    /// queue, reject, interrupt or parallel
    #[arg(long, value_name = "ACTION", value_parser = api_word::<IfBusy>)]
    if_busy: Option<IfBusy>,
}

impl Args {
    pub async fn execute(mut self) -> anyhow::Result<u8> {
        process::hide_memory()?;
        let default = Some(Path::new(DEFAULT_CONFIG)).filter(|path| path.exists());
        let config = match self.config.as_deref().or(default) {
            Some(path) => Source::read(path)?.parse()?,
            None => Config::default(),
        };
        let agent = self.agent(&config)?;
        let is_known = matches!(agent, Agent::Known { .. });
        ensure!(is_known || self.resume.is_none(), "--resume needs --agent");
        let state = state_folder(self.dir.as_deref())?;
        let run_id = variables::text(variables::RUN_ID);
        if is_known {
            let is_required = self.prompt.is_none() && run_id.is_none();
            let parts = [self.prompt.take(), super::piped::read(is_required)?];
            self.prompt = parts
                .into_iter()
                .flatten()
                .reduce(|all, part| all + "\n\n" + &part);
        }
        let access = match run_id {
            Some(run_id) => self.join(&run_id)?,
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
            None => self.create().await?,
        };
        let input = match self.prompt {
            Some(prompt) => Input::Text(prompt),
            None if is_known => Input::Messages,
            None => Input::Inherited,
        };
        supervise(Job {
            access,
            config,
            agent,
            input,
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

    fn agent(&self, config: &Config) -> anyhow::Result<Agent> {
        let argv = self.command.clone();
        match self.agent {
            Some(cli) => Ok(Agent::Known { cli, args: argv }),
            None if argv.is_empty() => config
                .agent
                .clone()
                .context("nothing to run: give `-- CMD…`, --agent, or [agent] in the config file"),
            None => Ok(Agent::Program {
                argv,
                format: self.format.unwrap_or_default(),
            }),
        }
    }

    fn join(&self, run_id: &str) -> anyhow::Result<Access> {
        ensure!(
            self.new_run == NewRun::default(),
            "{} joins a run that exists, so --thread, --metadata, --tools, --timeout, --on-stall and --if-busy do not apply",
            variables::RUN_ID
        );
        let token = |name| {
            variables::text(name).with_context(|| format!("to join the run {run_id}, set {name}"))
        };
        access(
            Origin::Variables,
            run_id,
            token(variables::AGENT_TOKEN)?,
            token(variables::BRIDGE_TOKEN)?,
        )
    }

    async fn create(&self) -> anyhow::Result<Access> {
        let (client, key) = (Client::from_env()?, names::id());
        let body = self.new_run.request(self.prompt.as_deref())?;
        let request = || {
            client
                .request(Method::POST, &["runs"])
                .header("idempotency-key", &key)
                .json(&body)
        };
        let created: Created = client::persist(request, self.connect_timeout)
            .await
            .map_err(|error| {
                let hint = match error.kind() {
                    Some(ErrorCode::Unauthorized) => variables::API_KEY,
                    Some(_) => return anyhow::Error::new(error).context("cannot create a run"),
                    None => variables::URL,
                };
                anyhow::Error::new(error).context(format!("cannot create a run (check {hint})"))
            })?;
        access(
            Origin::Created,
            created.run_id.as_str(),
            created.agent_token,
            created.bridge_token,
        )
    }
}

impl NewRun {
    fn request(&self, prompt: Option<&str>) -> anyhow::Result<CreateRun> {
        let mut body = CreateRun::default();
        body.launch = Some(false);
        body.thread_id.clone_from(&self.thread);
        body.metadata.clone_from(&self.metadata);
        body.messages = prompt
            .map(|text| Json::of(&json!([{"id": names::id(), "role": "user", "content": text}])));
        let limits: BTreeMap<_, _> = self
            .timeout
            .iter()
            .map(|(clock, limit)| (*clock, Some(*limit)))
            .collect();
        body.timeouts = Some(limits).filter(|limits| !limits.is_empty());
        (body.on_stall, body.if_busy) = (self.on_stall, self.if_busy);
        if let Some(path) = &self.tools {
            let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
            body.tools = read().with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(body)
    }
}

/// The URLs are those that this machine was given, which `PUBLIC_URL` need not be.
fn access(
    origin: Origin,
    run_id: &str,
    agent_token: String,
    bridge_token: String,
) -> anyhow::Result<Access> {
    let base = client::base_from_env()?;
    Ok(Access {
        origin,
        agent_url: client::join(&base, &["_agent", run_id]),
        bridge_url: client::join(&base, &["_bridge", run_id]),
        agent_token,
        bridge_token,
    })
}

/// A sandbox's home may be missing or read-only, so the last resort is the temporary folder.
fn state_folder(chosen: Option<&Path>) -> anyhow::Result<PathBuf> {
    let prepare = |folder: PathBuf| {
        let spools = folder.join(super::SPOOLS);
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

fn duration_or_zero(text: &str) -> Result<Duration, String> {
    match text {
        "0" | "0s" | "0ms" => Ok(Duration::ZERO),
        _ => duration(text),
    }
}

fn clock_and_limit(text: &str) -> anyhow::Result<(Timeout, Limit)> {
    let (clock, limit) = text
        .split_once('=')
        .context("expected CLOCK=LIMIT, such as stall=20m")?;
    // In a single case, `hosttool` no longer shows where its second word starts.
    let clock = if clock.eq_ignore_ascii_case(Timeout::HostTool.name()) {
        Timeout::HostTool
    } else {
        api_word(clock)?
    };
    Ok((clock, limit.parse()?))
}
