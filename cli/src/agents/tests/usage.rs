//! When the one-way formats report what the run has spent.

use serde_json::{Value, json};

use super::{
    FIXTURES,
    stand_in::{StandIn, is_activity, reports},
    translate,
};
use crate::agents::{Agent, Cli, Format};

fn stream(event: Value) -> Value {
    json!({"type": "stream_event", "event": event})
}

fn message_start(id: &str) -> Value {
    let message = json!({"id": id, "model": "m", "usage": {"input_tokens": 100}});
    stream(json!({"type": "message_start", "message": message}))
}

fn message_end(reason: &str) -> Value {
    let usage = json!({"output_tokens": 20});
    stream(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}))
}

#[test]
fn each_recorded_request_is_reported_and_only_the_last_is_done() {
    let expected = [
        (
            0,
            json!([
                [120, null, false],
                [240, null, false],
                [360, null, true],
                [360, 0.0024, true]
            ]),
        ),
        (1, json!([])),
        (3, json!([[360, null, true]])),
        (
            5,
            json!([[120, null, false], [240, null, false], [360, null, true]]),
        ),
        // A task wakes Claude after its first answer.
        (
            2,
            json!([
                [120, null, false],
                [240, null, true],
                [240, 0.0016, true],
                [240, 0.0016, false],
                [360, 0.0016, true],
                [360, 0.0024, true]
            ]),
        ),
        // A subagent's output tokens, and its last request, show only in the result.
        (
            7,
            json!([
                [120, null, false],
                [220, null, false],
                [340, null, true],
                [480, 0.0032, true]
            ]),
        ),
    ];
    for (index, expected) in expected {
        let (format, stdout) = FIXTURES[index];
        let log = translate(format, [stdout.as_bytes()]);
        assert_eq!(reports(&log), expected, "fixture {index}");
        if let Some(last) = log
            .iter()
            .rfind(|event| event["name"] == "supervisor.usage")
        {
            assert_eq!(last["value"]["usage"], log.last().unwrap()["usage"]);
        }
    }
}

#[test]
fn claude_without_partial_messages_reports_at_each_call_and_at_its_result() {
    let lines = FIXTURES[0].1.split_inclusive('\n');
    let whole = lines.filter(|line| !line.contains("stream_event"));
    let log = translate(Format::Claude, whole.map(str::as_bytes));
    assert_eq!(
        reports(&log),
        json!([[100, null, false], [200, null, false], [360, 0.0024, true]])
    );
}

#[test]
fn a_request_that_is_cut_short_is_reported_at_the_next_or_at_the_end() {
    let mut agent = StandIn::new(Format::Claude);
    assert_eq!(reports(&agent.prints([message_start("a")])), json!([]));
    let events = agent.prints([message_start("b")]);
    assert_eq!(reports(&events), json!([[100, null, false]]));
    assert!(!is_activity(&events));
    assert_eq!(
        reports(&agent.exits()),
        json!([[100, null, false], [200, null, false]])
    );
}

#[test]
fn an_answer_that_a_hook_rejects_is_taken_back() {
    let mut agent = StandIn::new(Format::Claude);
    let events = agent.prints([
        message_start("a"),
        message_end("end_turn"),
        message_start("b"),
    ]);
    assert_eq!(
        reports(&events),
        json!([[120, null, true], [120, null, false]])
    );
}

#[test]
fn a_structured_answer_is_final_and_a_reply_that_is_too_long_is_not() {
    for (tool, reason, is_done) in [
        ("StructuredOutput", "tool_use", true),
        ("Bash", "tool_use", false),
        ("Bash", "max_tokens", false),
    ] {
        let message = json!({"id": "a", "content": [{"type": "tool_use", "name": tool}]});
        let call = json!({"type": "assistant", "message": message});
        let events =
            StandIn::new(Format::Claude).prints([message_start("a"), call, message_end(reason)]);
        assert_eq!(reports(&events), json!([[120, null, is_done]]));
    }
}

#[test]
fn a_resumed_claude_leaves_out_the_cost_of_earlier_runs() {
    let old = json!({"type": "result", "is_error": false, "total_cost_usd": 5, "usage": {"input_tokens": 9}});
    let mut new = old.clone();
    new["model_usage_since_last_result"] = json!({"m": {"inputTokens": 9, "costUSD": 0.5}});
    for (conversation, result, cost) in [
        (Some("c"), &new, json!(0.5)),
        (Some("c"), &old, json!(null)),
        (None, &old, json!(5.0)),
    ] {
        let events = StandIn::resuming(Format::Claude, conversation).prints([result.clone()]);
        assert_eq!(reports(&events), json!([[9, cost, true]]));
    }
}

#[test]
fn opencodes_costs_add_up_and_nonsense_among_them_counts_for_nothing() {
    let step = |cost: Value| json!({"type": "step_finish", "part": {"reason": "tool-calls", "tokens": {"input": 1}, "cost": cost}});
    let costs = [
        json!(0),
        json!(0.1),
        json!(-1),
        json!("free"),
        json!(1e308),
        json!(0.2),
    ];
    let log = reports(&StandIn::new(Format::Opencode).prints(costs.map(step)));
    let costs = Value::from_iter(
        log.as_array()
            .unwrap()
            .iter()
            .map(|report| report[1].clone()),
    );
    assert_eq!(costs, json!([null, 0.1, 0.1, 0.1, 0.1, 0.3]));
}

#[test]
fn the_runs_of_one_ag_ui_process_add_up() {
    let started = json!({"type": "RUN_STARTED"});
    let usage = json!([{"provider": "p", "model": "m", "totalTokens": 7}]);
    let finished = json!({"type": "RUN_FINISHED", "usage": usage});
    let mut agent = StandIn::new(Format::AgUi);
    let first = agent.prints([started.clone(), finished.clone(), finished.clone()]);
    assert_eq!(first[0]["value"]["usage"], usage);
    agent.prints([started, finished]);
    assert_eq!(
        reports(&agent.exits()),
        json!([[7, null, true], [7, null, false], [14, null, true]])
    );
}

#[test]
fn an_ag_ui_agent_may_report_its_own_totals() {
    let report =
        |value: Value| json!({"type": "CUSTOM", "name": "supervisor.usage", "value": value});
    let tokens = |count: u32| report(json!({"usage": [{"totalTokens": count}]}));
    let mut agent = StandIn::new(Format::AgUi);
    let started = json!({"type": "RUN_STARTED"});
    let events = agent.prints([tokens(5), tokens(5), started, tokens(8)]);
    assert_eq!(
        reports(&events),
        json!([[5, null, false], [8, null, false]])
    );
    assert_eq!(agent.prints([report(json!(9))])[0]["name"], "agent.output");
    assert_eq!(agent.ends()["usage"], json!([{"totalTokens": 8}]));
}

#[test]
fn usage_is_live_where_each_request_is_reported() {
    let known = |cli, args: &[&str]| Agent::Known {
        cli,
        args: args.iter().map(Into::into).collect(),
    };
    let shell = |format| Agent::Shell {
        line: String::new(),
        format,
    };
    for (agent, is_live) in [
        (known(Cli::Claude, &[]), true),
        (known(Cli::Claude, &["--new"]), true),
        (known(Cli::Codex, &[]), true),
        (known(Cli::Codex, &["--new"]), false),
        (known(Cli::Opencode, &[]), true),
        (known(Cli::Gemini, &[]), false),
        (shell(Format::Opencode), true),
        (shell(Format::Codex), false),
        (shell(Format::Acp), false),
        (shell(Format::AgUi), false),
        (shell(Format::Lines), false),
    ] {
        assert_eq!(agent.has_live_usage(), is_live, "{agent:?}");
    }
}
