//! What the lifecycle is to do, as plain data.

use std::time::Duration;

use runwarden::protocol::{Limit, Timestamp};
use tokio::time::Instant;

use crate::{
    agents::{Agent, Conversation, PromptSource, Wiring},
    checkpoint::Briefing,
    process::CommandLine,
};

pub struct Plan<'a> {
    pub thread_id: String,
    pub run_id: String,
    /// Keeps the ids of this run's messages apart from those of other runs on the thread.
    pub id_prefix: String,
    /// One moment by both clocks, from which the events' timestamps follow.
    pub epoch: (Instant, Timestamp),
    pub stages: Vec<Stage>,
    pub handover: Handover,
    pub storage: Storage,
    pub agent: &'a Agent,
    pub wiring: Wiring,
    pub task: &'a PromptSource,
    /// The run's messages, as a JSON array.
    pub messages: &'a str,
    /// What a retry's agent is told of the loss. It is known once the folder has been restored.
    pub briefing: Option<Briefing>,
    pub resume: Option<Conversation>,
    /// Whether the conversation is the thread's own. It is then saved for the next run, and replaced
    /// if the agent has lost it. A person who names a conversation with `--resume` wants that one or
    /// an error.
    pub remembers_conversation: bool,
    /// If the thread had a conversation that cannot be continued, this says why.
    pub lost_conversation: Option<String>,
    /// Whether the coordinator will pass messages to this agent, and take its prompts.
    pub has_inbox: bool,
    pub has_budget: bool,
    /// A warning about a variable's value, to give once the log has begun.
    pub bad_variable: Option<String>,
    /// The time between SIGTERM and SIGKILL, and how long an agent may idle after its result.
    pub grace: Duration,
    pub teardown_timeout: Duration,
}

/// Whether the coordinator stores files.
#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Ready,
    /// It lacks the binding.
    Unbound,
    /// It is from before that feature.
    TooOld,
}

/// What the run hands in once its agent has gone.
#[derive(Clone)]
pub struct Handover {
    /// The line of the `finish` hook.
    pub finish: Option<String>,
    pub has_patterns: bool,
    pub diff: bool,
    /// The time between two checkpoints, if there are any.
    pub checkpoint: Option<Duration>,
    /// The run's `collect` limit.
    pub limit: Limit,
}

impl Handover {
    /// The diff is an artifact too.
    pub fn has_artifacts(&self) -> bool {
        self.has_patterns || self.diff
    }

    pub fn has_files(&self) -> bool {
        self.has_artifacts() || self.checkpoint.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.finish.is_none() && !self.has_files()
    }

    pub fn drop_files(&mut self) {
        self.has_patterns = false;
        self.diff = false;
        self.checkpoint = None;
    }
}

/// One thing to do before the agent starts.
pub struct Stage {
    /// The name of its step in the log.
    pub title: String,
    pub action: Action,
    /// A port to wait for after the action.
    pub port: Option<Port>,
    /// A warning about the variable that sets one of its limits.
    pub bad_variable: Option<String>,
}

pub enum Action {
    Foreground(Foreground),
    Background(Background),
}

pub struct Foreground {
    /// The start of its error codes, and the name of its log file.
    pub kind: &'static str,
    pub command: CommandLine,
    pub limit: Limit,
    /// The setting that would give it longer.
    pub setting: &'static str,
    /// If the run can go on without this stage, the start of the code of the warning that it gives.
    pub warning_code: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Background {
    /// Its place among the config's commands, from 1.
    pub number: usize,
    pub title: String,
    pub line: String,
    pub limit: Limit,
    /// Whether it outlives the run.
    pub keep: bool,
}

#[derive(Clone, Copy)]
pub struct Port {
    pub number: u16,
    pub limit: Duration,
}
