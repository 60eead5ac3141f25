//! What a run remembers.
//!
//! [`Spec`], [`State`] and [`Progress`] are stored as JSON, so their names are a released format:
//! add fields with a default, and never rename one.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::work::Work;
use crate::{
    engine::{access::Tokens, bridge::Executor, log::Row, retry::Retry},
    protocol::{
        AgentExit, CallState, Clock, Json, Limit, OnStall, RunError, RunId, Seq, Status, Stop,
        Timeout, Timestamp,
    },
};

/// A run's place in its thread, in order of creation, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunKey(pub u32);

/// A call's place in its run, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CallNumber(pub u32);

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
    /// Of the request's body, if it had an `Idempotency-Key`.
    pub fingerprint: Option<String>,
    pub parallel: bool,
    pub launch: bool,
}

/// What changes rarely. A change writes the run's row.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub stage: Stage,
    pub timeouts: BTreeMap<Timeout, Limit>,
    pub on_stall: Option<OnStall>,
    pub agent: AgentFacts,
    pub watch: WatchFacts,
    pub stop: Option<StopOrder>,
    pub log_shut: bool,
    pub launch: Launch,
    /// When a lingering bridge was last given more time because its alarm came late.
    pub linger_grace: Option<Listening>,
    pub closure: Option<Closure>,
    pub clean_up: CleanUp,
    /// Orders what the index and webhooks are told. It only grows, and never lags the clock.
    pub revision: u64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stage {
    #[default]
    Queued,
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

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct AgentFacts {
    pub instance: Option<String>,
    /// It has sent a heartbeat, so it is missed when they stop.
    pub beats: bool,
    pub lost: bool,
    /// The run failed because it was lost. It may finish unless another run starts.
    pub given_up: bool,
    /// A link was open at last sight. Its pings are not stored.
    pub linked: bool,
    /// When a restart was found to have cut the link, taking the time of its last ping along.
    pub link_cut_at: Option<Timestamp>,
    /// It no longer keeps the thread's next run waiting.
    pub out_of_the_way: bool,
    pub exit: Option<AgentExit>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct WatchFacts {
    pub warning: Option<StandingWarning>,
    /// The clock that warned of the present silence under `onStall: "warn"`.
    pub noted: Option<Clock>,
    /// Clocks that `fail_stalled_run` extended, and until when.
    pub extensions: Vec<(Clock, Timestamp)>,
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
pub(crate) enum Launch {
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
    /// When it entered that state.
    pub since: Timestamp,
    pub executor: Executor,
    pub timeout: Option<Limit>,
    pub idempotent: bool,
    pub executions: u8,
}

impl OpenCall {
    /// Whether it is ready to execute, and waits for one of the object's outgoing requests.
    pub fn is_queued(&self) -> bool {
        self.state == CallState::Running && self.executions == 0
    }

    pub fn is_executing(&self) -> bool {
        self.state == CallState::Running && self.executions > 0
    }
}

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

/// What changes with every append. It is stored with the log's last row, and with the run's row
/// whenever that is written; whichever has the later `last_seq` is current.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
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
    pub work: Work,
    /// The calls that have no answer yet. They are here because each change of one is an event.
    pub calls: Vec<OpenCall>,
    pub last_call: CallNumber,
    pub call_bytes: u64,
    /// When a call last got its answer, which renews a lingering bridge.
    pub last_answer_at: Option<Timestamp>,
}

impl Progress {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            last_seq: Seq::NONE,
            bytes: 0,
            offset: 0,
            written: None,
            late_events: 0,
            updated_at: now,
            last_seen_at: None,
            work: Work::default(),
            calls: Vec::new(),
            last_call: CallNumber::default(),
            call_bytes: 0,
            last_answer_at: None,
        }
    }

    /// Whether this may be stored with a row of the log. Log rows are kept, so long lists of open
    /// work would multiply the log's size. The run's own row is overwritten, and takes them instead.
    pub fn fits_on(&self, row: &Row) -> bool {
        const ALWAYS_FITS: usize = 640;
        /// About what a call takes as JSON, apart from its name.
        const CALL_BYTES: usize = 128;

        let calls = self.calls.iter().map(|call| CALL_BYTES + call.name.len());
        self.work.stored_bytes() + calls.sum::<usize>() <= ALWAYS_FITS.max(row.lines.len())
    }

    /// The current one of the run's row's and the log's.
    pub fn latest(self, from_log: Option<Self>) -> Self {
        from_log
            .filter(|from_log| from_log.last_seq > self.last_seq)
            .unwrap_or(self)
    }
}

/// What is not stored, because it describes connections that a restart cuts, or can be worked out.
#[derive(Clone, Default)]
pub(crate) struct Memory {
    /// When the run next needs the alarm.
    pub due: Option<Timestamp>,
    pub pinged_at: Option<Timestamp>,
    /// Before this time the agent may have been unable to reach the coordinator.
    pub audible_from: Timestamp,
    pub listeners: BTreeMap<CallNumber, Listeners>,
    /// The `RUN_FINISHED` that a runner's stream sent last, if nothing has followed it.
    pub finished: Option<(Seq, std::rc::Rc<str>)>,
}

/// Who is waiting for a call's answer.
#[derive(Clone, Copy)]
pub(crate) enum Listeners {
    Connected(u32),
    NoneSince(Timestamp),
}

impl Listening {
    /// An alarm later than this means that the coordinator was away, and could hear nobody.
    const LATE: Duration = Duration::from_secs(10);
    /// Bounds the wait on a platform whose alarms are always late.
    const MOST_REPEATS: u8 = 10;

    pub(super) fn new(since: Timestamp) -> Self {
        Self { since, repeats: 0 }
    }

    /// Another wait, if the alarm for `deadline` has come late.
    pub(super) fn again_if_late(self, deadline: Timestamp, now: Timestamp) -> Option<Self> {
        let is_late = now.since(deadline) > Self::LATE && self.repeats < Self::MOST_REPEATS;
        is_late.then(|| Self {
            since: now,
            repeats: self.repeats + 1,
        })
    }
}
