//! This supervisor's hold on its run: the first contact, and what the coordinator says from then on.

use std::{cell::Cell, future::pending, sync::Arc, time::Duration};

use anyhow::{Context, bail, ensure};
use runwarden::protocol::{
    Assignment, CAN_COLLECT, CAN_INTERRUPT, CAN_MESSAGE, CAN_SECRETS, Phase, Record, Retry,
    SecretValues, Timeout,
};

use super::{
    contact,
    job::Job,
    machine::{Counts, Failure, Halt, RecordedEnd, Storage},
    requests::Requests,
};
use crate::{
    agents::HostTools,
    client::Client,
    link::{Endpoint, Journal, Link, Standing},
    process::Interrupts,
    spool::{Manifest, Spool},
    state::SPOOLS,
    terminal::{Screen, say},
    variables,
};

pub struct Claim {
    /// Its record is as it was before the claim.
    assignment: Assignment,
    journal: Arc<Journal>,
    requests: Requests,
    link: Link,
    is_outcome_stored: Cell<bool>,
}

impl Claim {
    /// Makes the first contact, starts the link, and waits until the coordinator accepts the claim.
    pub async fn stake(
        job: &Job,
        bridge: &Client,
        inactivity: Duration,
        interrupts: &mut Interrupts,
    ) -> anyhow::Result<Self> {
        let client = Client::new(job.access.agent_url.clone(), Some(&job.access.agent_token));
        let client = client.context(variables::AGENT_TOKEN)?;
        let assignment = tokio::select! {
            assignment = contact::assignment(job, &client, bridge) => assignment?,
            _ = interrupts.next() => bail!("interrupted before the run was claimed"),
        };
        let record = &assignment.run;
        ensure!(
            record.phase != Phase::Ended,
            "the run {} has already ended",
            record.run_id
        );

        let instance = job.instance.clone();
        let manifest = Manifest::new(job.access.agent_url.to_string(), instance.clone());
        let spool = Spool::create(job.state.join(SPOOLS).join(&instance), manifest)?;
        let journal = Arc::new(Journal::new(spool, (!job.quiet).then(Screen::start)));
        let endpoint = Endpoint {
            client,
            instance,
            can: abilities(job),
        };
        let link = Link::start(
            endpoint.clone(),
            Arc::clone(&journal),
            job.tuning.flush_interval,
            inactivity,
        );
        let claimed = tokio::select! {
            claimed = link.claimed(job.connect_timeout) => claimed,
            _ = interrupts.next() => Err("interrupted".to_owned()),
        };
        if let Err(why) = claimed {
            journal.spool().remove();
            bail!("cannot claim the run {}: {why}", record.run_id);
        }
        say(format_args!("run {}", record.run_id));
        Ok(Self {
            assignment,
            journal,
            requests: Requests { endpoint },
            link,
            is_outcome_stored: Cell::new(false),
        })
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    pub fn record(&self) -> &Record {
        &self.assignment.run
    }

    pub fn retry(&self) -> Option<&Retry> {
        self.assignment.retry.as_ref()
    }

    pub fn storage(&self) -> Storage {
        match self.assignment.files {
            Some(true) => Storage::Ready,
            Some(false) => Storage::Unbound,
            None => Storage::TooOld,
        }
    }

    /// Fetches the run's secrets, through any outage. An error says why the run must end instead.
    pub async fn secrets(&self, interrupts: &mut Interrupts) -> Result<SecretValues, Halt> {
        if self.assignment.secrets.is_empty() {
            return Ok(SecretValues::default());
        }
        tokio::select! {
            biased;
            halt = self.halted() => Err(halt),
            number = interrupts.next() => Err(Halt::Signal(number)),
            reply = self.requests.secrets() => reply.map(|reply| reply.secrets).map_err(|why| {
                let message = format!("cannot fetch the run's secrets: {why}");
                Halt::Failure(Failure::of_supervisor("secrets_unavailable", message))
            }),
        }
    }

    pub fn host_tools(&self) -> HostTools {
        // A coordinator that has no inbox is also too old to name the tools.
        HostTools(self.has_inbox().then(|| self.assignment.tools.clone()))
    }

    /// The run's messages, as a JSON array.
    pub fn messages(&self) -> &str {
        self.assignment.messages.as_str()
    }

    pub fn journal(&self) -> &Arc<Journal> {
        &self.journal
    }

    /// Waits until the run has left the queue.
    pub async fn left_queue(&self) {
        if self
            .link
            .ack()
            .is_some_and(|ack| ack.phase == Phase::Queued)
        {
            let Record {
                run_id, thread_id, ..
            } = self.record();
            say(format_args!("run {run_id} is queued on thread {thread_id}"));
        }
        let is_turn = |phase| matches!(phase, Phase::Starting | Phase::Active).then_some(());
        self.link
            .when(|standing| is_turn(standing.ack.as_ref()?.phase))
            .await;
    }

    /// The run's `grace` as it was before the claim. A stop brings the present one.
    pub fn grace(&self) -> Duration {
        let limit = self.record().timeouts.get(Timeout::Grace);
        limit.duration().unwrap_or_default()
    }

    /// Waits until the coordinator stops the run, or the link or the spool fails for good.
    pub async fn halted(&self) -> Halt {
        let of_link = |standing: &_| Halt::of_link(standing, self.journal.has_events());
        tokio::select! {
            halt = self.link.when(of_link) => halt,
            why = self.journal.failed() => Halt::Failure(Failure::of_supervisor("spool_failed", why)),
        }
    }

    /// Whether the run was cancelled by force, so that it takes no more files.
    pub fn is_forced(&self) -> bool {
        self.link.ack().is_some_and(|ack| ack.forced)
    }

    /// Waits until the coordinator wants nothing more of the run, as after a forced cancel.
    pub async fn dismissed(&self) {
        let is_shut = |standing: &Standing| {
            let is_forced = standing.ack.as_ref().is_some_and(|ack| ack.forced);
            is_forced || standing.closed.is_some() || standing.end.is_some()
        };
        self.link
            .when(|standing| is_shut(standing).then_some(()))
            .await;
        // A full log is shut too, but that run's files are still wanted.
        if !self.is_forced() && self.requests.recorded_code().await.as_deref() == Some("log_limit")
        {
            pending::<()>().await;
        }
    }

    /// The terminal event is in the journal. Waits until the coordinator has it, and reads the record.
    pub fn recorded_end(&self) -> impl Future<Output = Option<RecordedEnd>> {
        self.is_outcome_stored.set(self.journal.failure().is_none());
        let end = self.journal.spool().end().offset;
        async move {
            let is_stored =
                |standing: &Standing| (standing.ack.as_ref()?.offset >= end).then_some(());
            self.link.when(is_stored).await;
            let record = self.requests.record().await?;
            Some(RecordedEnd {
                outcome: record.status,
                collect: record.timeouts.get(Timeout::Collect),
            })
        }
    }

    /// Whether every event up to the terminal one is known to be in the spool.
    pub fn is_outcome_stored(&self) -> bool {
        self.is_outcome_stored.get()
    }

    /// Whether the coordinator counts this agent's messages, as one that can pass them does.
    pub fn has_inbox(&self) -> bool {
        self.link.ack().is_some_and(|ack| ack.messages.is_some())
    }

    /// Waits for an ack whose counts differ from `known`. Safe to cancel.
    pub async fn counts(&self, known: Counts) -> Counts {
        let counts = |standing: &Standing| standing.ack.as_ref().map(Counts::of);
        self.link
            .when(|standing| counts(standing).filter(|counts| *counts != known))
            .await
    }

    pub fn requests(&self) -> &Requests {
        &self.requests
    }
}

/// What the supervisor declares when it claims the run.
fn abilities(job: &Job) -> Vec<&'static str> {
    let mut can = Vec::new();
    if job.agent.is_two_way() {
        can.extend([CAN_MESSAGE, CAN_INTERRUPT]);
    }
    if job.config.collects() {
        can.push(CAN_COLLECT);
    }
    can.push(CAN_SECRETS);
    can
}
