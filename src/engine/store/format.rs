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
        log::Row,
        message::{Abilities, MessageNumber},
        retry::Retry,
    },
    protocol::{
        AgentExit, CallState, Clock, Json, Limit, OnStall, OpenWork, RunError, RunId, Seq, Status,
        Stop, Timeout, Timestamp,
    },
};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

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
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredWatch {
    pub warning: Option<StandingWarning>,
    /// The clock that warned of the present silence under `onStall: "warn"`.
    pub noted: Option<Clock>,
    /// Clocks that `fail_stalled_run` extended, and until when.
    pub extensions: Vec<(Clock, Timestamp)>,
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
}

/// A wait of one `warning`, in which the agent can be heard.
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
