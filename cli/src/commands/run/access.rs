//! Gets a run's URLs and tokens, by creating the run or by joining one.

use std::{collections::BTreeMap, env::VarError, path::PathBuf, time::Duration};

use anyhow::{Context, bail, ensure};
use reqwest::Method;
use runwarden::protocol::{
    CreateRun, Created, ErrorCode, IfBusy, Json, Limit, OnStall, SecretValues, Timeout,
    limits::MESSAGE_BYTES,
};
use serde_json::json;

use crate::{
    arguments::api_word,
    client::{self, Client},
    names,
    people::settings::{self, Settings},
    supervisor::{Access, Origin},
    terminal::say,
    variables,
};

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "For a new run")]
pub struct NewRun {
    /// Its thread [default: a new one]
    #[arg(long, value_name = "ID")]
    thread: Option<String>,
    /// What lists call it [default: the start of the prompt]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Whose run it is, for `ls --owner`
    #[arg(long, value_name = "OWNER")]
    owner: Option<String>,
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
    /// An environment variable to give it as a secret, whose value is then masked; may be repeated
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    #[command(flatten)]
    settings: Settings,
}

impl NewRun {
    /// Joins the run that the variables name.
    pub fn join(&self, run_id: &str) -> anyhow::Result<Access> {
        ensure!(
            *self == Self::default(),
            "{} joins a run that exists, so the options for a new run (--thread, --timeout, --budget, --secret and the others) do not apply",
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

    pub async fn create(&self, prompt: Option<&str>, patience: Duration) -> anyhow::Result<Access> {
        let client = Client::from_env()?;
        // The key makes it safe to repeat the request.
        let key = names::id();
        let body = self.request(prompt)?;
        let request = || {
            client
                .request(Method::POST, &["runs"])
                .header("idempotency-key", &key)
                .json(&body)
        };
        let created: Created = client::persist(request, patience).await.map_err(|error| {
            if let Some(why) = settings::too_old(&error) {
                return anyhow::anyhow!("cannot create a run: {why}");
            }
            let hint = match error.kind() {
                Some(ErrorCode::Unauthorized) => variables::API_KEY,
                Some(_) => return anyhow::Error::new(error).context("cannot create a run"),
                None => variables::URL,
            };
            anyhow::Error::new(error).context(format!("cannot create a run (check {hint})"))
        })?;
        if self.settings.retries > Some(0) {
            say(
                "warning: --retries has no effect here: only a run that a runner launches is retried",
            );
        }
        access(
            Origin::Created,
            created.run_id.as_str(),
            created.agent_token,
            created.bridge_token,
        )
    }

    fn request(&self, prompt: Option<&str>) -> anyhow::Result<CreateRun> {
        let mut body = CreateRun::default();
        body.launch = Some(false);
        body.thread_id.clone_from(&self.thread);
        body.title.clone_from(&self.title);
        body.owner.clone_from(&self.owner);
        body.metadata.clone_from(&self.metadata);
        body.messages = prompt
            .map(stored_copy)
            .map(|text| Json::of(&json!([{"id": names::id(), "role": "user", "content": text}])));
        let limits: BTreeMap<_, _> = self
            .timeout
            .iter()
            .map(|(clock, limit)| (*clock, Some(*limit)))
            .collect();
        body.timeouts = Some(limits).filter(|limits| !limits.is_empty());
        body.on_stall = self.on_stall;
        body.if_busy = self.if_busy;
        self.settings.add_to(&mut body)?;
        if !self.secret.is_empty() {
            let names = self.secret.iter().flat_map(|names| names.split(','));
            let values = names.map(|name| secret(name.trim()));
            body.secrets = Some(SecretValues(values.collect::<Result<_, _>>()?));
        }
        if let Some(path) = &self.tools {
            let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
            body.tools = read().with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(body)
    }
}

/// A variable's name and value. What is not a name may be a value, so no error repeats it.
fn secret(name: &str) -> anyhow::Result<(String, String)> {
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(
        is_name,
        "--secret takes the name of an environment variable, not a value, which others could read in the list of processes"
    );
    match std::env::var(name) {
        Ok(value) if !value.is_empty() => Ok((name.to_owned(), value)),
        Err(VarError::NotUnicode(_)) => bail!("--secret {name}: its value is not UTF-8"),
        _ => bail!("--secret {name}: that variable is empty, or is not exported"),
    }
}

/// The prompt as the run keeps it. The agent reads the whole one from this process, so a prompt that
/// is too large for a message is cut here instead of failing the run.
fn stored_copy(prompt: &str) -> String {
    let fits = |text: &str| Json::of(text).as_str().len() <= MESSAGE_BYTES;
    if fits(prompt) {
        return prompt.to_owned();
    }
    say("the prompt is over 3 MiB: the agent gets all of it, but the run keeps only its start");
    // JSON may write a byte as six, so this much always fits.
    let start = &prompt[..prompt.floor_char_boundary(MESSAGE_BYTES / 8)];
    format!("{start}\n[… {} more bytes]", prompt.len() - start.len())
}

/// Builds the URLs from `RUNWARDEN_URL`. The coordinator's own `PUBLIC_URL` may be an address that
/// this machine cannot reach.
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
