//! Supervises one run, from its claim to its exit.

mod agent;
mod args;
mod command;
mod ending;
mod prompt;
mod stages;
mod teardown;
mod work;

use std::{io::IsTerminal, path::PathBuf, sync::Arc, time::Duration};

pub use agent::Conversation;
use anyhow::{Context, anyhow, bail};
pub use args::{Args, Tuning, duration};
use ending::{Cause, Failure, Halt, Outcome, Remains};
use reqwest::{Method, RequestBuilder, Url};
use runwarden::protocol::{Assignment, Phase, Record, Status, Timeout};
use serde::de::DeserializeOwned;
use stages::Stages;
use tokio::time::{Instant, sleep, timeout_at};
use work::Work;

use crate::{
    OWN_FAILURE,
    client::{self, ApiError, Backoff, Client},
    config::{Agent, Config},
    link::{Delivery, Endpoint, Journal, Link, Pace},
    names,
    output::Events,
    process::{self, Interrupts, Tree},
    relay::Relay,
    send,
    spool::{Manifest, Spool},
    terminal::{Screen, say},
    variables,
};

/// The folder of spools, in the state folder.
pub const SPOOLS: &str = "spool";

pub struct Job {
    pub access: Access,
    pub config: Config,
    pub agent: Agent,
    pub input: Input,
    /// The conversation to continue.
    pub resume: Option<String>,
    /// Where to store the conversation's id.
    pub conversation_file: Option<PathBuf>,
    /// The folder for the spool and for logs.
    pub state: PathBuf,
    pub quiet: bool,
    pub connect_timeout: Duration,
    pub tuning: Tuning,
}

pub struct Access {
    pub agent_url: Url,
    pub agent_token: String,
    pub bridge_url: Url,
    pub bridge_token: String,
}

/// What the agent gets on stdin.
pub enum Input {
    Inherited,
    Text(String),
    /// The run's messages, as a prompt.
    Messages,
}

/// Gives the exit code.
pub async fn supervise(job: Job) -> anyhow::Result<u8> {
    let Access {
        agent_url,
        agent_token,
        bridge_url,
        bridge_token,
    } = &job.access;
    let endpoint = Endpoint {
        client: Client::new(agent_url.clone(), Some(agent_token))
            .context(variables::AGENT_TOKEN)?,
        instance: names::id(),
    };
    let (inactivity, bad_variable) = variables::INACTIVITY_TIMEOUT.read();
    let bridge =
        Client::new(bridge_url.clone(), Some(bridge_token)).context(variables::BRIDGE_TOKEN)?;
    let mut relay = Relay::start(bridge, inactivity).await?;
    let request = || endpoint.client.request(Method::GET, &[]);
    let assignment: Assignment = persist(request, job.connect_timeout)
        .await
        .map_err(|error| {
            let suspects = match error.code() {
                Some(_) => format!("{} and {}", variables::RUN_ID, variables::AGENT_TOKEN),
                None => variables::URL.to_owned(),
            };
            anyhow!("cannot join the run (check {suspects}): {error}")
        })?;
    let record = &assignment.run;
    if record.phase == Phase::Ended {
        bail!("the run {} has already ended", record.run_id);
    }

    let mut interrupts = Interrupts::listen()?;
    let tree = Arc::new(Tree::adopt_orphans()?);
    let manifest = Manifest::new(agent_url.to_string(), endpoint.instance.clone());
    let spool = Spool::create(job.state.join(SPOOLS).join(&endpoint.instance), manifest)?;
    let journal = Arc::new(Journal::new(spool, (!job.quiet).then(Screen::start)));
    let logs = job.state.join("logs").join(&endpoint.instance);
    let mut work = Work {
        job: &job,
        tree,
        journal: Arc::clone(&journal),
        events: Events::new(&names::id()[..8]),
        foreground: None,
        watchers: Vec::new(),
    };
    let flush_interval = job.tuning.flush_interval;
    let link = Link::start(
        endpoint,
        Arc::clone(&journal),
        Pace {
            flush_interval,
            inactivity,
        },
    );
    if let Err(why) = link.claimed(job.connect_timeout).await {
        journal.spool().remove();
        bail!("cannot claim the run {}: {why}", record.run_id);
    }

    say(format_args!("run {}", record.run_id));
    let grace = record
        .timeouts
        .get(Timeout::Grace)
        .duration()
        .unwrap_or_default();
    let mut has_begun = false;
    let whole_run = async {
        wait_in_queue(&link, record).await;
        has_begun = true;
        let ids = [
            ("threadId", &*record.thread_id),
            ("runId", record.run_id.as_str()),
        ];
        work.events.plain("RUN_STARTED", &ids);
        work.record();
        if let Some(warning) = &bad_variable {
            journal.warn(variables::INVALID, warning);
        }
        let metadata = &record.metadata;
        Stages {
            work: &mut work,
            metadata,
            logs: &logs,
        }
        .run()
        .await?;
        agent::start(&mut work, &relay, &assignment.messages)?;
        Ok(agent::follow(&mut work, &mut relay, grace).await)
    };
    let cause = tokio::select! {
        biased;
        halt = halted(&link, &journal, &mut interrupts) => halt.map(|halt| {
            work.catch_up();
            let verdict = work.foreground.as_ref().and_then(|agent| agent.reader.verdict());
            let success = verdict.filter(|verdict| verdict.error.is_none() && !work.events.is_busy());
            Cause::Halted(halt, success.cloned())
        }),
        cause = whole_run => cause,
    };
    let cause = cause.unwrap_or_else(Cause::Failed);

    let grace = link
        .ack()
        .and_then(|ack| ack.stop)
        .map_or(grace, |stop| Duration::from_millis(stop.grace_ms));
    let deadline = teardown::stop_all(&mut work, relay, grace, &mut interrupts).await;
    let outcome = conclude(cause, &mut work, has_begun.then_some(record));
    let delivery = tokio::select! {
        delivery = link.delivered(deadline, job.tuning.teardown_timeout) => delivery,
        _ = interrupts.next() => Delivery::Stuck("interrupted".to_owned()),
    };
    journal.flush_screen(job.tuning.teardown_timeout.min(Duration::from_secs(2)));
    report(&job, record, &outcome, &link);
    match delivery {
        Delivery::Done => journal.spool().remove(),
        Delivery::Stuck(why) => say(format_args!(
            "warning: {}: {why}; {}",
            teardown::OVERRUN,
            send::keep(&journal, agent_token)?
        )),
        Delivery::Refused(why) => {
            say(format_args!(
                "{why}; what was not sent is in {}",
                journal.spool().folder().display()
            ));
            return Ok(OWN_FAILURE);
        }
    }
    Ok(outcome.exit_code)
}

/// Repeats a request while its trouble may pass, until `limit` is spent.
async fn persist<T: DeserializeOwned>(
    request: impl Fn() -> RequestBuilder,
    limit: Duration,
) -> Result<T, ApiError> {
    let (deadline, mut backoff) = (Instant::now() + limit, Backoff::default());
    let mut last = ApiError::Unreachable("the coordinator does not answer".to_owned());
    let attempts = async {
        loop {
            match client::fetch(request()).await {
                Err(error) if error.is_passing() && error.code() != Some("not_configured") => {
                    last = error
                }
                result => return result,
            }
            sleep(backoff.pause()).await;
        }
    };
    timeout_at(deadline, attempts).await.unwrap_or(Err(last))
}

async fn wait_in_queue(link: &Link, record: &Record) {
    if link.ack().is_some_and(|ack| ack.phase == Phase::Queued) {
        say(format_args!(
            "run {} is queued on thread {}",
            record.run_id, record.thread_id
        ));
    }
    let is_turn = |phase| matches!(phase, Phase::Starting | Phase::Active).then_some(());
    link.when(|standing| is_turn(standing.ack.as_ref()?.phase))
        .await;
}

/// Waits for a reason from outside to stop the work.
async fn halted(
    link: &Link,
    journal: &Journal,
    interrupts: &mut Interrupts,
) -> Result<Halt, Failure> {
    let asked = link.when(|standing| {
        if let Some(Err(why)) = &standing.end {
            return Some(Err(Failure::own("link_refused", why)));
        }
        let ack = standing.ack.as_ref()?;
        // A run that is failed with `detach` has no `stop`, but only one that has begun may go on.
        let is_over = (ack.phase == Phase::Ended && !journal.has_events())
            .then(|| "the run has ended".to_owned());
        let reason = ack.stop.as_ref().map(|stop| stop.reason.clone());
        reason
            .or(standing.closed.clone())
            .or(is_over)
            .map(|reason| Ok(Halt::Stop(reason)))
    });
    let halt = tokio::select! {
        halt = asked => halt?,
        number = interrupts.next() => Halt::Signal(number),
        why = journal.failed() => return Err(Failure::own("spool_failed", why)),
    };
    match &halt {
        Halt::Stop(reason) => say(format_args!("stopping: {reason}")),
        Halt::Signal(number) => say(format_args!(
            "stopping: {}; another cuts the grace short",
            process::signal_name(*number)
        )),
    }
    Ok(halt)
}

/// Writes the terminal event, if the run has begun, and the exit.
fn conclude(cause: Cause, work: &mut Work<'_>, begun: Option<&Record>) -> Outcome {
    let agent = work.release().filter(|foreground| foreground.is_agent);
    let remains = agent
        .as_ref()
        .map_or_else(Remains::default, |agent| Remains {
            format: work.job.agent.format(),
            status: agent.process.status(),
            verdict: agent.reader.verdict(),
            stderr: agent.reader.tail(),
        });
    let mut outcome = ending::outcome(cause, &remains);
    if let Some(record) = begun {
        outcome
            .verdict
            .conclude(&record.thread_id, record.run_id.as_str(), &mut work.events);
        work.record();
    }
    if let Some(why) = work.journal.failure() {
        outcome = ending::outcome(Cause::Failed(Failure::own("spool_failed", why)), &remains);
    }
    work.journal.seal(outcome.exit.clone());
    outcome
}

/// Says on stderr what the person may not have seen.
fn report(job: &Job, record: &Record, outcome: &Outcome, link: &Link) {
    let id = &record.run_id;
    let is_shown = !job.quiet && std::io::stdout().is_terminal();
    match (&outcome.verdict.error, link.ack().map(|ack| ack.status)) {
        (Some(error), _) if !is_shown => {
            say(format_args!("run {id}: {}: {}", error.code, error.message))
        }
        (None, Some(Status::Failed | Status::Aborted)) => {
            say(format_args!(
                "run {id} had ended before the agent succeeded; `runwarden show` says why"
            ));
        }
        _ => {}
    }
}
