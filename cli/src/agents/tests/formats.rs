//! What each format's lines mean.

use serde_json::{Value, json};

use super::{
    FIXTURES,
    stand_in::{StandIn, each},
    translate,
};
use crate::{agents::Format, process::Stream};

fn deltas(log: &[Value], kind: &str) -> String {
    let deltas = log.iter().filter(|event| event["type"] == kind);
    deltas.filter_map(|event| event["delta"].as_str()).collect()
}

fn types(format: Format, stdout: &str) -> Vec<String> {
    let log = translate(format, [stdout.as_bytes()]);
    let name = |event: &Value| {
        event["name"]
            .as_str()
            .or(event["type"].as_str())
            .map(str::to_owned)
    };
    log[..log.len() - 1].iter().filter_map(name).collect()
}

#[test]
fn a_recorded_success_has_its_text_tools_answer_and_usage() {
    for (format, stdout) in [FIXTURES[0], FIXTURES[3], FIXTURES[5]] {
        let log = translate(format, [stdout.as_bytes()]);
        assert_eq!(
            deltas(&log, "TEXT_MESSAGE_CONTENT"),
            "Let me run the tests.All done."
        );
        assert!(deltas(&log, "TOOL_CALL_ARGS").ends_with(r#"}{"title":"Green"}"#));
        let results: Vec<_> = log
            .iter()
            .filter_map(|event| Some(event["content"].as_str()?.trim()))
            .collect();
        assert_eq!(results, ["passed", "published as number 7"], "{format:?}");
        assert_eq!(log[0]["name"], "agent.conversation");
        let end = log.last().unwrap();
        assert_eq!(
            (&end["result"], &end["usage"][0]["totalTokens"]),
            (&json!("All done."), &json!(360))
        );
    }
}

#[test]
fn a_recorded_failure_has_the_models_error() {
    for (format, stdout) in [FIXTURES[1], FIXTURES[4], FIXTURES[6]] {
        let end = translate(format, [stdout.as_bytes()]).pop().unwrap();
        assert_eq!(end["code"], "agent_error");
        assert!(
            end["message"]
                .as_str()
                .unwrap()
                .contains("the model refused")
        );
    }
}

#[test]
fn claude_is_busy_from_a_tasks_start_past_its_first_result() {
    let mut agent = StandIn::new(Format::Claude);
    let mut busy_at_result = Vec::new();
    for line in FIXTURES[2].1.split_inclusive('\n') {
        agent.writes(Stream::Stdout, line);
        if line.contains(r#""type":"result""#) {
            busy_at_result.push(agent.is_busy());
        }
    }
    assert_eq!(busy_at_result, [true, false]);
    let end = translate(Format::Claude, [FIXTURES[2].1.as_bytes()])
        .pop()
        .unwrap();
    assert_eq!(end["usage"][0]["totalTokens"], 360);
}

#[test]
fn a_recorded_subagent_opens_and_closes_and_its_tokens_count() {
    let log = translate(Format::Claude, [FIXTURES[7].1.as_bytes()]);
    let started = each(&log, "SUBAGENT_STARTED", "/subagentRunId");
    assert_eq!(each(&log, "SUBAGENT_FINISHED", "/subagentRunId"), started);
    assert_eq!(
        each(&log, "TOOL_CALL_START", "/subagentRunId"),
        [&Value::Null, started[0]]
    );
    assert_eq!(log.last().unwrap()["usage"][0]["totalTokens"], 480);
}

#[test]
fn claude_reads_the_same_without_partial_messages() {
    let lines = FIXTURES[0].1.split_inclusive('\n');
    let whole = lines.filter(|line| !line.contains("stream_event"));
    let without = translate(Format::Claude, whole.map(str::as_bytes));
    let with = translate(Format::Claude, [FIXTURES[0].1.as_bytes()]);
    for kind in [
        "TEXT_MESSAGE_CONTENT",
        "REASONING_MESSAGE_CONTENT",
        "TOOL_CALL_ARGS",
    ] {
        assert_eq!(deltas(&without, kind), deltas(&with, kind));
        assert_ne!(deltas(&with, kind), "");
    }
}

#[test]
fn a_line_of_an_unknown_kind_is_kept() {
    for format in [
        Format::Claude,
        Format::Codex,
        Format::Opencode,
        Format::AgUi,
        Format::Lines,
    ] {
        for line in [
            r#"data: {"type":"INFO"}"#,
            r#"{"type":"new_in_a_later_version"}"#,
            "plain text",
            "{broken",
            "[1]",
        ] {
            let log = translate(format, [line.as_bytes()]);
            assert_eq!(log[0]["value"], json!({"stream": "stdout", "text": line}));
        }
    }
}

#[test]
fn ticks_and_lists_open_nothing() {
    assert!(
        types(
            Format::Claude,
            r#"{"type":"tool_progress","tool_use_id":"t"}"#
        )
        .is_empty()
    );
    let todo = r#"{"type":"item.started","item":{"id":"i","type":"todo_list","items":[]}}"#;
    assert_eq!(types(Format::Codex, todo), ["agent.output"]);
}

#[test]
fn only_the_final_event_decides() {
    let stop = r#"{"type":"step_finish","part":{"reason":"stop"}}"#;
    for (format, lines, code) in [
        (
            Format::Codex,
            [
                r#"{"type":"error","message":"Reconnecting 1/5"}"#,
                r#"{"type":"turn.completed"}"#,
            ],
            None,
        ),
        (
            Format::Claude,
            [
                r#"{"type":"result","is_error":false}"#,
                r#"{"type":"system","subtype":"init"}"#,
            ],
            Some("agent_exited"),
        ),
        (
            Format::Opencode,
            [stop, r#"{"type":"step_start"}"#],
            Some("agent_exited"),
        ),
        (
            Format::Opencode,
            [r#"{"type":"error","error":"x"}"#, stop],
            Some("agent_error"),
        ),
        (
            Format::AgUi,
            [r#"{"type":"RUN_FINISHED"}"#, r#"{"type":"RUN_STARTED"}"#],
            Some("agent_exited"),
        ),
        (
            Format::AgUi,
            [
                r#"{"type":"RUN_FINISHED"}"#,
                r#"{"type":"RUN_ERROR","code":"own"}"#,
            ],
            Some("own"),
        ),
    ] {
        let end = translate(format, [lines.join("\n").as_bytes()])
            .pop()
            .unwrap();
        assert_eq!(end["code"].as_str(), code, "{lines:?}");
    }
}

#[test]
fn a_huge_value_of_any_shape_is_cut_and_its_tool_closes() {
    for content in [
        format!(r#""{}""#, r"é\ud83d\ude00\n".repeat(400_000)),
        format!("[{}0]", "1234567,".repeat(600_000)),
        format!(r#"{{{}"z":0}}"#, r#""key":[{"a":"]"}],"#.repeat(300_000)),
    ] {
        let line = format!(r#"{{"content":{content},"type":"TOOL_CALL_RESULT","toolCallId":"c"}}"#);
        let log = translate(Format::AgUi, line.as_bytes().chunks(65_536));
        assert_eq!(log[0]["value"]["code"], "output.cut");
        assert_eq!(log[1]["toolCallId"], "c");
    }
}

#[test]
fn what_grows_past_the_limit_in_translation_is_cut_or_split() {
    let bad_utf8 = [
        br#"{"type":"CUSTOM","value":""#,
        &[0xff; 2_000_000][..],
        br#"","name":"n"}"#,
    ]
    .concat();
    assert_eq!(translate(Format::AgUi, [&bad_utf8[..]])[1]["name"], "n");

    let quotes = format!(r#"[{}""]"#, r#""","#.repeat(1_000_000));
    let state = format!(r#"{{"input":{quotes}}}"#);
    let line = format!(r#"{{"type":"tool_use","part":{{"tool":"t","state":{state}}}}}"#);
    assert!(
        deltas(
            &translate(Format::Opencode, [line.as_bytes()]),
            "TOOL_CALL_ARGS"
        ) == quotes
    );
    let log = translate(
        Format::Opencode,
        [line.replace("input", "output").as_bytes()],
    );
    let content = each(&log, "TOOL_CALL_RESULT", "/content")[0];
    assert!(content.as_str().unwrap().ends_with("bytes cut]"));
}

#[test]
fn a_long_line_is_split_between_characters() {
    let line = "aé😀".repeat(50_000);
    let log = translate(Format::Lines, line.as_bytes().chunks(1000));
    let pieces = log
        .iter()
        .filter_map(|event| event["value"]["text"].as_str());
    assert!(log.len() > 3 && pieces.collect::<String>() == line);
}

#[test]
fn an_agent_that_closes_nothing_still_makes_a_valid_log() {
    let start = |n| format!("{{\"type\":\"TOOL_CALL_START\",\"toolCallId\":\"{n}\"}}\n");
    let types = types(Format::AgUi, &(0..1500).map(start).collect::<String>());
    assert_eq!(
        types.iter().filter(|kind| *kind == "TOOL_CALL_END").count(),
        1500
    );
}
