//! What an agent's supervisor and the coordinator say to each other.

use serde::{Deserialize, Serialize};

use super::{Json, Phase, Record, RunError, RunId, Seq, Signal, Status};

/// The header whose first value claims a run for one agent.
pub const INSTANCE_HEADER: &str = "runwarden-instance";
/// The header in which an agent says how many events it has produced, whether or not they have
/// been stored. It tells output that is on its way from silence.
pub const WRITTEN_HEADER: &str = "runwarden-written";
/// The header with which an agent that opens its link asks to be told whether anyone is watching.
/// Its value is `watched`.
pub const PACE_HEADER: &str = "runwarden-pace";
/// The WebSocket subprotocol of the link.
pub const LINK_PROTOCOL: &str = "runwarden.v1";
/// A text frame that is answered with [`PONG`] while the object sleeps. On the link it is a
/// heartbeat.
pub const PING: &str = "ping";
/// The answer to [`PING`].
pub const PONG: &str = "pong";

/// The reply to `GET /_agent/:id`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Assignment {
    /// The run's record.
    pub run: Record,
    /// The `messages` that the run was created with.
    pub messages: Json,
    /// The names of the run's host tools, if it has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
    /// The names of the run's secrets, if it has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// Whether the coordinator can store artifacts and checkpoints. The first release leaves it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<bool>,
    /// Set if this run takes the place of one whose sandbox was lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
}

/// What the agent of a retry needs in order to go on where the lost one stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Retry {
    /// The run that the app created. It is the same for each of its retries.
    pub first_run_id: RunId,
    /// How many of the `messages`, at their end, were sent to the earlier runs while they were live.
    /// Each has its `messageId` as its `id`.
    pub carried: usize,
}

/// The reply to an append, a heartbeat or an exit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Ack {
    /// How many of the agent's events are stored: the next batch's `offset`.
    pub offset: u64,
    /// The record's `lastSeq`.
    pub last_seq: Seq,
    /// The record's `status`.
    pub status: Status,
    /// The record's `phase`.
    #[serde(deserialize_with = "super::or_other")]
    pub phase: Phase,
    /// Set when the agent should stop.
    pub stop: Option<Stop>,
    /// The run's `heartbeat` limit, which a `PATCH` can change; `null` for none.
    pub heartbeat_ms: Option<u64>,
    /// How many later messages the run has been sent, if the agent has declared that it takes them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub messages: Option<u32>,
    /// Rises whenever a call that the agent waits for without an open request may have an answer.
    /// If it is absent, it is 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wakeups: Option<u32>,
    /// Tells an agent that has declared `collect` that the run was cancelled by force, so that no
    /// file will be taken.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub forced: bool,
    /// On a link that asked with `Runwarden-Pace`: the run has no tail, so deltas may wait a second.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub unwatched: bool,
}

/// Asks the agent to stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Stop {
    /// The cancel's reason or the error's code.
    pub reason: String,
    /// How long the agent gets between SIGTERM and SIGKILL.
    pub grace_ms: u64,
}

/// The body of `POST /_agent/:id/exit`: the agent is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Exit {
    /// Its exit code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<i64>,
    /// The signal that ended it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
    /// Fails a run that has not ended, whatever the code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<RunError>,
    /// How many events the agent sent. The exit is refused while any are missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
}

/// The first line of a frame that the supervisor sends on the link.
///
/// Each frame gets one [`LinkReply::Ack`] or [`LinkReply::Error`], in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum LinkRequest {
    /// The rest of the frame, after a line feed, is a batch of events.
    Append {
        /// How many events the agent sent before this batch.
        offset: Option<u64>,
    },
    /// A heartbeat that wakes the object and is acknowledged, unlike [`PING`].
    Heartbeat,
    /// The agent is gone.
    Exit(Exit),
}

/// A frame that the coordinator sends on the link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum LinkReply {
    /// A request succeeded.
    Ack(Ack),
    /// A request was refused. The link stays open.
    Error {
        /// The status that HTTP would have had.
        status: u16,
        /// The body that HTTP would have had.
        #[serde(flatten)]
        reply: super::ErrorReply,
    },
    /// Sent unasked: when the link opens, and when anything but `offset` and `lastSeq` changes.
    State(Ack),
}
