//! The part of a run that travels with the last row of its log.

use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        bridge::{CallNumber, Executor},
        log::Row,
    },
    protocol::{CallState, Limit, OpenWork, Seq, Timestamp, is_default},
};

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
