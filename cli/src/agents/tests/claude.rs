use serde_json::{Value, json};

use super::stand_in::{StandIn, each, is_activity, warnings};
use crate::{agents::Format, process::Stream};

fn with(mut line: Value, more: Value) -> Value {
    line.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    line
}

fn system(subtype: &str, more: Value) -> Value {
    with(json!({"type": "system", "subtype": subtype}), more)
}

fn result(more: Value) -> Value {
    with(
        json!({"type": "result", "subtype": "success", "is_error": false, "result": "Done."}),
        more,
    )
}

fn stream(event: Value) -> Value {
    json!({"type": "stream_event", "event": event})
}

fn call(message: &str, id: &str, parent: Option<&str>) -> Value {
    let content = [json!({"type": "tool_use", "id": id, "name": "ls", "input": {}})];
    let usage = json!({"input_tokens": 10, "output_tokens": 1});
    let message = json!({"id": message, "model": "m", "content": content, "usage": usage});
    json!({"type": "assistant", "message": message, "parent_tool_use_id": parent})
}

fn answer(id: &str, parent: Option<&str>, is_error: bool) -> Value {
    let block =
        json!({"type": "tool_result", "tool_use_id": id, "content": "x", "is_error": is_error});
    json!({"type": "user", "message": {"content": [block]}, "parent_tool_use_id": parent})
}

fn after(lines: impl IntoIterator<Item = Value>) -> StandIn {
    let mut agent = StandIn::new(Format::Claude);
    agent.prints(lines);
    agent
}

#[test]
fn a_hook_is_open_until_the_last_of_its_name_responds() {
    let hook = |subtype, id| {
        system(
            subtype,
            json!({"hook_id": id, "hook_name": "Stop", "output": id}),
        )
    };
    let mut agent = after([hook("hook_started", "a"), hook("hook_started", "b")]);
    assert_eq!(
        agent.prints([hook("hook_response", "a")])[0]["value"]["text"],
        "a"
    );
    assert!(agent.is_busy());
    agent.prints([hook("hook_response", "b")]);
    assert!(!agent.is_busy());
    assert!(after([hook("hook_started", "a"), result(json!({}))]).is_done());
}

#[test]
fn a_wait_for_the_model_is_open_work_and_its_notices_are_not_activity() {
    let retry = system("api_retry", json!({"attempt": 1, "error": "rate_limit"}));
    let limit = json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"}});
    for notice in [retry, limit] {
        let mut agent = after([notice.clone()]);
        let attempt = [
            system("status", json!({"status": "requesting"})),
            stream(json!({"type": "message_start", "message": {"id": "m"}})),
            notice,
        ];
        let events = agent.prints(attempt);
        assert!(agent.is_busy() && !is_activity(&events));
        assert_eq!(warnings(&events), ["model.retry"]);
        agent.prints([stream(
            json!({"type": "content_block_start", "content_block": {"type": "text"}}),
        )]);
        assert!(!agent.is_busy());
    }
}

#[test]
fn an_error_subtype_is_a_failure_whatever_is_error_says() {
    let end = after([result(
        json!({"subtype": "error_max_turns", "result": null}),
    )])
    .ends();
    assert_eq!(
        [&end["code"], &end["message"]],
        ["agent_error", "error_max_turns"]
    );
}

#[test]
fn a_task_ends_in_whichever_way_is_announced() {
    let updated = |status| {
        system(
            "task_updated",
            json!({"task_id": "b", "patch": {"status": status}}),
        )
    };
    let listed = |tasks| system("background_tasks_changed", json!({"tasks": tasks}));
    for (line, is_done) in [
        (updated("completed"), true),
        (updated("failed"), true),
        (updated("killed"), true),
        (updated("running"), false),
        (system("task_notification", json!({"task_id": "b"})), true),
        (listed(json!([])), true),
        (listed(json!([{"task_id": "b"}])), false),
        (listed(json!([{"task_id": "b", "ambient": true}])), true),
    ] {
        let started = system("task_started", json!({"task_id": "b"}));
        let agent = after([started, result(json!({})), line.clone()]);
        assert_eq!(agent.is_done(), is_done, "{line}");
    }
    let foreground = system(
        "task_started",
        json!({"task_id": "f", "is_backgrounded": false}),
    );
    assert!(after([foreground, listed(json!([]))]).is_busy());
}

#[test]
fn a_task_in_the_foreground_ends_with_its_turn_unless_it_has_left_it() {
    let started = system(
        "task_started",
        json!({"task_id": "f", "is_backgrounded": false}),
    );
    let moved = system(
        "task_updated",
        json!({"task_id": "f", "patch": {"is_backgrounded": true}}),
    );
    assert!(after([started.clone(), result(json!({}))]).is_done());
    assert!(after([started, moved, result(json!({}))]).is_busy());
}

#[test]
fn an_ambient_task_is_neither_open_work_nor_activity() {
    let task = json!({"task_id": "w", "ambient": true, "summary": "watching"});
    let lines = [
        system("task_started", task.clone()),
        system("task_notification", task),
    ];
    assert!(StandIn::new(Format::Claude).prints(lines).is_empty());
}

#[test]
fn a_call_that_is_open_at_the_result_fails() {
    let agent = after([call("m", "t", None), result(json!({}))]);
    assert!(agent.is_done());
    assert_eq!(
        each(&agent.exits(), "TOOL_CALL_RESULT", "/metadata/isError"),
        [true]
    );
}

#[test]
fn each_refusal_gives_one_warning() {
    let refusal = |id| json!({"tool_use_id": id, "tool_name": "Write"});
    let log = after([
        system("permission_denied", refusal("a")),
        result(json!({"permission_denials": [refusal("a"), refusal("b")]})),
    ])
    .exits();
    assert_eq!(warnings(&log), ["permission.denied"; 2]);
}

#[test]
fn structured_output_is_the_result() {
    let end = after([result(json!({"structured_output": {"a": 1}}))]).ends();
    assert_eq!(end["result"], json!({"a": 1}));
}

#[test]
fn a_subagents_events_and_tokens_are_its_own() {
    let usage = json!({"input_tokens": 10, "output_tokens": 1});
    let log = after([
        call("m1", "parent", None),
        call("m2", "child", Some("parent")),
        answer("child", Some("parent"), true),
        answer("parent", None, false),
        result(json!({"usage": usage})),
    ])
    .exits();
    let subagent = each(&log, "SUBAGENT_STARTED", "/subagentRunId")[0];
    assert_eq!(
        each(&log, "SUBAGENT_STARTED", "/parentToolCallId"),
        ["parent"]
    );
    assert_eq!(
        each(&log, "SUBAGENT_FINISHED", "/subagentRunId"),
        [subagent]
    );
    assert_eq!(
        each(&log, "TOOL_CALL_START", "/subagentRunId"),
        [&Value::Null, subagent]
    );
    assert_eq!(
        each(&log, "TOOL_CALL_RESULT", "/subagentRunId"),
        [subagent, &Value::Null]
    );
    assert_eq!(
        each(&log, "TOOL_CALL_RESULT", "/metadata/isError"),
        [&json!(true), &Value::Null]
    );
    let usage = log.last().unwrap()["usage"].as_array().unwrap();
    assert_eq!(
        usage
            .iter()
            .filter_map(|model| model["totalTokens"].as_u64())
            .sum::<u64>(),
        22
    );
}

#[test]
fn a_subagent_in_the_background_keeps_its_call_past_the_result() {
    let task = json!({"task_id": "a", "tool_use_id": "parent", "subagent_type": "scout"});
    let mut agent = after([
        call("m1", "parent", None),
        system("task_started", task),
        answer("parent", None, false),
        call("m2", "child", Some("parent")),
    ]);
    assert!(!is_activity(&agent.prints([result(json!({}))])));
    let events = agent.prints([system(
        "task_updated",
        json!({"task_id": "a", "patch": {"status": "killed"}}),
    )]);
    assert_eq!(each(&events, "TOOL_CALL_RESULT", "/toolCallId"), ["child"]);
    assert_eq!(
        each(&events, "SUBAGENT_ERROR", "/message"),
        ["its task ended as killed"]
    );
    assert!(agent.is_done());
}

#[test]
fn a_turn_without_a_result_keeps_its_tokens() {
    let message = json!({"id": "m2", "model": "m", "usage": {"input_tokens": 10}});
    let end = after([
        call("m1", "a", None),
        result(json!({"model_usage_since_last_result": {"m": {"inputTokens": 100}}})),
        system("init", json!({})),
        stream(json!({"type": "message_start", "message": message})),
        call("m2", "b", None),
        stream(json!({"type": "message_delta", "usage": {"output_tokens": 20}})),
    ])
    .ends();
    assert_eq!(end["code"], "agent_exited");
    assert_eq!(end["usage"][0]["totalTokens"], 130);
}

#[test]
fn calls_with_one_id_stay_apart_in_turn_and_side_by_side() {
    let log = after([
        call("m1", "t", None),
        answer("t", None, false),
        call("m2", "t", None),
        call("m2", "t", None),
        answer("t", None, false),
        answer("t", None, false),
    ])
    .exits();
    let ids = each(&log, "TOOL_CALL_START", "/toolCallId");
    assert!(ids[0] == "t" && ids[1] != ids[0] && ids[2] != ids[1]);
    assert_eq!(each(&log, "TOOL_CALL_RESULT", "/toolCallId"), ids);
}

#[test]
fn a_conversation_is_lost_only_if_it_was_to_be_resumed_and_was_not_found() {
    let failure =
        result(json!({"is_error": true, "startup_failure_reason": "resume_target_not_found"}));
    for (conversation, is_lost) in [(Some("s"), true), (None, false)] {
        let mut agent = StandIn::resuming(Format::Claude, conversation);
        agent.prints([failure.clone()]);
        assert_eq!(agent.has_lost_conversation(), is_lost);
    }
    let mut agent = StandIn::resuming(Format::Claude, Some("s"));
    agent.prints([system("init", json!({"session_id": "s"}))]);
    agent.writes(
        Stream::Stderr,
        "No conversation found with session ID: other\n",
    );
    assert!(!agent.has_lost_conversation());
}
