//! Events and answers for tests to send.

use serde_json::{Value, json};

use crate::{
    engine::{
        bridge::Outcome,
        fault::Result,
        log::{Line, StreamBuffer},
        mail::Undelivered,
        run::RunnerAnswer,
    },
    protocol::{AgentCall, Json, Timestamp},
};

pub fn ok() -> Outcome {
    Outcome::Result(Json::of("ok"))
}

pub fn tool_start(id: &str, name: &str) -> Value {
    json!({"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": name})
}

pub fn tool_result(id: &str) -> Value {
    json!({"type": "TOOL_CALL_RESULT", "toolCallId": id})
}

pub fn text(delta: &str) -> Value {
    json!({"type": "TEXT_MESSAGE_CONTENT", "delta": delta})
}

pub fn finished() -> Value {
    json!({"type": "RUN_FINISHED"})
}

pub fn refused() -> Result<(), Undelivered> {
    Err("refused".to_owned().into())
}

pub fn declined(status: u16, body: &str) -> RunnerAnswer {
    RunnerAnswer::Declined {
        status,
        retry_after: None,
        body: body.to_owned(),
    }
}

/// What a runner's stream holds after these bytes.
pub fn lines(stream: &str) -> Vec<Line> {
    let mut buffer = StreamBuffer::default();
    buffer.feed(stream.as_bytes());
    buffer.take(Timestamp(0))
}

pub fn receipt(message_id: &str) -> Value {
    json!({"type": "CUSTOM", "name": "agent.receipt", "value": {"messageId": message_id}})
}

pub fn permission() -> AgentCall {
    AgentCall::permission("Bash", Json::of(&json!({"command": "make"})))
}

pub fn custom(name: &str, value: Value) -> Value {
    json!({"type": "CUSTOM", "name": name, "value": value})
}

/// A report of this many tokens in all.
pub fn usage(tokens: u64) -> Value {
    custom(
        "supervisor.usage",
        json!({"usage": [{"totalTokens": tokens}]}),
    )
}

/// The events of a whole tool call that takes `ms`.
pub fn tool_call(id: &str, name: &str, args: &str, result: &str, ms: u64) -> Vec<Value> {
    vec![
        json!({"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": name, "timestamp": 1000}),
        json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": args}),
        json!({"type": "TOOL_CALL_END", "toolCallId": id}),
        json!({"type": "TOOL_CALL_RESULT", "toolCallId": id, "content": result, "timestamp": 1000 + ms}),
    ]
}
