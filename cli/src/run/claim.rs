//! This supervisor's hold on its run: from the first contact until the exit is delivered.

use std::{io::IsTerminal, sync::Arc, time::Duration};

use anyhow::{Context, bail, ensure};
use reqwest::Method;
use runwarden::protocol::{Assignment, Json, Phase, Record, Status, Timeout};
use tokio::time::Instant;

use super::{
    Job, SPOOLS, contact,
    ending::{Failure, Halt, Outcome},
    teardown::OVERRUN,
};
use crate::{
    client::{self, Client},
    link::{Delivery, Endpoint, Journal, Link, kept},
    names,
    process::{self, Interrupts},
    spool::{Manifest, Spool},
    terminal::{Screen, say},
    variables,
};

/// How long the last of the output waits for a terminal that takes none.
const SCREEN_PATIENCE: Duration = Duration::from_secs(2);
/// How long a stop waits for the record that says why the run failed.
const RECORD_PATIENCE: Duration = Duration::from_secs(2);

pub struct Claim<'a> {
    job: &'a Job,
    pub instance: String,
    /// The record as it was before the claim.
    pub record: Record,
    pub messages: Json,
    pub journal: Arc<Journal>,
    client: Client,
    link: Link,
}

impl<'a> Claim<'a> {
    pub async fn stake(
        job: &'a Job,
        bridge: &Client,
        inactivity: Duration,
        interrupts: &mut Interrupts,
    ) -> anyhow::Result<Self> {
        let client = Client::new(job.access.agent_url.clone(), Some(&job.access.agent_token));
        let client = client.context(variables::AGENT_TOKEN)?;
        let Assignment {
            run: record,
            messages,
            ..
        } = tokio::select! {
            assignment = contact::assignment(job, &client, bridge) => assignment?,
            _ = interrupts.next() => bail!("interrupted before the run was claimed"),
        };
        ensure!(
            record.phase != Phase::Ended,
            "the run {} has already ended",
            record.run_id
        );

        let instance = names::id();
        let manifest = Manifest::new(job.access.agent_url.to_string(), instance.clone());
        let spool = Spool::create(job.state.join(SPOOLS).join(&instance), manifest)?;
        let journal = Arc::new(Journal::new(spool, (!job.quiet).then(Screen::start)));
        let endpoint = Endpoint {
            client: client.clone(),
            instance: instance.clone(),
        };
        let link = Link::start(
            endpoint,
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
            job,
            instance,
            record,
            messages,
            journal,
            client,
            link,
        })
    }

    /// Waits out the queue.
    pub async fn turn(&self) {
        if self
            .link
            .ack()
            .is_some_and(|ack| ack.phase == Phase::Queued)
        {
            let Record {
                run_id, thread_id, ..
            } = &self.record;
            say(format_args!("run {run_id} is queued on thread {thread_id}"));
        }
        let is_turn = |phase| matches!(phase, Phase::Starting | Phase::Active).then_some(());
        self.link
            .when(|standing| is_turn(standing.ack.as_ref()?.phase))
            .await;
    }

    pub fn grace(&self) -> Duration {
        match self.link.ack().and_then(|ack| ack.stop) {
            Some(stop) => Duration::from_millis(stop.grace_ms),
            None => self
                .record
                .timeouts
                .get(Timeout::Grace)
                .duration()
                .unwrap_or_default(),
        }
    }

    /// Waits for a reason from outside to stop the work.
    pub async fn halted(&self, interrupts: &mut Interrupts) -> Result<Halt, Failure> {
        let asked = self.link.when(|standing| {
            if let Some(Err(why)) = &standing.end {
                return Some(Err(Failure::own("link_refused", why)));
            }
            let ack = standing.ack.as_ref()?;
            // A run that is failed with `detach` has no `stop`, but only one that has begun may go on.
            let is_over = (ack.phase == Phase::Ended && !self.journal.has_events())
                .then(|| "the run has ended".to_owned());
            let reason = ack.stop.as_ref().map(|stop| stop.reason.clone());
            reason.or(standing.closed.clone()).or(is_over).map(Ok)
        });
        let asked = async {
            let reason = asked.await?;
            let code = self.recorded_code().await.unwrap_or_else(|| reason.clone());
            Ok::<_, Failure>(Halt::Stop { code, reason })
        };
        let halt = tokio::select! {
            halt = asked => halt?,
            number = interrupts.next() => Halt::Signal(number),
            why = self.journal.failed() => return Err(Failure::own("spool_failed", why)),
        };
        match &halt {
            Halt::Stop { reason, .. } => say(format_args!("stopping: {reason}")),
            Halt::Signal(number) => say(format_args!(
                "stopping: {}; another cuts the grace short",
                process::signal_name(*number)
            )),
        }
        Ok(halt)
    }

    /// The code of the error that a stopped run has, or will have, in its record.
    async fn recorded_code(&self) -> Option<String> {
        let ack = self.link.ack()?;
        if ack.phase == Phase::Stopping || ack.status == Status::Aborted {
            return Some("aborted".to_owned());
        }
        // A stop's reason is usually that code, but not if someone cancels a run that has failed.
        let request = self
            .client
            .request(Method::GET, &[])
            .timeout(RECORD_PATIENCE);
        let assignment: Assignment = client::fetch(request).await.ok()?;
        Some(assignment.run.error?.code)
    }

    /// Delivers the rest of the sealed journal, or keeps it, and gives the exit code.
    pub async fn settle(
        &self,
        outcome: Outcome,
        deadline: Instant,
        interrupts: &mut Interrupts,
    ) -> anyhow::Result<u8> {
        let patience = self.job.tuning.teardown_timeout;
        let delivery = tokio::select! {
            delivery = self.link.delivered(deadline, patience) => delivery,
            _ = interrupts.next() => Delivery::Stuck("interrupted".to_owned()),
        };
        self.journal.flush_screen(patience.min(SCREEN_PATIENCE));
        self.report(&outcome);
        match delivery {
            Delivery::Done => self.journal.spool().remove(),
            Delivery::Stuck(why) => {
                let how = kept::keep(&self.journal, &self.job.access.agent_token)?;
                say(format_args!("warning: {OVERRUN}: {why}; {how}"));
            }
            Delivery::Refused(why) => {
                let folder = self.journal.spool().folder().to_owned();
                bail!("{why}; what was not sent is in {}", folder.display());
            }
        }
        Ok(outcome.exit_code)
    }

    /// Says on stderr what the person may not have seen.
    fn report(&self, outcome: &Outcome) {
        let id = &self.record.run_id;
        let is_shown = !self.job.quiet && std::io::stdout().is_terminal();
        match (
            &outcome.verdict.error,
            self.link.ack().map(|ack| ack.status),
        ) {
            (Some(error), _) if !is_shown => {
                say(format_args!("run {id}: {}: {}", error.code, error.message));
            }
            (None, Some(Status::Failed | Status::Aborted)) => {
                say(format_args!(
                    "run {id} had ended before the agent succeeded; `runwarden show` says why"
                ));
            }
            _ => {}
        }
    }
}
