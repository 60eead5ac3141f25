//! The routes that a sandbox needs.

use runwarden::protocol::{
    Ack, AgentCall, AgentCallReply, Assignment, Call, Exit, Inbox, LINK_PROTOCOL, Parked, Secrets,
    ToolExec, ToolResult,
};
use serde_json::{Value, json};

use crate::{
    app::{event, sse_message},
    operation::{JSON, Operation, Paths, SSE, Who, name_schema},
    schemas::Schemas,
};

/// An operation for the one agent that has claimed the run.
pub fn from_claimant(id: &str, summary: &str) -> Operation {
    Operation::new(id, summary)
        .header(
            "Runwarden-Instance",
            name_schema(),
            "The first value seen claims the run. From then on it is required.",
        )
        .error(409, "claimed")
}

pub fn agent(paths: &mut Paths, schemas: &Schemas) {
    let claims = |id, summary| {
        from_claimant(id, summary).header(
            "Runwarden-Can",
            json!({"type": "string", "examples": ["message, interrupt, collect, secrets"]}),
            "What the agent can do. Send it with the first request; later ones can only add to it.",
        )
    };
    let written = |operation: Operation| {
        operation.header(
            "Runwarden-Written",
            json!({"type": "integer", "format": "int64", "minimum": 0}),
            "How many events the agent has produced, whether or not they are stored yet.",
        )
    };
    let reports =
        |id, summary| claims(id, summary).reply(200, "The run's state.", schemas.reply::<Ack>());
    paths.add(
        "GET /_agent/{id}",
        Who::Agent,
        Operation::new("getAssignment", "Reads what the agent is to do").reply(
            200,
            "The record and the messages.",
            schemas.reply::<Assignment>(),
        ),
    );
    paths.add(
        "GET /_agent/{id}/secrets",
        Who::Agent,
        from_claimant("getSecrets", "Reads the run's secrets")
            .describe("First claim the run, with an instance and with `Runwarden-Can: secrets`.")
            .reply(200, "The values, by name.", schemas.reply::<Secrets>())
            .error(409, "not_supported")
            .error(410, "closed"),
    );
    paths.add(
        "POST /_agent/{id}/events",
        Who::Agent,
        reports(
            "appendEvents",
            "Appends a batch of events, whole or not at all",
        )
        .describe("The body is JSON objects one after another, or an array of them.")
        .query(
            "offset",
            json!({"type": "integer", "format": "int64", "minimum": 0}),
            "How many events the agent sent before this batch. Stored ones are skipped.",
        )
        .body(one_or_many(event()))
        .body_as("application/x-ndjson", json!({"type": "string"}))
        .error(400, "invalid_event")
        .error(409, "offset_gap")
        .error(409, "queued")
        .error(410, "closed")
        .error(413, "log_limit"),
    );
    paths.add(
        "POST /_agent/{id}/heartbeat",
        Who::Agent,
        written(reports(
            "heartbeat",
            "Says that the agent's process is there",
        )),
    );
    paths.add(
        "POST /_agent/{id}/exit",
        Who::Agent,
        reports("reportExit", "Says that the agent is gone")
            .describe("Repeatable.")
            .optional_body(schemas.request::<Exit>())
            .error(409, "offset_gap"),
    );
    paths.add(
        "GET /_agent/{id}/link",
        Who::Agent,
        written(claims(
            "openLink",
            "Opens one WebSocket for appends, heartbeats and the exit",
        ))
        .empty_reply(101, &format!("A WebSocket that speaks `{LINK_PROTOCOL}`."))
        .error(426, "upgrade_required"),
    );
    paths.add(
        "GET /_agent/{id}/messages",
        Who::Agent,
        from_claimant("readInbox", "Reads the messages that wait for the agent")
            .query(
                "after",
                json!({"type": "integer", "format": "int64", "minimum": 0, "maximum": u32::MAX}),
                "The last page's `through`.",
            )
            .reply(200, "A page of queued messages.", schemas.reply::<Inbox>())
            .error(409, "not_supported"),
    );
    paths.add(
        "POST /_agent/{id}/calls",
        Who::Agent,
        claims("askPerson", "Asks for a permission, or asks a question")
            .describe("It never waits. Repeat it, with the same key, to learn the answer.")
            .required_header("Idempotency-Key", name_schema(), "Names the call.")
            .body(schemas.request::<AgentCall>())
            .reply(
                200,
                "The call as it now stands.",
                schemas.reply::<AgentCallReply>(),
            )
            .error(409, "idempotency_conflict")
            .error(410, "closed")
            .error(503, "too_many_calls"),
    );
    paths.add(
        "DELETE /_agent/{id}/calls/{callId}",
        Who::Agent,
        from_claimant("withdrawCall", "Withdraws one of the agent's own calls")
            .describe("Repeatable.")
            .path("callId", json!({"type": "string"}), "The call.")
            .reply(200, "The call as it now stands.", schemas.reply::<Call>())
            .error(404, "not_found"),
    );
}

pub fn bridge(paths: &mut Paths, schemas: &Schemas) {
    let calls = |id, summary| {
        Operation::new(id, summary)
            .header(
                "Idempotency-Key",
                name_schema(),
                "The same key joins the same call, or returns its stored result.",
            )
            .header(
                "Runwarden-Wait",
                json!({"type": "string", "examples": ["link"]}),
                "With `link` and a key, a call that waits for a person may be answered with 202.",
            )
            .error(403, "forbidden_origin")
            .error(503, "too_many_calls")
    };
    paths.add(
        "POST /_bridge/{id}",
        Who::Bridge,
        calls("callMcp", "Serves the run's host tools over MCP")
            .describe("Streamable HTTP, revisions 2025-03-26 to 2026-07-28, without sessions.")
            .header(
                "MCP-Protocol-Version",
                json!({"type": "string"}),
                "The revision.",
            )
            .body(one_or_many(json_rpc()))
            .reply(
                200,
                "The reply; as SSE with progress if it takes over a second.",
                one_or_many(json_rpc()),
            )
            .reply_as(200, SSE, sse_message(one_or_many(json_rpc())))
            .reply(
                202,
                "As JSON: the call is parked. As empty text: a notification was taken.",
                schemas.reply::<Parked>(),
            )
            .reply_as(202, "text/plain", json!({"type": "string", "maxLength": 0}))
            .reply_as(400, JSON, json_rpc())
            .reply(
                404,
                "An unknown method, in revision 2026-07-28.",
                json_rpc(),
            ),
    );
    paths.add(
        "POST /tool-exec/{id}",
        Who::Bridge,
        calls("execTool", "Calls a host tool without MCP")
            .body(schemas.request::<ToolExec>())
            .reply(200, "The call's result.", schemas.reply::<ToolResult>())
            .reply(202, "The call is parked.", schemas.reply::<Parked>())
            .error(400, "unknown_tool")
            .error(409, "idempotency_conflict")
            .error(410, "closed")
            .error(422, "tool_failed"),
    );
}

fn one_or_many(one: Value) -> Value {
    json!({"oneOf": [one, {"type": "array", "items": one}]})
}

fn json_rpc() -> Value {
    json!({
        "description": "A JSON-RPC 2.0 message.",
        "type": "object",
        "required": ["jsonrpc"],
        "properties": {
            "jsonrpc": {"const": "2.0"},
            "id": {"type": ["string", "number", "null"]},
            "method": {"type": "string", "examples": ["tools/list", "tools/call", "initialize"]},
            "params": {"type": "object", "additionalProperties": true},
            "result": {"type": "object", "additionalProperties": true},
            "error": {
                "type": "object",
                "required": ["code", "message"],
                "properties": {"code": {"type": "integer"}, "message": {"type": "string"}},
            },
        },
    })
}
