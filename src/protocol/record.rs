use serde::{Deserialize, Serialize};

use super::{
    Budget, CAN_INTERRUPT, Json, OnLoop, OnStall, Processes, Repetition, RunError, RunId,
    RunVerdict, Seq, Signal, Timeout, Timeouts, Timestamp,
};

/// Everything that the coordinator knows about a run, apart from its log and calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Record {
    /// The run.
    pub run_id: RunId,
    /// The conversation or workspace that it belongs to.
    pub thread_id: String,
    /// Whose run it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// As given, or else the start of the last opening user message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Its outcome so far.
    pub status: Status,
    /// Where it is in its life.
    #[serde(deserialize_with = "super::or_other")]
    pub phase: Phase,
    /// When it was created.
    pub started_at: Timestamp,
    /// Its last activity, or its end.
    pub updated_at: Timestamp,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
    /// Its last event, late events aside: -1 while there is none.
    pub last_seq: Seq,
    /// Why it failed or was aborted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<RunError>,
    /// The terminal event's `result`, if it is 64 KiB or less.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Json>,
    /// The tokens used so far, as the agent last reported them, if that is 64 KiB or less.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Json>,
    /// What they cost: by the app's `PRICES` if those cover every model, else as the agent says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// The app's own data.
    pub metadata: Json,
    /// The effective limits.
    pub timeouts: Timeouts,
    /// What an expired `stall` or `tool` clock does.
    #[serde(deserialize_with = "super::or_other")]
    pub on_stall: OnStall,
    /// How often a stuck agent is interrupted before its run fails.
    #[serde(default)]
    pub nudges: u32,
    /// How often it has been.
    #[serde(default)]
    pub nudges_used: u32,
    /// What a loop does.
    #[serde(default, deserialize_with = "super::or_other")]
    pub on_loop: OnLoop,
    /// The loop that the agent is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repetition: Option<Repetition>,
    /// What the run may spend, if that is limited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// How many more times the run is started again if its sandbox is lost.
    #[serde(default)]
    pub retries: u32,
    /// The lost run whose place this one has taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<RunId>,
    /// The run that has taken this one's place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retried_as: Option<RunId>,
    /// The run has ended, and its agent is handing in its files.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub collecting: bool,
    /// How many events the agent sent after the end.
    pub late_events: u64,
    /// How many calls wait for approval or for the app's answer.
    pub waiting_calls: usize,
    /// What is known of the agent's process.
    pub agent: Agent,
    /// Whether host tools work.
    pub bridge: Bridge,
    /// What the watchdog is waiting for.
    pub watchdog: Watch,
    /// Why the runner has not taken the run, while the launch is being retried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch: Option<LaunchTrouble>,
    /// The run explained for people. Only `GET /runs/:id?verdict=true` gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<RunVerdict>,
}

impl Record {
    /// Whether the warned clock is a silence that an interrupt could end, and one may be sent.
    pub(crate) fn can_be_nudged(&self) -> bool {
        let mut can = self.agent.can.iter().flatten();
        matches!(self.watchdog.clock, Some(Clock::Stall | Clock::Tool))
            && self.on_stall == OnStall::Stop
            && self.nudges_used < self.nudges
            && self.agent.state == AgentState::Alive
            && can.any(|ability| ability == CAN_INTERRUPT)
    }
}

/// A launch that the runner has not taken yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct LaunchTrouble {
    /// How many times the launch has been sent.
    pub attempts: u32,
    /// What was wrong with the last attempt that failed.
    pub error: String,
}

/// A run as a list shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    /// The run.
    pub run_id: RunId,
    /// The conversation or workspace that it belongs to.
    pub thread_id: String,
    /// Whose run it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// As given, or else the start of the last opening user message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Its outcome so far.
    pub status: Status,
    /// Where it is in its life.
    #[serde(deserialize_with = "super::or_other")]
    pub phase: Phase,
    /// When it was created.
    pub started_at: Timestamp,
    /// Its last activity when this summary was written. The record has the current value.
    pub updated_at: Timestamp,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
    /// Why it failed or was aborted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<RunError>,
    /// What the run had cost when this summary was written. It is final once the agent has gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// Whether a warning stands.
    pub warned: bool,
    /// How many calls wait for approval or for the app's answer.
    pub waiting_calls: usize,
}

/// A run's outcome so far. It never changes once it has left `running`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It has not ended.
    Running,
    /// The agent succeeded.
    Completed,
    /// The agent or the coordinator failed it.
    Failed,
    /// It was cancelled.
    Aborted,
}

/// Where a run is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Phase {
    /// Waiting for its thread. No clock runs.
    Queued,
    /// Out of the queue, with no contact yet.
    Starting,
    /// The agent has made contact.
    Active,
    /// Cancelled, and waiting for the agent to go.
    Stopping,
    /// It has its outcome.
    Ended,
    /// In a reply: a value that a later release has added.
    #[serde(skip_deserializing)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

/// What is known of the agent's process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Agent {
    /// Whether it is there.
    #[serde(deserialize_with = "super::or_other")]
    pub state: AgentState,
    /// Its last contact of any kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_seen_at: Option<Timestamp>,
    /// How it exited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit: Option<AgentExit>,
    /// What it has declared that it can do, such as `message` and `interrupt`. It is absent until
    /// an agent has claimed the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub can: Option<Vec<String>>,
    /// Whether its commands are working, once its supervisor has said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub processes: Option<Processes>,
}

/// Whether the agent is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AgentState {
    /// It has made no contact.
    Unknown,
    /// It has made contact, and has not been missed.
    Alive,
    /// Its heartbeats stopped.
    Lost,
    /// It reported its exit.
    Exited,
    /// In a reply: a value that a later release has added.
    #[serde(skip_deserializing)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

/// How the agent exited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AgentExit {
    /// Its exit code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<i64>,
    /// The signal that ended it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
    /// The error that it reported with its exit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<RunError>,
    /// When the exit was reported.
    pub at: Timestamp,
}

/// Whether host tools work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Bridge {
    /// Whether it is open.
    #[serde(deserialize_with = "super::or_other")]
    pub state: BridgeState,
    /// When a lingering bridge closes, unless it is renewed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closes_at: Option<Timestamp>,
}

/// Whether the bridge is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BridgeState {
    /// The run is live.
    Open,
    /// The run has ended and the agent may still be there, so tools still work.
    Lingering,
    /// Tool calls fail, saying why.
    Closed,
    /// In a reply: a value that a later release has added.
    #[serde(skip_deserializing)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

/// What the watchdog is waiting for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Watch {
    /// The warned clock, else the one due first; `null` while none runs.
    #[serde(deserialize_with = "super::or_other")]
    pub clock: Option<Clock>,
    /// When that clock runs out or, once warned, when the run will fail; `null` for never.
    pub deadline: Option<Timestamp>,
    /// Whether a warning stands.
    pub warned: bool,
    /// The tool calls and steps that are open, oldest first.
    pub open: Vec<OpenWork>,
    /// Every clock that is running, the one due first at the front.
    pub clocks: Vec<RunningClock>,
    /// The warnings of named rules, such as `loop`, that will end in a failure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Warning>,
}

/// A clock that is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RunningClock {
    /// Which one.
    #[serde(deserialize_with = "super::or_other")]
    pub clock: Clock,
    /// When it started counting.
    pub since: Timestamp,
    /// When it runs out, or ran out.
    pub deadline: Timestamp,
}

/// A clock that can fail a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Clock {
    /// Leaving the queue until first contact.
    Connect,
    /// No activity, with nothing open.
    Stall,
    /// No activity, with a tool call or step open.
    Tool,
    /// No contact of any kind, once the agent has sent a heartbeat.
    Heartbeat,
    /// Leaving the queue until the end.
    Run,
    /// A named rule: `loop`, `budget`, or one of the app's own watchdog.
    Custom,
    /// In a reply: a value that a later release has added.
    #[serde(skip_deserializing)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

impl Clock {
    /// The limit that it counts against. A named rule has none.
    pub(crate) fn timeout(self) -> Option<Timeout> {
        match self {
            Self::Connect => Some(Timeout::Connect),
            Self::Stall => Some(Timeout::Stall),
            Self::Tool => Some(Timeout::Tool),
            Self::Heartbeat => Some(Timeout::Heartbeat),
            Self::Run => Some(Timeout::Run),
            Self::Custom | Self::Other => None,
        }
    }
}

/// A tool call or step that has started and not finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct OpenWork {
    /// Whether it is a tool call or a step.
    #[serde(deserialize_with = "super::or_other")]
    pub kind: WorkKind,
    /// The `toolCallId` or `stepName`, or a subagent's `subagentRunId`.
    pub id: String,
    /// The `toolCallName` or `stepName`, or a subagent's `name`.
    pub name: String,
    /// When it opened.
    pub since: Timestamp,
    /// The subagent that is doing it, or that it stands for.
    #[serde(
        rename = "subagentRunId",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub subagent: Option<String>,
}

/// The kinds of work that can be open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WorkKind {
    /// Open from `TOOL_CALL_START` until `TOOL_CALL_RESULT`.
    Tool,
    /// Open from `STEP_STARTED` until `STEP_FINISHED`. A subagent counts as a step too.
    Step,
    /// In a reply: a value that a later release has added.
    #[serde(skip_deserializing)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

/// The value of a `runwarden.warning` event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Warning {
    /// The clock that ran out.
    #[serde(deserialize_with = "super::or_other")]
    pub clock: Clock,
    /// The code that the run would fail with.
    pub code: String,
    /// The cause, for people.
    pub message: String,
    /// When the run will fail if the cause still holds; `null` if time alone will not fail it.
    pub deadline: Option<Timestamp>,
}
