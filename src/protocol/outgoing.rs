//! The bodies of the requests that the coordinator makes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Call, Json, MessageChange, Record, RunId, Warning};

/// The keys of a launch that a runner needs in order to supervise an agent.
///
/// The whole body is also an AG-UI `RunAgentInput`, and has the keys of `RUNNER_PARAMS`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Launch {
    /// The run. A launch may be repeated: start one agent per id.
    pub run_id: RunId,
    /// Its thread.
    pub thread_id: String,
    /// An array of AG-UI messages.
    pub messages: Json,
    /// The app's own data.
    pub metadata: Json,
    /// The base of the agent's routes: `…/_agent/:id`.
    pub agent_url: String,
    /// Opens `agentUrl`.
    pub agent_token: String,
    /// The MCP endpoint: `…/_bridge/:id`.
    pub bridge_url: String,
    /// Opens `bridgeUrl`.
    pub bridge_token: String,
}

/// The whole body of a launch.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LaunchBody<'a> {
    #[serde(flatten)]
    pub launch: Launch,
    pub tools: Vec<AgUiTool<'a>>,
    // TanStack AI's container runners read these three.
    pub tool_descriptors: Vec<McpTool<'a>>,
    pub tool_exec_url: String,
    pub tool_exec_token: &'a str,
    /// The rest of a `RunAgentInput`, and the keys of `RUNNER_PARAMS`.
    #[serde(flatten)]
    pub extra: BTreeMap<&'a str, Json>,
}

impl LaunchBody<'_> {
    /// The keys of the fields above, which `extra` must not repeat.
    pub(crate) const OWN_KEYS: [&'static str; 12] = [
        "runId",
        "threadId",
        "messages",
        "metadata",
        "agentUrl",
        "agentToken",
        "bridgeUrl",
        "bridgeToken",
        "tools",
        "toolDescriptors",
        "toolExecUrl",
        "toolExecToken",
    ];
}

/// A tool as AG-UI describes it.
#[derive(Serialize)]
pub(crate) struct AgUiTool<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub parameters: Json,
}

/// A tool as MCP describes it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct McpTool<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub input_schema: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<&'a Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<&'a Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub icons: Option<&'a Json>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<&'a Json>,
}

/// The body of a webhook.
#[derive(Serialize)]
pub(crate) struct Webhook<'a> {
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// In ISO 8601, as Standard Webhooks has it.
    pub timestamp: String,
    pub data: WebhookData<'a>,
}

#[derive(Serialize)]
pub(crate) struct WebhookData<'a> {
    pub run: Record,
    #[serde(flatten)]
    pub event: WebhookEvent<'a>,
}

/// What has happened, with the keys that it adds to a webhook's `data`.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(crate) enum WebhookEvent<'a> {
    Warning { warning: &'a Warning },
    CallWaiting { call: Call },
    MessageUndelivered { message: &'a MessageChange },
    Nudged { message: &'a MessageChange },
    Ended {},
    LateOutput {},
    Settled { thread_idle: bool },
}

impl WebhookEvent<'_> {
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Warning { .. } => "run.warning",
            Self::CallWaiting { .. } => "call.waiting",
            Self::MessageUndelivered { .. } => "message.undelivered",
            Self::Nudged { .. } => "run.nudged",
            Self::Ended {} => "run.ended",
            Self::LateOutput {} => "run.late_output",
            Self::Settled { .. } => "run.settled",
        }
    }
}

/// One call of a host tool, as a Rust tool or `TOOLS_URL` receives it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolCall {
    /// The run whose agent made the call.
    pub run_id: RunId,
    /// Its thread.
    pub thread_id: String,
    /// The same each time an `idempotent` call is sent.
    pub call_id: String,
    /// The tool.
    pub name: String,
    /// Its arguments: an object, not checked against the tool's schema.
    pub args: Json,
    /// The run's `metadata`.
    pub metadata: Json,
}
