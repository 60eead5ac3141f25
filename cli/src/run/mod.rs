//! Supervises one run, from its claim to its exit.

mod agent;
mod args;
mod claim;
mod command;
mod contact;
mod ending;
mod kept;
mod piped;
mod prompt;
mod stages;
mod teardown;
mod work;

use std::{path::PathBuf, sync::Arc, time::Duration};

pub use agent::Memory;
use anyhow::Context;
pub use args::{Args, Tuning};
use claim::Claim;
use ending::{Cause, Failure, Outcome, Remains};
pub use prompt::has_earlier_turn;
use reqwest::Url;
use runwarden::protocol::Record;
use stages::Stages;
use work::Work;

use crate::{
    client::Client,
    config::{Agent, Config},
    output::Conversation,
    process::{Interrupts, Tree},
    relay::Relay,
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
    pub resume: Option<Conversation>,
    /// Why the thread's conversation cannot be continued, if it had one.
    pub lost_conversation: Option<String>,
    /// Where to store the [`Memory`] of the conversation.
    pub conversation_file: Option<PathBuf>,
    /// The folder for the spool and for logs.
    pub state: PathBuf,
    pub quiet: bool,
    pub connect_timeout: Duration,
    pub tuning: Tuning,
}

/// Where a run's URLs and tokens came from, and so what may be wrong with them.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Created,
    Variables,
    Launch,
}

pub struct Access {
    pub origin: Origin,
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
    let (inactivity, bad_variable) = variables::INACTIVITY_TIMEOUT.read();
    let bridge = Client::new(
        job.access.bridge_url.clone(),
        Some(&job.access.bridge_token),
    );
    let bridge = bridge.context(variables::BRIDGE_TOKEN)?;
    let mut relay = Relay::start(bridge.clone(), inactivity).await?;
    let tree = Arc::new(Tree::adopt_orphans()?);
    let mut interrupts = Interrupts::listen()?;
    let claim = Claim::stake(&job, &bridge, inactivity, &mut interrupts).await?;
    let mut work = Work::new(&job, tree, Arc::clone(&claim.journal));

    let cause = tokio::select! {
        biased;
        halt = claim.halted(&mut interrupts) => halt.map(|halt| Cause::Halted(halt, work.success_so_far())),
        cause = perform(&claim, &mut work, &mut relay, bad_variable) => cause,
    };
    let deadline = teardown::stop_all(&mut work, relay, claim.grace(), &mut interrupts).await;
    let outcome = conclude(
        cause.unwrap_or_else(Cause::Failed),
        &mut work,
        &claim.record,
    );
    claim.settle(outcome, deadline, &mut interrupts).await
}

/// Everything from the queue until the agent is done. Safe to cancel.
async fn perform(
    claim: &Claim<'_>,
    work: &mut Work<'_>,
    relay: &mut Relay,
    bad_variable: Option<String>,
) -> Result<Cause, Failure> {
    claim.turn().await;
    let Record {
        thread_id,
        run_id,
        metadata,
        ..
    } = &claim.record;
    work.events.object(
        "RUN_STARTED",
        [("threadId", thread_id.as_str()), ("runId", run_id.as_str())],
    );
    work.record();
    if let Some(warning) = bad_variable {
        work.journal.warn(variables::INVALID, &warning);
    }
    if let Some(why) = &work.job.lost_conversation {
        warn_of_loss(work, why);
    }
    let logs = &work.job.state.join("logs").join(&claim.instance);
    Stages {
        work,
        metadata,
        logs,
    }
    .run()
    .await?;
    let job = work.job;
    agent::start(work, relay, &claim.messages, job.resume.as_ref())?;
    let cause = agent::follow(work, relay, claim.grace()).await;
    let is_lost = |agent: &work::Foreground| agent.reader.has_lost_conversation();
    // A person who names a conversation with `--resume` wants that one or an error.
    if job.conversation_file.is_none()
        || !matches!(cause, Cause::Exited)
        || !work.foreground.as_ref().is_some_and(is_lost)
    {
        return Ok(cause);
    }
    work.release();
    work.end_wait();
    warn_of_loss(
        work,
        &format!(
            "{} no longer has the thread's conversation",
            job.agent.name()
        ),
    );
    agent::start(work, relay, &claim.messages, None)?;
    Ok(agent::follow(work, relay, claim.grace()).await)
}

fn warn_of_loss(work: &Work<'_>, why: &str) {
    let message = format!("{why}; a new conversation starts from this run's messages");
    work.journal.warn("conversation.lost", &message);
}

/// Writes the terminal event, if the run has begun, and the exit.
fn conclude(cause: Cause, work: &mut Work<'_>, record: &Record) -> Outcome {
    let agent = work.release().filter(|foreground| foreground.is_agent);
    work.end_wait();
    let remains = agent
        .as_ref()
        .map_or_else(Remains::default, |agent| Remains {
            format: work.job.agent.format(),
            status: agent.process.status(),
            verdict: agent.reader.verdict(),
            usage: agent.reader.usage(),
            stderr: agent.reader.tail(),
        });
    let mut outcome = ending::outcome(cause, &remains);
    if work.journal.has_events() {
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
