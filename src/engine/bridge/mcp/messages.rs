//! The JSON-RPC messages that the bridge sends.

use serde::Serialize;

use crate::protocol::{Json, McpTool};

pub(super) const JSON_RPC: &str = "2.0";

#[derive(Serialize)]
pub(super) struct Response<'a> {
    pub jsonrpc: &'static str,
    pub id: &'a Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Success<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<RpcError<'a>>,
}

#[derive(Serialize)]
pub(super) struct Success<'a> {
    #[serde(flatten)]
    pub body: Body<'a>,
    /// Only the stateless revision has these keys.
    #[serde(flatten)]
    pub stateless: Option<Stateless>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(super) enum Body<'a> {
    Pong {},
    Initialized {
        protocol_version: &'static str,
        capabilities: Capabilities,
        server_info: ServerInfo,
    },
    Discovered {
        #[serde(flatten)]
        caching: Caching,
        supported_versions: [&'static str; 4],
        capabilities: Capabilities,
    },
    Tools {
        #[serde(flatten)]
        caching: Option<Caching>,
        tools: Vec<McpTool<'a>>,
    },
    Answer {
        content: Json,
        #[serde(skip_serializing_if = "Option::is_none")]
        structured_content: Option<&'a Json>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

#[derive(Serialize)]
pub(super) struct RpcError<'a> {
    pub code: i32,
    pub message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<VersionMismatch<'a>>,
}

#[derive(Serialize)]
pub(super) struct VersionMismatch<'a> {
    pub supported: [&'static str; 4],
    pub requested: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "method", rename = "notifications/progress")]
pub(super) struct ProgressNotification<'a> {
    pub jsonrpc: &'static str,
    pub params: Progress<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Progress<'a> {
    pub progress_token: &'a Json,
    pub progress: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Stateless {
    result_type: &'static str,
    #[serde(rename = "_meta")]
    meta: ResultMeta,
}

pub(super) const STATELESS_KEYS: Stateless = Stateless {
    result_type: "complete",
    meta: ResultMeta {
        server_info: SERVER_INFO,
    },
};

#[derive(Serialize)]
struct ResultMeta {
    #[serde(rename = "io.modelcontextprotocol/serverInfo")]
    server_info: ServerInfo,
}

#[derive(Serialize)]
pub(super) struct ServerInfo {
    name: &'static str,
    version: &'static str,
}

pub(super) const SERVER_INFO: ServerInfo = ServerInfo {
    name: "runwarden",
    version: env!("CARGO_PKG_VERSION"),
};

/// The bridge offers tools, with none of their options, and nothing else.
#[derive(Default, Serialize)]
pub(super) struct Capabilities {
    tools: NoOptions,
}

#[derive(Default, Serialize)]
struct NoOptions {}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Caching {
    ttl_ms: u32,
    cache_scope: &'static str,
}

/// A run's tools change only with a deploy, and each run has its own.
pub(super) const CACHING: Caching = Caching {
    ttl_ms: 60_000,
    cache_scope: "private",
};
