//! The part of a run that is stored in its own row.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        config::RescueLimits,
        message::{Abilities, MessageNumber},
        retry::Retry,
    },
    protocol::{
        AgentExit, Clock, Json, Limit, OnStall, Processes, RunError, RunId, Seq, Status, Stop,
        Timeout, Timestamp, is_default,
    },
};

/// What changes rarely. A change writes the run's row.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredState {
    pub stage: Stage,
    pub timeouts: BTreeMap<Timeout, Limit>,
    pub on_stall: Option<OnStall>,
    pub agent: StoredAgent,
    pub watch: StoredWatch,
    pub stop: Option<StopOrder>,
    pub log_shut: bool,
    pub launch: LaunchState,
    /// When a lingering bridge was last given more time because its alarm came late.
    pub linger_grace: Option<Listening>,
    pub closure: Option<Closure>,
    pub clean_up: CleanUp,
    /// Orders what the index and webhooks are told. It only grows, and never lags the clock.
    pub revision: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub inbox: StoredInbox,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rescue: RescueLimits,
    /// When the run left the queue. Unlike the stage, this outlasts its end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub turn: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub meter: StoredMeter,
    #[serde(default, skip_serializing_if = "is_default")]
    pub collect: StoredCollect,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retried_as: Option<RunId>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredMeter {
    pub usage: Option<Json>,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
    /// The last report had no cost, so `cost_usd` is behind.
    pub uncosted: bool,
    /// The agent has said that its final answer came with these totals.
    pub done: bool,
    /// The run has had its warning that the budget is nearly spent.
    pub warned: bool,
    /// It has had its warning that the budget cannot be checked.
    pub warned_unchecked: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredCollect {
    /// The wait for the agent's files, until it is given up.
    pub wait: Option<Listening>,
    /// The agent has sent its terminal event, so what follows is the output of collecting.
    pub finishing: bool,
    /// The run was cancelled by force, and takes no files.
    pub forced: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredInbox {
    pub can: Option<Abilities>,
    pub last: MessageNumber,
    /// The messages that have no receipt yet.
    pub open: Vec<OpenMessage>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredAgent {
    pub instance: Option<String>,
    /// It has sent a heartbeat, so it is missed when they stop.
    pub beats: bool,
    pub lost: bool,
    /// The run failed because it could not be heard. It may finish unless another run starts.
    pub given_up: bool,
    /// A link was open at last sight. Its pings are not stored.
    pub linked: bool,
    /// When a restart was found to have cut the link.
    pub link_cut_at: Option<Timestamp>,
    /// It no longer keeps the thread's next run waiting.
    pub out_of_the_way: bool,
    pub exit: Option<AgentExit>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub processes: Option<Processes>,
    /// In seconds. Only the verdict reads it, so an older build may drop it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slowest_beat: Option<u64>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredWatch {
    pub warning: Option<StandingWarning>,
    /// The clock that warned of the present silence under `onStall: "warn"`.
    pub noted: Option<Clock>,
    /// Clocks that `fail_stalled_run` extended, and until when.
    pub extensions: Vec<(Clock, Timestamp)>,
    /// The warnings of named rules.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: Vec<StandingWarning>,
    /// Named rules that `fail_stalled_run` extended, and until when.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rule_extensions: Vec<(String, Timestamp)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub nudges_used: u32,
    /// The present loop has been warned of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub loop_noted: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stage {
    #[default]
    Queued,
    /// `since` is when the run left the queue.
    Starting {
        since: Timestamp,
    },
    Active {
        since: Timestamp,
        contact_at: Timestamp,
    },
    Stopping,
    Ended(Ending),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub status: Status,
    pub error: Option<RunError>,
    pub at: Timestamp,
    pub last_seq: Seq,
    pub result: Option<Json>,
    /// Only the first release wrote this. Usage is now in [`StoredMeter`].
    pub usage: Option<Json>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StandingWarning {
    pub clock: Clock,
    pub error: RunError,
    pub listening: Listening,
    /// Set while `fail_stalled_run` executes: when it is given up.
    pub ruling_due: Option<Timestamp>,
    /// How many calls of `fail_stalled_run` a restart has cut off.
    #[serde(default)]
    pub lost_rulings: u8,
    /// The interrupt that was sent in place of a failure, and whose receipt is awaited.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nudge: Option<MessageNumber>,
}

/// A wait, usually of one `warning`, in which the agent can be heard.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listening {
    pub since: Timestamp,
    /// How many times a late alarm has begun it afresh.
    pub repeats: u8,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StopOrder {
    pub stop: Stop,
    pub window_ends: Timestamp,
    /// A cancel, unlike a failure, also closes the bridge when the window ends.
    pub cancelled: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum LaunchState {
    /// No runner can have started an agent.
    #[default]
    Unsent,
    Trying {
        retry: Retry,
        /// An earlier attempt may have started an agent.
        unclear: bool,
        trouble: Option<String>,
    },
    Sent,
    /// The runner's reply is being read.
    Streaming,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct OpenMessage {
    pub number: MessageNumber,
    pub interrupt: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_watchdog: bool,
}

/// When and why the bridge closed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Closure {
    pub at: Timestamp,
    pub reason: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum CleanUp {
    #[default]
    NotYet,
    Trying(Retry),
    Done,
}
