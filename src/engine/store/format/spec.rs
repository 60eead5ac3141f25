//! What a run is created with.

use serde::{Deserialize, Serialize};

use crate::{
    engine::access::Tokens,
    protocol::{Json, RunId, Timestamp, is_default},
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
