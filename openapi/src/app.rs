//! The routes of the app, of viewers and of anyone.

use runwarden::protocol::{
    Answer, Call, CallPage, CallState, Cancel, CreateRun, Created, Entry, EventPage, MessagePage,
    MessageSent, PatchRun, Phase, Record, RunId, RunPage, SendMessage, Settings, Status,
    StatusFrame, ThreadPage, ViewerToken,
};
use serde_json::{Value, json};

use crate::{
    operation::{Operation, Paths, SSE, Who, name_schema},
    schemas::Schemas,
};

pub fn runs(paths: &mut Paths, schemas: &Schemas) {
    let record = || schemas.reply::<Record>();
    paths.add(
        "POST /runs",
        Who::App,
        creates_a_run(Operation::new("createRun", "Creates a run"))
            .header(
                "Idempotency-Key",
                name_schema(),
                "The same key with the same body gives the same reply and no second run.",
            )
            .optional_body(schemas.request::<CreateRun>())
            .reply(202, "The run and its tokens.", schemas.reply::<Created>())
            .error(409, "busy")
            .error(409, "idempotency_conflict"),
    );
    paths.add(
        "GET /runs",
        Who::App,
        Operation::new("listRuns", "Lists runs, newest first")
            .describe("Exact with `threadId`; otherwise from an index that can lag.")
            .query("status", schemas.request::<Status>(), "Only this status.")
            .query("phase", schemas.request::<Phase>(), "Only this phase.")
            .query(
                "waiting",
                json!({"type": "boolean"}),
                "Only runs with, or without, a call that waits for approval or an answer.",
            )
            .query(
                "warned",
                json!({"type": "boolean"}),
                "Only runs with, or without, a standing warning.",
            )
            .query("owner", name_schema(), "Only this owner's.")
            .query("threadId", name_schema(), "Only this thread.")
            .query("limit", page_size(50, 1000), "Runs in a page at most.")
            .query("cursor", text(), "The last page's `cursor`.")
            .reply(200, "A page of summaries.", schemas.reply::<RunPage>())
            .reply_header(
                200,
                "Runwarden-Time",
                json!({"type": "integer"}),
                "The coordinator's time, in milliseconds since the Unix epoch.",
            ),
    );
    paths.add(
        "GET /runs/{id}",
        Who::Viewer,
        Operation::new("getRun", "Reads a run's record")
            .query(
                "verdict",
                json!({"type": "boolean", "default": false}),
                "Adds `verdict`, which explains the run for people.",
            )
            .reply(200, "The record.", record()),
    );
    paths.add(
        "PATCH /runs/{id}",
        Who::App,
        Operation::new(
            "patchRun",
            "Changes a live run's limits and settings, at once",
        )
        .optional_body(schemas.request::<PatchRun>())
        .reply(200, "The changed record.", record())
        .error(409, "ended"),
    );
    paths.add(
        "DELETE /runs/{id}",
        Who::App,
        Operation::new("deleteRun", "Deletes a run and its artifacts")
            .describe("Refused until it has ended, its bridge has closed and its clean-up is done.")
            .empty_reply(204, "The run is deleted.")
            .error(409, "not_settled"),
    );
    paths.add(
        "POST /runs/{id}/cancel",
        Who::App,
        Operation::new("cancelRun", "Cancels a run")
            .describe("Repeatable. On an ended run it stops the agent, and the outcome stays.")
            .optional_body(schemas.request::<Cancel>())
            .reply(202, "The record.", record()),
    );
    paths.add(
        "GET /runs/{id}/viewer-token",
        Who::App,
        Operation::new("getViewerToken", "Reads a run's viewer token").reply(
            200,
            "The token.",
            schemas.reply::<ViewerToken>(),
        ),
    );
    paths.add(
        "POST /ag-ui",
        Who::App,
        creates_a_run(Operation::new(
            "runAgUi",
            "Runs an agent for an AG-UI client",
        ))
        .describe("A repeat of `threadId` and `runId` rejoins that run.")
        .header(
            "Last-Event-ID",
            text(),
            "Resumes a repeat after this event.",
        )
        .empty_reply(204, "`Last-Event-ID` is the terminal event's.")
        .error(404, "not_found")
        .body(run_agent_input())
        .empty_reply(
            200,
            "AG-UI events, from `RUN_STARTED` to one terminal event.",
        )
        .reply_as(200, SSE, sse_message(event()))
        .reply_header(
            200,
            "Runwarden-Run-Id",
            schemas.reply::<RunId>(),
            "The run's id on the other routes.",
        )
        .error(429, "too_many_tails"),
    );
}

pub fn log(paths: &mut Paths, schemas: &Schemas) {
    let seq = || json!({"type": "integer", "format": "int64", "minimum": -1});
    let reads_the_log = |id, summary| {
        Operation::new(id, summary)
            .query("lastSeq", seq(), "Starts after this event.")
            .query(
                "late",
                json!({"type": "boolean", "default": false}),
                "Includes the events that arrived after the end.",
            )
    };
    paths.add(
        "GET /runs/{id}/events",
        Who::Viewer,
        reads_the_log("listEvents", "Reads a page of the log")
            .query(
                "limit",
                page_size(1000, 10_000),
                "Events in a page at most. Pages are bounded in bytes too.",
            )
            .reply(200, "A page of events.", schemas.reply::<EventPage>()),
    );
    let frame = json!({"oneOf": [schemas.reply::<Entry>(), schemas.reply::<StatusFrame>()]});
    paths.add(
        "GET /runs/{id}/stream",
        Who::Viewer,
        reads_the_log("streamRun", "Replays the log, then follows it")
            .describe(
                "A WebSocket on upgrade, else SSE. Each frame is an `Entry`, and the last is a \
                 `StatusFrame`. With `late=true` the tail stays open until the bridge closes. \
                 After any other end, such as close code 1013, resume from the last `seq`.",
            )
            .header("Last-Event-ID", seq(), "Replaces `lastSeq`.")
            .empty_reply(101, "A WebSocket. It answers `ping` with `pong`.")
            .empty_reply(200, "SSE. An entry's `id` is its `seq`.")
            .reply_as(200, SSE, sse_message(frame))
            .empty_reply(204, "`Last-Event-ID` is at the end of an ended run.")
            .error(429, "too_many_tails"),
    );
    paths.add(
        "GET /runs/{id}/ag-ui",
        Who::Viewer,
        Operation::new("streamAgUi", "Follows a run as plain AG-UI events")
            .query("lastEventId", text(), "Resumes after this event.")
            .header("Last-Event-ID", text(), "Replaces `lastEventId`.")
            .empty_reply(200, "SSE. Any end but a terminal event is a cut.")
            .reply_as(200, SSE, sse_message(event()))
            .empty_reply(204, "The id is the terminal event's.")
            .error(429, "too_many_tails"),
    );
}

pub fn calls(paths: &mut Paths, schemas: &Schemas) {
    paths.add(
        "GET /runs/{id}/calls",
        Who::Viewer,
        Operation::new("listCalls", "Lists a run's calls, 100 a page")
            .query("state", schemas.request::<CallState>(), "Only this state.")
            .query("cursor", text(), "The last page's `cursor`.")
            .reply(200, "A page of calls.", schemas.reply::<CallPage>()),
    );
    paths.add(
        "POST /runs/{id}/calls/{callId}",
        Who::App,
        Operation::new("answerCall", "Approves, denies or answers a call")
            .path("callId", text(), "The call.")
            .body(schemas.request::<Answer>())
            .reply(200, "The call as it now stands.", schemas.reply::<Call>())
            .error(409, "not_waiting"),
    );
}

pub fn messages(paths: &mut Paths, schemas: &Schemas) {
    paths.add(
        "POST /runs/{id}/messages",
        Who::App,
        Operation::new("sendMessage", "Sends a message to a run's agent")
            .header(
                "Idempotency-Key",
                name_schema(),
                "The same key with the same body names the same message.",
            )
            .body(schemas.request::<SendMessage>())
            .reply(
                202,
                "The message is stored.",
                schemas.reply::<MessageSent>(),
            )
            .error(409, "ended")
            .error(409, "not_supported")
            .error(409, "idempotency_conflict")
            .error(413, "log_limit")
            .error(429, "queue_full"),
    );
    paths.add(
        "GET /runs/{id}/messages",
        Who::Viewer,
        Operation::new("listMessages", "Lists a run's messages, 100 a page at most")
            .describe("A viewer gets the opening messages only if the run has `shareMessages`.")
            .query("cursor", text(), "The last page's `cursor`.")
            .reply(200, "A page of messages.", schemas.reply::<MessagePage>()),
    );
    paths.add(
        "GET /threads/{threadId}/messages",
        Who::App,
        Operation::new("listThreadMessages", "Reads a thread's conversation")
            .path("threadId", name_schema(), "The thread.")
            .query("cursor", text(), "The last page's `cursor`.")
            .reply(200, "A page of messages.", schemas.reply::<ThreadPage>()),
    );
}

pub fn deployment(paths: &mut Paths, schemas: &Schemas) {
    paths.add(
        "GET /config",
        Who::App,
        Operation::new("getConfig", "Reads the effective settings").reply(
            200,
            "The settings, and warnings about them.",
            schemas.reply::<Settings>(),
        ),
    );
    paths.add(
        "GET /health",
        Who::Anyone,
        Operation::new("getHealth", "Says that the Worker is up").reply(
            200,
            "It is.",
            json!({"type": "object", "required": ["ok"], "properties": {"ok": {"const": true}}}),
        ),
    );
    paths.add(
        "GET /openapi.json",
        Who::Anyone,
        Operation::new("getOpenApi", "Reads this document").reply(
            200,
            "An OpenAPI 3.1 document.",
            json!({"type": "object"}),
        ),
    );
    paths.add(
        "GET /",
        Who::Anyone,
        Operation::new("getDashboard", "Opens the dashboard")
            .empty_reply(200, "The dashboard's page.")
            .reply_as(200, "text/html", text()),
    );
}

fn creates_a_run(operation: Operation) -> Operation {
    operation
        .error(429, "queue_full")
        .error(429, "storage_full")
}

fn text() -> Value {
    json!({"type": "string"})
}

fn page_size(default: u32, maximum: u32) -> Value {
    json!({"type": "integer", "minimum": 1, "maximum": maximum, "default": default})
}

/// Any object with a string `type`.
pub fn event() -> Value {
    json!({
        "type": "object", "required": ["type"],
        "properties": {"type": text()}, "additionalProperties": true,
    })
}

/// One message of an SSE stream, whose `data` is JSON.
pub fn sse_message(data: Value) -> Value {
    json!({
        "type": "object",
        "properties": {
            "id": text(),
            "data": {"type": "string", "contentMediaType": "application/json", "contentSchema": data},
        },
    })
}

fn run_agent_input() -> Value {
    json!({
        "description": "AG-UI's `RunAgentInput`.",
        "type": "object",
        "required": ["threadId", "runId"],
        "properties": {
            "threadId": name_schema(),
            "runId": name_schema(),
            "messages": {"type": "array", "items": {}},
            "tools": {
                "description": "Host tools, which are answered through the calls route.",
                "type": "array",
                "items": {
                    "type": "object",
                    "required": ["name"],
                    "properties": {"name": text(), "description": text(), "parameters": {}},
                },
            },
            "state": {},
            "context": {"type": "array", "items": {}},
            "forwardedProps": {},
        },
    })
}
