//! A run as it is stored. All of this is JSON, so every name here is a released format: give a new
//! field a default, and never rename one.
//!
//! A live run is built from these structs and turned back into them (`run/stored.rs`). Its parts
//! may change shape freely; they share only the small values at the end of this file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        access::Tokens,
        bridge::{CallNumber, Executor},
        config::RescueLimits,
        log::Row,
        message::{Abilities, MessageNumber},
        retry::Retry,
    },
    protocol::{
        AgentExit, CallState, Clock, Json, Limit, OnStall, OpenWork, Processes, RunError, RunId,
        Seq, Status, Stop, Timeout, Timestamp, is_default,
    },
};

/// What never changes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub id: RunId,
    pub thread_id: String,
    pub started_at: Timestamp,
    pub metadata: Json,
    pub tokens: Tokens,
    /// Makes call and webhook ids unique, even if a deleted run's id is used again.
    pub nonce: String,
    /// The origin of the request that created the run.
    pub origin: String,
    /// A hash of the request's body, if it had an `Idempotency-Key`.
    pub fingerprint: Option<String>,
    pub parallel: bool,
    pub launch: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub share_messages: bool,
    /// The names of its secrets. Their values are a document, so that they can be erased.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secrets: Vec<String>,
    /// Random text that nobody is ever shown, from which a retry's tokens are derived.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seed: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: Option<RetryOrigin>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub title: Option<String>,
    /// The title was made from opening messages that viewers may not see.
    #[serde(default, skip_serializing_if = "is_default")]
    pub title_is_private: bool,
}

/// Where a retry comes from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RetryOrigin {
    pub of: RunId,
    /// The run that the app created.
    pub first: RunId,
    /// How many of the run's opening messages, at their end, were later messages of earlier runs.
    pub carried: usize,
}

/// What the agent is given: the messages, and the keys of a `RunAgentInput` that pass to the runner.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AgentInput {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forwarded_props: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_run_id: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages: Option<Json>,
}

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

/// What changes with every append. It is stored with the log's last row, and with the run's row
/// whenever that is written; whichever has the later `last_seq` is current.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredProgress {
    /// Late events included.
    pub last_seq: Seq,
    pub bytes: u64,
    /// How many of the events are the agent's.
    pub offset: u64,
    /// How many events the agent is known to have produced, while that is more than `offset`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<u64>,
    pub late_events: u64,
    pub updated_at: Timestamp,
    pub last_seen_at: Option<Timestamp>,
    pub work: StoredWork,
    /// The calls that have no answer yet. They are here because each change of one is an event.
    pub calls: Vec<OpenCall>,
    pub last_call: CallNumber,
    pub call_bytes: u64,
    /// When a call last got its answer, which renews a lingering bridge.
    pub last_answer_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wakeups: u32,
    /// How many of the late events are the output of collecting.
    #[serde(default, skip_serializing_if = "is_default")]
    pub collect_events: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeats: StoredRepeats,
}

/// What loop detection remembers. It is on most rows of the log, so it holds hashes, under
/// short names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredRepeats {
    /// The calls that have no result yet, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub open: Vec<StartedCall>,
    /// One for the agent and one for each subagent, the least recently used first.
    pub lanes: Vec<Lane>,
    /// How many calls have had a result. It stops at 255.
    pub finished: u8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StartedCall {
    #[serde(rename = "i")]
    pub id: u32,
    #[serde(rename = "l", default, skip_serializing_if = "is_default")]
    pub lane: u32,
    /// The hash of its arguments so far, once any have come.
    #[serde(rename = "h", default, skip_serializing_if = "is_default")]
    pub hash: Option<u64>,
    #[serde(rename = "t")]
    pub at: Timestamp,
    /// Another call of its lane has finished since it began.
    #[serde(rename = "o", default, skip_serializing_if = "is_default")]
    pub overtaken: bool,
}

/// The latest calls of one agent or subagent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Lane {
    #[serde(skip_serializing_if = "is_default")]
    pub id: u32,
    /// The last four, oldest first: the hash of a call's arguments, that of its tool's name and its
    /// result, and that name if it repeats an earlier call.
    pub recent: Vec<(u32, u32, String)>,
    /// For cycles of one to four calls: how many calls in a row were the same as the one a cycle
    /// earlier, and how many milliseconds they took.
    #[serde(skip_serializing_if = "is_default")]
    pub streaks: [(u32, u64); 4],
    /// While it is in a loop: when its last result arrived.
    #[serde(skip_serializing_if = "is_default")]
    pub repeated_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredWork {
    pub listed: Vec<OpenWork>,
    /// How many opened while the list was full.
    pub unlisted: u64,
}

impl StoredProgress {
    /// That of a run that has just been created.
    pub fn new(now: Timestamp) -> Self {
        Self {
            last_seq: Seq::NONE,
            bytes: 0,
            offset: 0,
            written: None,
            late_events: 0,
            updated_at: now,
            last_seen_at: None,
            work: StoredWork::default(),
            calls: Vec::new(),
            last_call: CallNumber::default(),
            call_bytes: 0,
            last_answer_at: None,
            wakeups: 0,
            collect_events: 0,
            repeats: StoredRepeats::default(),
        }
    }

    /// Whether this may be stored with a row of the log. Log rows are kept, so long lists of open
    /// work would multiply the log's size. The run's own row is overwritten, and takes them instead.
    pub fn fits_on(&self, row: &Row) -> bool {
        const ALWAYS_FITS: usize = 640;
        // About what each entry takes as JSON, apart from its names.
        const WORK_BYTES: usize = 56;
        const CALL_BYTES: usize = 128;

        let work = self.work.listed.iter().map(|work| {
            WORK_BYTES
                + work.id.len()
                + work.name.len()
                + work.subagent.as_ref().map_or(0, String::len)
        });
        let calls = self.calls.iter().map(|call| CALL_BYTES + call.name.len());
        work.chain(calls).sum::<usize>() <= ALWAYS_FITS.max(row.lines.len())
    }

    /// Chooses between this, from the run's row, and the progress on the log's last row.
    pub fn latest(self, from_log: Option<Self>) -> Self {
        from_log
            .filter(|from_log| from_log.last_seq > self.last_seq)
            .unwrap_or(self)
    }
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OpenCall {
    pub number: CallNumber,
    pub name: String,
    pub state: CallState,
    /// When it entered that state, or its execution began.
    pub since: Timestamp,
    pub executor: Executor,
    pub timeout: Option<Limit>,
    pub idempotent: bool,
    pub executions: u8,
    /// The agent waits for it without an open request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parked: bool,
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
