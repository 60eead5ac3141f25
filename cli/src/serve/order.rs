//! What `serve` hands to each supervisor, on its stdin, where no other process can read it.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use runwarden::protocol::{Json, Launch};
use serde::{Deserialize, Serialize};

use crate::{
    client,
    config::Source,
    files,
    json::Node,
    names,
    output::Format,
    process,
    run::{self, Access, Input, Job, Memory, Origin, Tuning},
    terminal::say,
};

pub const CONVERSATIONS: &str = "conversations";
/// The coordinator may have died right after the launch, and will not repeat one that it recorded.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3600);
/// The keys of AG-UI's `RunAgentInput`. The launch's others include its tokens.
const AG_UI_INPUT: [&str; 7] = [
    "threadId",
    "runId",
    "messages",
    "tools",
    "context",
    "state",
    "forwardedProps",
];

#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The launch's body.
    pub launch: String,
    pub config: Source,
    pub state: PathBuf,
    pub tuning: Tuning,
}

/// Supervises the run that the order on stdin describes.
pub async fn carry_out() -> anyhow::Result<u8> {
    process::hide_memory()?;
    let order: Order =
        serde_json::from_reader(std::io::stdin().lock()).context("no order from serve")?;
    run::supervise(order.into_job()?).await
}

impl Order {
    fn into_job(self) -> anyhow::Result<Job> {
        let launch: Launch = serde_json::from_str(&self.launch)?;
        let config = self.config.parse()?;
        let agent = config.agent.clone().context("the config has no [agent]")?;
        let file = self
            .state
            .join(CONVERSATIONS)
            .join(names::hash(&launch.thread_id) + ".json");
        let stored = file.exists().then(|| files::load::<Memory>(&file));
        let stored = stored.and_then(|stored| {
            stored
                .inspect_err(|error| say(format_args!("{error:#}")))
                .ok()
        });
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
            resume: stored.and_then(|stored| stored.conversation_of(&agent)),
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
