//! What an app or a viewer and the coordinator say to each other.

use serde::{Deserialize, Serialize};

use super::{
    Budget, BudgetChanges, Json, Limit, OnLoop, OnStall, Record, RunId, SecretValues, Seq, Summary,
    Timeout, TimeoutChanges, Timestamp, Tool,
};

/// The body of `POST /runs`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct CreateRun {
    /// The conversation or workspace. By default, a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_id: Option<String>,
    /// Whose run it is, such as a customer's id. `GET /runs?owner=` lists by it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(length(min = 1, max = super::limits::NAME_BYTES)))]
    pub owner: Option<String>,
    /// What lists call the run. By default, the start of the last opening user message.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(length(min = 1, max = super::limits::NAME_BYTES)))]
    pub title: Option<String>,
    /// An array of messages for the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<Vec<Json>>"))]
    pub messages: Option<Json>,
    /// An object of the app's own, passed to the runner, tools and webhooks.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")
    )]
    pub metadata: Option<Json>,
    /// Limits that replace the app's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<super::timeouts::Changes>")
    )]
    pub timeouts: Option<TimeoutChanges>,
    /// What an expired `stall` or `tool` clock does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_stall: Option<OnStall>,
    /// Host tools of this run, beside the app's Rust ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<Tool>>,
    /// What to do if the thread is busy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub if_busy: Option<IfBusy>,
    /// `false` keeps the run from the runner, for an agent that you start yourself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<bool>,
    /// Lets the run's viewers read the user's and the assistant's opening messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share_messages: Option<bool>,
    /// How often a stuck agent is interrupted before its run fails.
    #[serde(
        deserialize_with = "super::rescue::count",
        skip_serializing_if = "Option::is_none"
    )]
    #[cfg_attr(feature = "schema", schemars(range(max = super::limits::ATTEMPTS)))]
    pub nudges: Option<u32>,
    /// What a loop does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_loop: Option<OnLoop>,
    /// What the run may spend.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<BudgetChanges>,
    /// How often the run is started again if its sandbox is lost.
    #[serde(
        deserialize_with = "super::rescue::count",
        skip_serializing_if = "Option::is_none"
    )]
    #[cfg_attr(feature = "schema", schemars(range(max = super::limits::ATTEMPTS)))]
    pub retries: Option<u32>,
    /// Environment variables that only the agent can read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secrets: Option<SecretValues>,
}

/// What a new run does when its thread has a live run, or an earlier agent may still be using its
/// workspace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum IfBusy {
    /// Waits its turn.
    #[default]
    Queue,
    /// Is refused with 409.
    Reject,
    /// Cancels the others, then starts.
    Interrupt,
    /// Starts beside them.
    Parallel,
}

/// The reply to `POST /runs`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Created {
    /// The run.
    pub run_id: RunId,
    /// Its thread.
    pub thread_id: String,
    /// The base of the agent's routes: `…/_agent/:id`.
    pub agent_url: String,
    /// The MCP endpoint: `…/_bridge/:id`.
    pub bridge_url: String,
    /// Opens `agentUrl`.
    pub agent_token: String,
    /// Opens `bridgeUrl` and `/tool-exec/:id`.
    pub bridge_token: String,
    /// Reads the record, the log, the calls, the messages and the artifacts.
    pub viewer_token: String,
}

/// The body of `PATCH /runs/:id`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct PatchRun {
    /// Limits to merge into the run's. `null` returns all of them to the app's values.
    #[serde(
        deserialize_with = "super::present",
        skip_serializing_if = "Option::is_none"
    )]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<super::timeouts::Changes>")
    )]
    pub timeouts: Option<Option<TimeoutChanges>>,
    /// A new `onStall`. `null` returns to the app's value.
    #[serde(
        deserialize_with = "super::present",
        skip_serializing_if = "Option::is_none"
    )]
    pub on_stall: Option<Option<OnStall>>,
    /// A new `nudges`, which counts those already used. `null` returns to the app's value.
    #[serde(
        deserialize_with = "super::rescue::present_count",
        skip_serializing_if = "Option::is_none"
    )]
    #[cfg_attr(feature = "schema", schemars(range(max = super::limits::ATTEMPTS)))]
    pub nudges: Option<Option<u32>>,
    /// A new `onLoop`. `null` returns to the app's value.
    #[serde(
        deserialize_with = "super::present",
        skip_serializing_if = "Option::is_none"
    )]
    pub on_loop: Option<Option<OnLoop>>,
    /// A budget to merge into the run's. `null` returns to the app's.
    #[serde(
        deserialize_with = "super::present",
        skip_serializing_if = "Option::is_none"
    )]
    pub budget: Option<Option<BudgetChanges>>,
    /// A new `retries`. `null` returns to the app's value.
    #[serde(
        deserialize_with = "super::rescue::present_count",
        skip_serializing_if = "Option::is_none"
    )]
    #[cfg_attr(feature = "schema", schemars(range(max = super::limits::ATTEMPTS)))]
    pub retries: Option<Option<u32>>,
    /// Gives the run more time. Unlike the other keys, it adds more each time that it is sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extend: Option<Extension>,
}

/// More time for a live run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Extension {
    /// How much. `"none"` lifts the limit that is counting down, and any that has run out.
    pub by: Limit,
    /// Raises only this limit. By default, every clock, named rule and waiting call gains `by` that would
    /// otherwise cut the extension short.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Timeout>,
}

impl Extension {
    /// Gives the whole run this much more time.
    pub fn new(by: Limit) -> Self {
        Self { by, limit: None }
    }
}

/// The body of `POST /runs/:id/cancel`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Cancel {
    /// Shown to the agent and kept in the record's `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Ends the run, closes the bridge and shuts the log at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub force: Option<bool>,
}

/// The reply to `GET /runs`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RunPage {
    /// Newest first.
    pub runs: Vec<Summary>,
    /// Gives the next page; `null` on the last.
    pub cursor: Option<String>,
}

/// The reply to `GET /runs/:id/viewer-token`.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ViewerToken {
    /// Reads the record, the log, the calls, the messages and the artifacts.
    pub viewer_token: String,
}

/// One event of the log, in a page or a tail.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Entry {
    /// Its position.
    pub seq: Seq,
    /// When it was stored.
    pub at: Timestamp,
    /// The event as it was sent: an object with a string `type`.
    #[cfg_attr(feature = "schema", schemars(extend(
        "type" = "object",
        "required" = ["type"],
        "properties" = {"type": {"type": "string"}},
        "additionalProperties" = true,
    )))]
    pub chunk: Json,
}

/// The reply to `GET /runs/:id/events`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct EventPage {
    /// Oldest first.
    pub events: Vec<Entry>,
    /// Whether more are already stored.
    pub more: bool,
}

/// The last frame of a tail. Its `type` is `"status"`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename = "status")]
#[cfg_attr(
    feature = "schema",
    schemars(rename = "StatusFrame", transform = StatusFrame::tag_schema)
)]
#[non_exhaustive]
pub struct StatusFrame {
    /// The ended run.
    pub record: Record,
}

#[cfg(feature = "schema")]
impl StatusFrame {
    // schemars ignores a tag on a struct.
    fn tag_schema(schema: &mut schemars::Schema) {
        if let Some(serde_json::Value::Object(properties)) = schema.get_mut("properties") {
            properties.insert("type".into(), serde_json::json!({"const": "status"}));
        }
        schema.insert("required".into(), serde_json::json!(["type", "record"]));
    }
}

/// The reply to `GET /config`: the app's effective settings. It holds no secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Settings {
    /// `"key"`, or `"none"` where the app's routes are open.
    pub auth: String,
    /// The limits of a run that sets none.
    pub timeouts: super::Timeouts,
    /// The `onStall` of a run that sets none.
    #[serde(deserialize_with = "super::or_other")]
    pub on_stall: OnStall,
    /// The `nudges` of a run that sets none.
    #[serde(default)]
    pub nudges: u32,
    /// The `onLoop` of a run that sets none.
    #[serde(default, deserialize_with = "super::or_other")]
    pub on_loop: OnLoop,
    /// The `budget` of a run that sets none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// The `retries` of a run that sets none.
    #[serde(default)]
    pub retries: u32,
    /// The models that `PRICES` lists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub priced_models: Vec<String>,
    /// Whether the `FILES` bucket is bound, for artifacts and checkpoints.
    #[serde(default)]
    pub files: bool,
    /// How long after its bridge closed a run is deleted.
    pub retention: Limit,
    /// The size of a run's log at most.
    pub max_log_bytes: u64,
    /// The base of the URLs that agents are given; `null` for the request's origin.
    pub public_url: Option<String>,
    /// The browser origins that get CORS.
    pub allowed_origins: Vec<String>,
    /// Where runs are launched: a URL's origin, `"binding"` or `null`.
    pub runner: Option<String>,
    /// `"push"` or `"stream"`.
    pub runner_mode: String,
    /// Where HTTP tools are called: a URL's origin, `"binding"` or `null`.
    pub tools: Option<String>,
    /// Where webhooks go: a URL's origin, `"binding"` or `null`.
    pub webhook: Option<String>,
    /// What is wrong with the deployment's variables, and what applies instead.
    pub warnings: Vec<String>,
}
