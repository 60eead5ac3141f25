//! The run's files: its checkpoints and its artifacts. The machine decides when each step is taken.

use std::{cell::Cell, path::PathBuf, sync::Arc};

use super::{
    claim::Claim,
    job::Job,
    machine::{Ending, Storage},
};
use crate::{
    agents::Conversation,
    checkpoint::{self, Checkpoints, Moment, Opened, Progress},
    collect::{self, Collector},
    homes::Homes,
    link::Journal,
    process::Tree,
    transfer::Remote,
};

pub struct Workspace {
    checkpoints: Checkpoints,
    collector: Collector,
    has_artifacts: bool,
    has_lost_work: Cell<bool>,
    remote: Remote,
    access: collect::Access,
    journal: Arc<Journal>,
}

impl Workspace {
    pub fn new(job: &Job, claim: &Claim, folder: PathBuf, tree: Arc<Tree>) -> Self {
        let record = claim.record();
        let endpoint = claim.requests().endpoint.clone();
        let is_stored = claim.storage() == Storage::Ready;
        let retry = claim.retry();
        let first_run_id = retry.map_or(&record.run_id, |retry| &retry.first_run_id);
        let config = &job.config;
        Self {
            collector: Collector::new(collect::Settings {
                folder: folder.clone(),
                state: job.state.clone(),
                homes: Homes::from_environment(),
                global_ignore: ignore::gitignore::gitconfig_excludes_path(),
                spool: claim.journal().spool().folder().to_owned(),
                patterns: config.artifacts.clone(),
                diff: config.diff,
                first_run_id: first_run_id.to_string(),
                has_retries: record.retries > 0,
            }),
            has_artifacts: is_stored && (config.diff || !config.artifacts.is_empty()),
            has_lost_work: Cell::new(false),
            remote: Remote::new(
                endpoint.client.clone(),
                Some(endpoint.instance.clone()),
                None,
            ),
            access: collect::Access {
                agent_url: job.access.agent_url.to_string(),
                instance: endpoint.instance.clone(),
                agent_token: job.access.agent_token.clone(),
            },
            checkpoints: Checkpoints::new(checkpoint::Setting {
                endpoint,
                tree,
                folder,
                state: job.state.clone(),
                config_file: config.path.clone(),
                baseline: collect::baseline_folder(&job.state, first_run_id.as_str()),
                agent: &job.agent,
                record,
                retry,
                messages: claim.messages(),
                is_enabled: config.checkpoint_interval().is_some() && is_stored,
                owns_folder: job.conversation_file.is_some(),
            }),
            journal: Arc::clone(claim.journal()),
        }
    }

    pub async fn open(&self, recalled: Option<Conversation>) -> Opened {
        let opened = self.checkpoints.open(recalled).await;
        self.has_lost_work.set(opened.has_lost_work);
        opened
    }

    pub fn note(&self, progress: Progress) {
        if let Some(warning) = self.checkpoints.note(progress) {
            self.journal.warn(warning.code, &warning.message);
        }
    }

    pub async fn save(&self, moment: Moment) {
        for warning in self.checkpoints.save(moment).await {
            self.journal.warn(warning.code, &warning.message);
        }
    }

    pub async fn take_baseline(&self) {
        if self.has_lost_work.get() {
            self.collector.expect_baseline();
        }
        self.warn(self.collector.begin().await);
    }

    pub async fn upload(&self) {
        self.collector.upload(&self.remote).await;
    }

    /// Keeps the artifacts that were not uploaded beside the spool, and gives the warnings about them.
    pub async fn close(&self, claim: &Claim, ending: &Ending) {
        // The folder of a run that never left the queue belongs to another run.
        if !self.has_artifacts || !self.journal.has_events() {
            return;
        }
        if claim.is_forced() {
            return self.collector.discard().await;
        }
        let may_be_retried = claim.record().retries > 0 && ending.outcome() == "failed";
        let warnings = self.collector.close(self.access.clone(), may_be_retried);
        self.warn(warnings.await);
    }

    fn warn(&self, warnings: Vec<collect::Warning>) {
        for warning in warnings {
            self.journal.warn(warning.code, &warning.message);
        }
    }
}
