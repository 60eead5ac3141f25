//! What `serve` hands to each supervisor. It holds the run's tokens, so it travels on the
//! supervisor's stdin, where no other process can read it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use runwarden::protocol::Launch;
use serde::{Deserialize, Serialize};

use super::history::History;
use crate::{
    agents::{self, Agent, Conversation, Permissions, PromptSource},
    client,
    config::{FileOptions, Source},
    files, names,
    supervisor::{Access, Job, Memory, Origin, Tuning},
};

pub const CONVERSATIONS: &str = "conversations";
/// The coordinator does not repeat a launch that was accepted, so if it goes down right after one,
/// the supervisor has to wait for it.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The launch's body.
    pub launch: String,
    pub config: Source,
    /// The flag, which takes the place of the config's own setting.
    pub permissions: Option<Permissions>,
    #[serde(default)]
    pub file_options: FileOptions,
    #[serde(default = "names::id")]
    pub instance: String,
    pub state: PathBuf,
    pub tuning: Tuning,
    /// Whether the thread's working folder had to be created for this run.
    #[serde(default)]
    pub has_new_folder: bool,
}

impl Order {
    /// The conversation to resume. An error says why one that the thread had cannot be resumed.
    fn recall(
        &self,
        file: &Path,
        agent: &Agent,
        launch: &Launch,
    ) -> anyhow::Result<Option<Conversation>> {
        if !agent.is_known() {
            return Ok(None);
        }
        if !file.exists() {
            let has_history = agents::has_earlier_turn(launch.messages.as_str());
            ensure!(
                !has_history,
                "this runner has no conversation for the thread's earlier turns"
            );
            return Ok(None);
        }
        ensure!(!self.has_new_folder, "the thread's working folder is gone");
        let conversation = files::load::<Memory>(file)?.conversation_of(agent);
        conversation
            .context("the thread's conversation is with another agent")
            .map(Some)
    }

    pub fn history(&self) -> anyhow::Result<History> {
        let launch: Launch = serde_json::from_str(&self.launch)?;
        Ok(History::of(&self.state, &names::hash(&launch.thread_id)))
    }

    pub fn into_job(self) -> anyhow::Result<Job> {
        let launch: Launch = serde_json::from_str(&self.launch)?;
        let config = self.config.parse()?;
        let (agent, permissions) = config
            .agent(self.permissions)
            .context("the config has no [agent]")?;
        let file = self
            .state
            .join(CONVERSATIONS)
            .join(names::hash(&launch.thread_id) + ".json");
        let (resume, lost_conversation) = match self.recall(&file, &agent, &launch) {
            Ok(resume) => (resume, None),
            Err(why) => (None, Some(format!("{why:#}"))),
        };
        Ok(Job {
            access: Access {
                origin: Origin::Launch,
                agent_url: client::parse_url(&launch.agent_url)?,
                agent_token: launch.agent_token,
                bridge_url: client::parse_url(&launch.bridge_url)?,
                bridge_token: launch.bridge_token,
            },
            resume,
            lost_conversation,
            conversation_file: Some(file),
            instance: self.instance,
            config: config.with(self.file_options),
            agent,
            permissions,
            task: PromptSource::Launch(self.launch),
            state: self.state,
            quiet: true,
            connect_timeout: CONNECT_TIMEOUT,
            tuning: self.tuning,
        })
    }
}
