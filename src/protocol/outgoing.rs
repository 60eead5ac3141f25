//! The bodies of the requests that the coordinator makes.

use serde::{Deserialize, Serialize};

use super::{Json, RunId};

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
