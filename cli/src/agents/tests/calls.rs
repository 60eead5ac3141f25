//! What the coordinator needs of tool calls, in order to tell a loop from work.

use serde_json::{Value, json};

use super::{
    FIXTURES,
    stand_in::{EPOCH, StandIn, each},
    translate,
};
use crate::{agents::Format, process::Stream};

fn times(log: &[Value]) -> Vec<&Value> {
    let kinds = ["TOOL_CALL_START", "TOOL_CALL_RESULT"];
    kinds.map(|kind| each(log, kind, "/timestamp")).concat()
}

fn item(phase: &str, item: Value) -> Value {
    json!({"type": format!("item.{phase}"), "item": item})
}

#[test]
fn every_recorded_start_and_result_has_its_time() {
    for (format, stdout) in [0, 3, 5, 7].map(|index| FIXTURES[index]) {
        assert_eq!(times(&translate(format, [stdout.as_bytes()])), [EPOCH.0; 4]);
    }
}

#[test]
fn a_call_that_opencode_reports_at_its_end_keeps_its_duration() {
    let state = json!({"input": {}, "output": "", "time": {"start": 5000, "end": 35_000}});
    let line = json!({"type": "tool_use", "part": {"tool": "bash", "state": state}});
    let events = StandIn::new(Format::Opencode).prints([line]);
    assert_eq!(times(&events), [EPOCH.0 - 30_000, EPOCH.0]);
}

#[test]
fn an_ag_ui_call_keeps_a_time_in_milliseconds_and_gets_one_otherwise() {
    let own = 1_700_000_000_000;
    for (member, expected) in [
        (String::new(), [EPOCH.0, EPOCH.0 + 20]),
        (r#","timestamp":null"#.to_owned(), [EPOCH.0, EPOCH.0 + 20]),
        (
            r#", "timestamp": 1700000000 "#.to_owned(),
            [EPOCH.0, EPOCH.0 + 20],
        ),
        (format!(r#","timestamp":{own}"#), [own, own]),
    ] {
        for start in ["START", "CHUNK"] {
            let mut agent = StandIn::new(Format::AgUi);
            for kind in [start, "RESULT"] {
                let line =
                    format!("{{\"type\":\"TOOL_CALL_{kind}\",\"toolCallId\":\"c\"{member}}} \n");
                agent.writes(Stream::Stdout, line);
                agent.waits(20);
            }
            assert_eq!(times(&agent.exits()), expected, "{start} {member}");
        }
    }
}

#[test]
fn arguments_that_never_came_are_not_invented() {
    let stream = |event: Value| json!({"type": "stream_event", "event": event});
    let block = json!({"type": "tool_use", "id": "c", "name": "ls"});
    let start = stream(json!({"type": "content_block_start", "content_block": block}));
    for (next, args) in [
        ("content_block_stop", vec!["{}"]),
        ("message_start", vec![]),
    ] {
        let events =
            StandIn::new(Format::Claude).prints([start.clone(), stream(json!({"type": next}))]);
        assert_eq!(each(&events, "TOOL_CALL_ARGS", "/delta"), args);
    }
    let line = json!({"type": "tool_use", "part": {"tool": "bash", "state": {"error": "aborted"}}});
    let events = StandIn::new(Format::Opencode).prints([line]);
    assert_eq!(each(&events, "TOOL_CALL_RESULT", "/content"), ["aborted"]);
    assert!(each(&events, "TOOL_CALL_ARGS", "").is_empty());
}

#[test]
fn a_codex_search_has_the_query_that_comes_at_its_end() {
    let search = |query| json!({"id": "i", "type": "web_search", "query": query});
    let mut agent = StandIn::new(Format::Codex);
    agent.prints([item("started", search(""))]);
    assert!(agent.is_busy());
    agent.prints([item("completed", search("rust"))]);
    assert_eq!(
        each(&agent.exits(), "TOOL_CALL_ARGS", "/delta"),
        [r#"{"query":"rust"}"#]
    );
}

#[test]
fn codexs_calls_to_different_subagents_differ() {
    let close = |agent| {
        let call = json!({"id": agent, "type": "collab_tool_call", "tool": "close_agent", "prompt": null, "receiver_thread_ids": [agent]});
        item("completed", call)
    };
    let events = StandIn::new(Format::Codex).prints(["a", "b"].map(close));
    assert_eq!(
        each(&events, "TOOL_CALL_ARGS", "/delta"),
        [
            r#"{"agents":["a"],"tool":"close_agent"}"#,
            r#"{"agents":["b"],"tool":"close_agent"}"#
        ]
    );
}

#[test]
fn a_codex_edit_without_its_diff_is_only_a_summary() {
    for (diff, metadata) in [
        (json!(null), json!({"isSummary": true})),
        (json!("+a"), json!(null)),
    ] {
        let changes = json!([{"path": "a", "kind": "update", "diff": diff}]);
        let edit = json!({"id": "i", "type": "file_change", "changes": changes});
        let mut agent = StandIn::new(Format::Codex);
        agent.prints([item("started", edit.clone()), item("completed", edit)]);
        assert_eq!(
            each(&agent.exits(), "TOOL_CALL_ARGS", "/metadata"),
            [&metadata]
        );
    }
}
