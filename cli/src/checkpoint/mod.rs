//! Checkpoints: the working folder and the agent's conversation, saved for the thread's next sandbox.
//!
//! [`opening`] compares the folder with the thread's checkpoints when a run starts, and restores one
//! if [`decision`] says so. [`saving`] uploads a new one if anything has changed. [`briefing`] works
//! out what the agent of a retry must be told. Trouble never fails a run: it comes back as warnings.

mod archive;
mod blocking;
mod briefing;
mod capture;
mod conversation;
mod decision;
mod ledger;
mod manifest;
mod moves;
mod opening;
mod places;
mod remote;
mod saving;
mod scan;
mod staging;
#[cfg(test)]
mod tests;
mod warning;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

pub use briefing::Briefing;
use ledger::Ledger;
use manifest::Remembered;
use places::Places;
use runwarden::protocol::{Record, Retry};
use tokio::time::Instant;
pub use warning::Warning;

use crate::{
    agents::{Agent, Conversation},
    file_lock::FileLock,
    homes::Homes,
    link::Endpoint,
    process::Tree,
    sync::lock,
};

pub struct Setting<'a> {
    pub endpoint: Endpoint,
    pub tree: Arc<Tree>,
    /// The working folder.
    pub folder: PathBuf,
    pub state: PathBuf,
    /// A folder that holds nothing but this file still counts as empty.
    pub config_file: Option<PathBuf>,
    /// The folder of the diff's baseline, which a retry gets back.
    pub baseline: PathBuf,
    pub agent: &'a Agent,
    pub record: &'a Record,
    pub retry: Option<&'a Retry>,
    /// The run's messages, as a JSON array.
    pub messages: &'a str,
    /// Without this no request is made. A retry is still briefed.
    pub is_enabled: bool,
    /// Whether the folder is `serve`'s, so that it may be moved aside when it is stale.
    pub owns_folder: bool,
}

/// What the agent starts from.
#[derive(Default)]
pub struct Opened {
    /// The conversation to continue.
    pub resume: Option<Conversation>,
    pub is_restored: bool,
    /// Whether the run is a retry, in a folder that holds work of a run that was lost.
    pub has_lost_work: bool,
    /// Present if the run is a retry.
    pub briefing: Option<Briefing>,
    pub warnings: Vec<Warning>,
}

/// How far the agent's process has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub conversation: Option<Conversation>,
    /// Whether it has said or done anything, which shows that it has read its opening messages.
    pub has_answered: bool,
    /// The ids of the later messages that it has taken in.
    pub delivered: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// The agent is at work.
    Interval,
    /// The agent has gone.
    End,
}

/// One run's dealings with its thread's checkpoints. Every future here is safe to drop.
#[derive(Clone)]
pub struct Checkpoints(Arc<Run>);

struct Run {
    endpoint: Endpoint,
    tree: Arc<Tree>,
    places: Places,
    ledger: Ledger,
    id: String,
    /// The first run of the chain of retries, which is this one unless it is a retry.
    first_id: String,
    retry_of: Option<String>,
    is_retry: bool,
    /// The ids of the messages that a retry has taken over from the runs before it.
    carried: Vec<String>,
    /// The agent's name, if it is one that can resume a conversation.
    agent: Option<String>,
    is_enabled: bool,
    /// Whether a later run may need to know what happened in this folder.
    keeps_notes: bool,
    owns_folder: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` while this run may not save.
    lineage: Option<Lineage>,
    remembered: Option<Remembered>,
    /// When `remembered` last changed.
    noted_at: Option<Instant>,
    /// Shows other runs that the folder is in use.
    presence: Option<FileLock>,
    warned: Vec<Warning>,
}

/// What the next checkpoint follows.
#[derive(Clone)]
struct Lineage {
    parent: Option<String>,
    /// The fingerprint at which there is no point in saving.
    fingerprint: Option<String>,
}

impl Checkpoints {
    pub fn new(setting: Setting<'_>) -> Self {
        let record = setting.record;
        let places = Places::new(
            &setting.folder,
            &setting.state,
            setting.config_file.as_deref(),
            setting.baseline,
            Homes::from_environment(),
        );
        let first_id = setting
            .retry
            .map_or(&record.run_id, |retry| &retry.first_run_id);
        Self(Arc::new(Run {
            endpoint: setting.endpoint,
            tree: setting.tree,
            ledger: Ledger::new(&places, &record.thread_id),
            places,
            id: record.run_id.to_string(),
            first_id: first_id.to_string(),
            retry_of: record.retry_of.as_ref().map(ToString::to_string),
            is_retry: setting.retry.is_some(),
            carried: briefing::carried_ids(
                setting.messages,
                setting.retry.map_or(0, |retry| retry.carried),
            ),
            agent: setting.agent.is_known().then(|| setting.agent.name()),
            is_enabled: setting.is_enabled,
            keeps_notes: setting.is_enabled || setting.retry.is_some() || record.retries > 0,
            owns_folder: setting.owns_folder,
            state: Mutex::default(),
        }))
    }

    /// Makes the folder ready, before the first stage. `recalled` is the conversation that the run
    /// would continue if there were no checkpoints.
    pub async fn open(&self, recalled: Option<Conversation>) -> Opened {
        if self.0.keeps_notes {
            return opening::open(&self.0, recalled).await;
        }
        Opened {
            resume: recalled,
            ..Opened::default()
        }
    }

    /// Notes what the conversation holds, for the next checkpoint and for a retry in this folder.
    pub fn note(&self, progress: Progress) -> Option<Warning> {
        let run = &self.0;
        let agent = run.agent.as_ref().filter(|_| run.keeps_notes)?;
        let mut state = lock(&run.state);
        let earlier = state.remembered.as_ref();
        let latest = Remembered::after(earlier, agent, &run.first_id, &run.carried, progress)?;
        if earlier == Some(&latest) {
            return None;
        }
        let written = run.ledger.write_conversation(&latest);
        state.remembered = Some(latest);
        state.noted_at = Some(Instant::now());
        let warning = Warning::caused(warning::UNNOTED, "cannot keep a note", &written.err()?);
        state.unheard(vec![warning]).pop()
    }

    /// Saves a checkpoint if anything has changed. Call it only once the agent has started.
    pub async fn save(&self, moment: Moment) -> Vec<Warning> {
        let warnings = saving::save(&self.0, moment).await;
        let mut state = lock(&self.0.state);
        // That the last state is not saved is news, even if the cause is not.
        if moment == Moment::End {
            state.warned.retain(Warning::leaves_checkpoint);
        }
        state.unheard(warnings)
    }
}

impl State {
    /// Leaves out the warnings that have been given before.
    fn unheard(&mut self, mut warnings: Vec<Warning>) -> Vec<Warning> {
        warnings.retain(|warning| !self.warned.contains(warning));
        self.warned.extend_from_slice(&warnings);
        warnings
    }
}
