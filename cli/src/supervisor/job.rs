//! What a supervisor is asked to do, by `runwarden run` or by `runwarden serve`.

use std::{path::PathBuf, time::Duration};

use reqwest::Url;
use serde::{Deserialize, Serialize};

use crate::{
    agents::{Agent, Conversation, Permissions, PromptSource},
    arguments::duration,
    config::Config,
};

pub struct Job {
    pub access: Access,
    /// The name under which it claims the run. Its spool and its logs have that name too.
    pub instance: String,
    pub config: Config,
    pub agent: Agent,
    pub permissions: Permissions,
    pub task: PromptSource,
    /// The conversation to continue.
    pub resume: Option<Conversation>,
    /// If the thread had a conversation that cannot be continued, this says why.
    pub lost_conversation: Option<String>,
    /// Where to store the conversation for the thread's next run.
    pub conversation_file: Option<PathBuf>,
    /// The state folder, which holds the spool and the logs of background commands.
    pub state: PathBuf,
    pub quiet: bool,
    pub connect_timeout: Duration,
    pub tuning: Tuning,
}

pub struct Access {
    pub origin: Origin,
    pub agent_url: Url,
    pub agent_token: String,
    pub bridge_url: Url,
    pub bridge_token: String,
}

/// Where a run's URLs and tokens came from. An error uses this to say which setting to check.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Created,
    Variables,
    Launch,
}

/// The options that `run` and `serve` share.
#[derive(Clone, Copy, clap::Args, Serialize, Deserialize)]
pub struct Tuning {
    /// The least time between two batches of events; 0 sends each at once [default: 50ms, and 1s for
    /// text and output while nobody watches]
    #[arg(long, value_name = "DURATION", value_parser = duration_or_zero)]
    pub flush_interval: Option<Duration>,
    /// How long the last steps of a run may take, once the grace is over
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    pub teardown_timeout: Duration,
}

fn duration_or_zero(text: &str) -> Result<Duration, String> {
    match text {
        "0" | "0s" | "0ms" => Ok(Duration::ZERO),
        _ => duration(text),
    }
}
