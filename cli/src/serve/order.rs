//! What `serve` hands to each supervisor, on its stdin, where no other process can read it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use runwarden::protocol::scan::Node;
use runwarden::protocol::{Json, Launch};
use serde::{Deserialize, Serialize};

use crate::{
    client,
    config::{Agent, Source},
    files, names,
    output::{Conversation, Format},
    process,
    run::{self, Access, Input, Job, Memory, Origin, Tuning},
};

pub const CONVERSATIONS: &str = "conversations";
/// The coordinator may have died right after the launch, and will not repeat one that it recorded.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3600);
/// The keys of AG-UI's `RunAgentInput`. The launch's others include its tokens.
const AG_UI_INPUT: [&str; 9] = [
    "threadId",
    "runId",
    "messages",
    "tools",
    "context",
    "state",
    "forwardedProps",
    "parentRunId",
    "resume",
];

#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The launch's body.
    pub launch: String,
    pub config: Source,
    pub state: PathBuf,
    pub tuning: Tuning,
    /// Whether the thread's working folder had to be created for this run.
    #[serde(default)]
    pub has_new_folder: bool,
}

/// Supervises the run that the order on stdin describes.
pub async fn carry_out() -> anyhow::Result<u8> {
    process::hide_memory()?;
    let order: Order =
        serde_json::from_reader(std::io::stdin().lock()).context("no order from serve")?;
    run::supervise(order.into_job()?).await
}

impl Order {
    /// The conversation to resume. An error says why one that the thread had cannot be resumed.
    fn recall(
        &self,
        file: &Path,
        agent: &Agent,
        launch: &Launch,
    ) -> anyhow::Result<Option<Conversation>> {
        if !matches!(agent, Agent::Known { .. }) {
            return Ok(None);
        }
        if !file.exists() {
            let has_history = run::has_earlier_turn(launch.messages.as_str());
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

    fn into_job(self) -> anyhow::Result<Job> {
        let launch: Launch = serde_json::from_str(&self.launch)?;
        let config = self.config.parse()?;
        let agent = config.agent.clone().context("the config has no [agent]")?;
        let file = self
            .state
            .join(CONVERSATIONS)
            .join(names::hash(&launch.thread_id) + ".json");
        let (resume, lost_conversation) = match self.recall(&file, &agent, &launch) {
            Ok(resume) => (resume, None),
            Err(why) => {
                // Otherwise a run that fails before its agent starts would leave it for the next.
                let _ = std::fs::remove_file(&file);
                (None, Some(format!("{why:#}")))
            }
        };
        let input = match agent.format() {
            Format::AgUi => Input::Text(ag_ui_input(&self.launch)),
            _ => Input::Messages,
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
            config,
            agent,
            input,
            state: self.state,
            quiet: true,
            connect_timeout: CONNECT_TIMEOUT,
            tuning: self.tuning,
        })
    }
}

fn ag_ui_input(launch: &str) -> String {
    let values = Node::pick_from(launch, AG_UI_INPUT).unwrap_or_default();
    let input = AG_UI_INPUT
        .into_iter()
        .zip(values)
        .filter(|(_, value)| !value.is_null());
    format!(
        "{}\n",
        Json::of(&input.collect::<std::collections::BTreeMap<_, _>>()).as_str()
    )
}
