//! MCP over Streamable HTTP, without sessions: the revisions with a handshake, and the stateless
//! one, on one endpoint.

mod caller;
mod headers;
mod messages;

pub(crate) use caller::Caller;
use messages::{Body, CACHING, Capabilities, SERVER_INFO, VersionMismatch};

use std::time::Duration;

use super::{Catalog, check_args};
use crate::{
    engine::{fault::Fault, json, text::quote},
    protocol::{Json, limits},
};

const STATELESS: &str = "2026-07-28";
const WITH_HANDSHAKE: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const LONGEST_BATCH: usize = 128;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const INTERNAL_ERROR: i32 = -32603;
const HEADER_MISMATCH: i32 = -32020;
const UNSUPPORTED_VERSION: i32 = -32022;

pub(crate) type Headers<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The messages of one POST.
#[derive(Debug)]
pub(crate) struct Exchange {
    pub actions: Vec<Action>,
    pub is_batch: bool,
}

#[derive(Debug)]
pub(crate) enum Action {
    /// A reply that needs no waiting, and its HTTP status when it is alone.
    Reply(u16, String),
    Call {
        caller: Caller,
        name: String,
        args: Json,
    },
    /// `notifications/cancelled`, with the id of the request to cancel.
    Cancel(Option<Json>),
    Ignore,
    /// Trouble that has an HTTP status of its own.
    Refuse(Caller, Fault),
}

/// The key under which the call at `index` of a batch is stored. One `Idempotency-Key` covers the
/// whole batch, and no header can hold a line feed, so this clashes with no other key.
pub(crate) fn key_in_batch(key: &str, index: usize) -> String {
    format!("{key}\n{index}")
}

pub(crate) fn read(body: &[u8], headers: Headers<'_>, catalog: &Catalog) -> Exchange {
    let nobody = Caller::default();
    let refuse = |code, message: &str| Exchange {
        actions: vec![nobody.refuse(400, code, message)],
        is_batch: false,
    };
    let text = match json::utf8(body)
        .and_then(|text| json::check_nesting(text).map(|()| text.trim_ascii()))
    {
        Ok(text) => text,
        Err(fault) => return refuse(PARSE_ERROR, &fault.message),
    };
    let is_batch = text.starts_with('[');
    let messages = if is_batch {
        json::items(text).map(|items| items.take(LONGEST_BATCH + 1).collect())
    } else {
        serde_json::from_str::<serde::de::IgnoredAny>(text).map(|_| vec![text])
    };
    match messages {
        Err(error) => refuse(PARSE_ERROR, &format!("the body is not valid JSON: {error}")),
        Ok(messages) if !(1..=LONGEST_BATCH).contains(&messages.len()) => refuse(
            INVALID_REQUEST,
            &format!("a batch holds 1 to {LONGEST_BATCH} messages"),
        ),
        Ok(_) if is_batch && headers("mcp-protocol-version").as_deref() == Some(STATELESS) => {
            refuse(
                INVALID_REQUEST,
                &format!("revision {STATELESS} has no batches"),
            )
        }
        Ok(messages) => {
            let mut room = limits::BODY_BYTES;
            let actions = messages.iter().map(|text| {
                let action = read_message(text, headers, catalog, room);
                if let Action::Reply(_, reply) = &action {
                    room = room.saturating_sub(reply.len());
                }
                action
            });
            Exchange {
                actions: actions.collect(),
                is_batch,
            }
        }
    }
}

/// `room` is what is left for replies: a batch must not multiply a large one without bound.
fn read_message(text: &str, headers: Headers<'_>, catalog: &Catalog, room: usize) -> Action {
    let [jsonrpc, id, method, params, result, error] = json::members(
        text,
        ["jsonrpc", "id", "method", "params", "result", "error"],
    );
    let [meta, name, args, wanted_version, request_id] = json::members(
        params.unwrap_or("{}"),
        ["_meta", "name", "arguments", "protocolVersion", "requestId"],
    );
    let [meta_version, capabilities, progress_token] = json::members(
        meta.unwrap_or("{}"),
        [VERSION_KEY, CAPABILITIES_KEY, "progressToken"],
    );
    let is_id = |id: &&str| {
        id.len() <= 1024 && id.starts_with(|c: char| matches!(c, '"' | '-' | '0'..='9'))
    };
    let meta_version = meta_version.map(json::plain);
    let header_version = headers("mcp-protocol-version");
    let caller = Caller {
        id: json::given(id.filter(is_id)).unwrap_or_default(),
        is_stateless: header_version.as_deref() == Some(STATELESS)
            || meta_version
                .as_deref()
                .is_some_and(|version| !WITH_HANDSHAKE.contains(&version)),
        wants_structure: false,
        progress_token: json::given(progress_token.filter(is_id)),
    };
    let is_version_2 = jsonrpc.and_then(json::string).as_deref() == Some("2.0");
    let method = match method.and_then(json::string) {
        Some(method) if is_version_2 && id.is_none_or(|id| is_id(&id)) => method,
        None if is_version_2 && result.or(error).is_some() => return Action::Ignore,
        _ => {
            return caller.refuse(
                400,
                INVALID_REQUEST,
                "not a JSON-RPC 2.0 message with a `method` and a valid `id`",
            );
        }
    };
    if caller.is_stateless
        && meta_version.is_some()
        && meta_version.as_deref() != header_version.as_deref()
    {
        return caller.refuse(
            400,
            HEADER_MISMATCH,
            "the MCP-Protocol-Version header does not match the version in _meta",
        );
    }
    if let Some(version) = header_version.filter(|version| !versions().contains(&version.as_str()))
    {
        let data = VersionMismatch {
            supported: versions(),
            requested: &version,
        };
        let message = format!("unsupported protocol version {}", quote(&version));
        return Action::Reply(400, caller.error(UNSUPPORTED_VERSION, &message, Some(data)));
    }
    if id.is_none() {
        let cancels = method == "notifications/cancelled";
        return if cancels {
            Action::Cancel(json::given(request_id))
        } else {
            Action::Ignore
        };
    }
    if caller.is_stateless {
        if meta_version.is_none() || !capabilities.is_some_and(|value| value.starts_with('{')) {
            return caller.refuse(
                400,
                INVALID_PARAMS,
                &format!("params._meta needs {VERSION_KEY} and {CAPABILITIES_KEY}"),
            );
        }
        if let Err(why) = headers::check(headers, "Mcp-Method", &method) {
            return caller.refuse(400, HEADER_MISMATCH, &why);
        }
    }
    let result = match (&*method, caller.is_stateless) {
        _ if room == 0 => return Action::Refuse(caller, batch_too_large()),
        ("tools/call", _) => return read_call(caller, name, args, headers, catalog),
        ("tools/list", is_stateless) => Body::Tools {
            caching: is_stateless.then_some(CACHING),
            tools: catalog.for_mcp(),
        },
        ("server/discover", true) => Body::Discovered {
            caching: CACHING,
            supported_versions: versions(),
            capabilities: Capabilities::default(),
        },
        ("ping", false) => Body::Pong {},
        ("initialize", false) => {
            let wanted = wanted_version.and_then(json::string).unwrap_or_default();
            let [newest, ..] = WITH_HANDSHAKE;
            let known = WITH_HANDSHAKE.into_iter().find(|known| *known == wanted);
            Body::Initialized {
                protocol_version: known.unwrap_or(newest),
                capabilities: Capabilities::default(),
                server_info: SERVER_INFO,
            }
        }
        // To a client with a handshake, 404 would mean that its session is gone.
        (_, is_stateless) => {
            let status = if is_stateless { 404 } else { 200 };
            return caller.refuse(
                status,
                METHOD_NOT_FOUND,
                &format!("unknown method {}", quote(&method)),
            );
        }
    };
    Action::Reply(200, caller.result(result))
}

fn read_call(
    mut caller: Caller,
    name: Option<&str>,
    args: Option<&str>,
    headers: Headers<'_>,
    catalog: &Catalog,
) -> Action {
    let Some(name) = name.and_then(json::string) else {
        return caller.refuse(
            200,
            INVALID_PARAMS,
            "params.name must be the name of a tool",
        );
    };
    let tool = catalog.find(&name).ok().map(|(tool, _)| tool);
    caller.wants_structure = tool.is_some_and(|tool| tool.output_schema.is_some());
    if caller.is_stateless {
        let schema = tool.and_then(|tool| tool.input_schema.as_ref());
        let checked = headers::check(headers, "Mcp-Name", &name)
            .and_then(|()| headers::check_params(headers, schema.map_or("{}", Json::as_str), args));
        if let Err(why) = checked {
            return caller.refuse(400, HEADER_MISMATCH, &why);
        }
    }
    match check_args(args) {
        Ok(args) => Action::Call {
            caller,
            name: name.into_owned(),
            args,
        },
        Err(fault) => Action::Refuse(caller, fault),
    }
}

/// The wait after a call's `count`th progress notification. The first few come quickly, so that a
/// client with a short time limit sees them.
pub(crate) fn progress_interval(count: u32) -> Duration {
    Duration::from_secs(if count < 3 { 1 } else { 10 })
}

pub(crate) fn batch_too_large() -> Fault {
    Fault::too_large("the reply to the batch", limits::BODY_BYTES)
}

fn versions() -> [&'static str; 4] {
    let [a, b, c] = WITH_HANDSHAKE;
    [STATELESS, a, b, c]
}
