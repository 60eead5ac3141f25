//! Host tools and their calls.

use serde::{Deserialize, Serialize};

use super::{CallOrigin, Json, Limit, Timestamp};

/// A tool that the bridge offers to the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Tool {
    /// 1 to 128 letters, digits, `_`, `-` or `.`.
    pub name: String,
    /// What the model is told about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The JSON Schema of its arguments, of type `object`. The bridge does not enforce it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")
    )]
    pub input_schema: Option<Json>,
    /// Its name for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The JSON Schema of its structured result. The bridge does not enforce it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")
    )]
    pub output_schema: Option<Json>,
    /// MCP's hints about it, such as `readOnlyHint`. They are passed on to the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")
    )]
    pub annotations: Option<Json>,
    /// MCP's icons for it. They are passed on to the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<Vec<Json>>"))]
    pub icons: Option<Json>,
    /// MCP's `_meta`. It is passed on to the agent.
    #[serde(rename = "_meta", default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")
    )]
    pub meta: Option<Json>,
    /// MCP's `execution`. It is accepted and not passed on, since the bridge has no tasks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")
    )]
    pub execution: Option<Json>,
    /// Who answers it. A Rust host tool ignores this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<Via>,
    /// Replaces `hostTool` while a call is running, and `answer` while it is pending.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Limit>,
    /// Whether each call first waits for approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<bool>,
    /// Whether a call that a restart cut off may be executed again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotent: Option<bool>,
}

impl Tool {
    /// A tool that takes any object as its arguments.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: Some(description.into()),
            input_schema: None,
            title: None,
            output_schema: None,
            annotations: None,
            icons: None,
            meta: None,
            execution: None,
            via: None,
            timeout: None,
            approval: None,
            idempotent: None,
        }
    }

    /// Describes its arguments with a JSON Schema.
    #[must_use]
    pub fn with_input_schema(mut self, schema: &impl Serialize) -> Self {
        self.input_schema = Some(Json::of(schema));
        self
    }

    /// Gives it its own time limit.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Limit) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Makes each call wait for approval.
    #[must_use]
    pub fn with_approval(mut self) -> Self {
        self.approval = Some(true);
        self
    }

    /// Allows a call that a restart cut off to be executed again.
    #[must_use]
    pub fn idempotent(mut self) -> Self {
        self.idempotent = Some(true);
        self
    }
}

/// Who answers a run's own tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Via {
    /// The coordinator POSTs the call to `TOOLS_URL` or the `TOOLS` binding.
    Http,
    /// The call waits for an answer through the calls route.
    App,
}

/// Where a call is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CallState {
    /// Waiting for `{approve}`.
    Approval,
    /// Waiting for the app's answer.
    Pending,
    /// Executing.
    Running,
    /// It has a result.
    Done,
    /// It has an error.
    Failed,
    /// In a reply: a value that a later release has added.
    #[serde(skip_deserializing)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

/// One call of a host tool, or one of the agent's own prompts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Call {
    /// Names the call. No other call of any run has it.
    pub call_id: String,
    /// The tool.
    pub name: String,
    /// Its arguments: an object.
    pub args: Json,
    /// Where it is in its life.
    #[serde(deserialize_with = "super::or_other")]
    pub state: CallState,
    /// Set if it is not a call of a host tool.
    #[serde(
        default,
        deserialize_with = "super::or_other",
        skip_serializing_if = "Option::is_none"
    )]
    pub origin: Option<CallOrigin>,
    /// When the agent made it.
    pub created_at: Timestamp,
    /// While it is unanswered: when it fails for that. It is absent if no limit applies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// Its result, or its MCP content blocks.
    #[serde(
        default,
        deserialize_with = "super::present",
        skip_serializing_if = "Option::is_none"
    )]
    pub result: Option<Json>,
    /// MCP's `structuredContent`, if the answer had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured_content: Option<Json>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// The reply to `GET /runs/:id/calls`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct CallPage {
    /// Oldest first.
    pub calls: Vec<Call>,
    /// Gives the next page; `null` on the last.
    pub cursor: Option<String>,
}

/// The body of `POST /runs/:id/calls/:callId`: one of `approve`, `result`, `content` and `error`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Answer {
    /// Approves or denies a call that waits for approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approve: Option<bool>,
    /// With `approve: false`: what the agent is told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The result: any JSON.
    #[serde(
        deserialize_with = "super::present",
        skip_serializing_if = "Option::is_none"
    )]
    pub result: Option<Json>,
    /// The result, as an array of MCP content blocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<Vec<Json>>"))]
    pub content: Option<Json>,
    /// MCP's `structuredContent`, alone or with `content`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured_content: Option<Json>,
    /// Makes the `content` or `result` the call's error, as in MCP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_error: Option<bool>,
    /// MCP's `_meta`, so that a server's result can be sent as it is. It is ignored.
    #[serde(rename = "_meta", default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")
    )]
    pub meta: Option<Json>,
    /// Fails the call: text, or an object with a `message`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Json>,
}

/// The body of `POST /tool-exec/:id`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ToolExec {
    /// The tool.
    pub name: String,
    /// Its arguments: an object.
    #[serde(default)]
    pub args: Option<Json>,
}

/// The reply to `POST /tool-exec/:id`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolResult {
    /// The call's result, or its MCP content blocks.
    pub result: Json,
    /// MCP's `structuredContent`, if the answer had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured_content: Option<Json>,
}
