//! Loops, and the healthy work that looks like one.

use serde_json::{Value, json};

use crate::{
    engine::message::Abilities,
    protocol::{RunId, Sender, Status},
    tests::world::*,
};

fn started(body: Value) -> (World, RunId) {
    let mut world = World::new(&WEBHOOKS);
    world.abilities = Abilities::read("message, interrupt");
    let id = world.active(body);
    (world, id)
}

/// Plays the calls that `call` gives for each round, and gives how many warnings they brought.
fn warnings_after(rounds: usize, call: impl Fn(usize) -> Vec<Value>) -> usize {
    let (mut world, id) = started(json!({}));
    for round in 0..rounds {
        world.append(&id, None, &call(round)).unwrap();
    }
    world.warnings(&id).len()
}

fn same() -> Vec<Value> {
    tool_call("c", "Bash", r#"{"command":"make"}"#, "error", 50)
}

fn of_subagent(subagent: &str, mut events: Vec<Value>) -> Vec<Value> {
    events
        .iter_mut()
        .for_each(|event| event["subagentRunId"] = subagent.into());
    events
}

#[test]
fn a_cycle_of_one_to_four_calls_is_a_loop_the_tenth_time() {
    for length in 1..=5 {
        let call = |n: usize| {
            tool_call(
                &format!("c{n}"),
                "Bash",
                &format!("{}", n % length),
                "no",
                50,
            )
        };
        assert_eq!(warnings_after(10 * length - 1, call), 0, "{length}");
        assert_eq!(
            warnings_after(10 * length, call),
            usize::from(length <= 4),
            "{length}"
        );
        assert_eq!(
            warnings_after(200, call),
            usize::from(length <= 4),
            "{length}"
        );
    }
}

#[test]
fn healthy_work_is_no_loop() {
    let many_files = |n| {
        tool_call(
            "c",
            "Edit",
            &format!(r#"{{"file":"{n}.rs","new":"x"}}"#),
            "ok",
            5,
        )
    };
    assert_eq!(warnings_after(200, many_files), 0);
    let edit_and_test = |n| [tool_call("e", "Edit", &format!("fix {n}"), "ok", 5), same()].concat();
    assert_eq!(warnings_after(200, edit_and_test), 0);
    let padding = "x".repeat(5000);
    let progress = |n| {
        tool_call(
            "c",
            "Bash",
            "status",
            &format!("{padding}{}{padding}", n % 10),
            5,
        )
    };
    assert_eq!(warnings_after(200, progress), 0);
    let other_tools = |n| tool_call("c", &format!("tool{n}"), "{}", "ok", 5);
    assert_eq!(warnings_after(200, other_tools), 0);
    let subagents = |n| {
        of_subagent(
            &format!("s{n}"),
            tool_call("c", "Read", "README.md", "text", 5),
        )
    };
    assert_eq!(warnings_after(200, subagents), 0);
}

#[test]
fn slow_polling_needs_a_hundred_rounds_even_if_one_is_quick() {
    let poll = |n| {
        tool_call(
            "c",
            "Bash",
            "sleep 30; status",
            "pending",
            if n == 50 { 1 } else { 30_000 },
        )
    };
    assert_eq!(warnings_after(99, poll), 0);
    assert_eq!(warnings_after(100, poll), 1);
    let sleep_then_look = |_| [tool_call("a", "Bash", "sleep 10", "", 10_000), same()].concat();
    assert_eq!(warnings_after(99, sleep_then_look), 0);
}

#[test]
fn calls_whose_arguments_are_unknown_never_match() {
    let without_arguments = |_| [&same()[..1], &same()[2..]].concat();
    assert_eq!(warnings_after(50, without_arguments), 0);
    let summarised = |_| {
        let mut call = same();
        call[1]["metadata"] = json!({"isSummary": true});
        call
    };
    assert_eq!(warnings_after(50, summarised), 0);
    let between = |n| [same(), without_arguments(n)].concat();
    assert_eq!(warnings_after(50, between), 0);
}

#[test]
fn a_loop_is_found_however_it_is_split_and_whatever_other_agents_do_meanwhile() {
    let args = r#"{"command":"echo \"hi\""}"#;
    let chunked = |n: usize| {
        let (start, rest) = args.split_at(n);
        vec![
            json!({"type": "TOOL_CALL_CHUNK", "toolCallId": n.to_string(), "toolCallName": "Bash", "delta": start}),
            json!({"type": "TOOL_CALL_CHUNK", "delta": rest}),
            json!({"type": "TOOL_CALL_RESULT", "toolCallId": n.to_string(), "content": "hi"}),
        ]
    };
    assert_eq!(warnings_after(10, chunked), 1);
    let beside = |n| {
        [
            of_subagent("stuck", same()),
            tool_call("m", "Read", &format!("{n}"), "ok", 5),
        ]
        .concat()
    };
    assert_eq!(warnings_after(10, beside), 1);
}

#[test]
fn a_loop_is_warned_of_and_told_once_across_evictions_and_sets_no_deadline() {
    let (mut world, id) = started(json!({}));
    for _ in 0..30 {
        world.append(&id, None, &same()).unwrap();
        world.pass("20s");
        world.reload();
    }
    let record = world.wire(&id);
    assert_eq!(
        record["repetition"],
        json!({"tools": ["Bash"], "times": 30})
    );
    assert_eq!(
        (&record["watchdog"]["warned"], &record["watchdog"]["clock"]),
        (&json!(false), &json!("stall"))
    );
    let [told] = &world.webhooks("run.warning")[..] else {
        panic!()
    };
    let warning = &told["warning"];
    assert_eq!(
        [&warning["clock"], &warning["code"], &warning["deadline"]],
        [&json!("custom"), &json!("loop"), &Value::Null]
    );
    let [message] = &world.messages(&id, false)[..] else {
        panic!()
    };
    assert_eq!((message.from, message.interrupt), (Sender::Watchdog, false));
}

#[test]
fn following_calls_adds_no_row_and_takes_bounded_room() {
    let (mut world, id) = started(json!({"onLoop": "ignore"}));
    let writes = world.store.0.writes.get();
    for n in 0..300 {
        let call = if n < 100 {
            same()
        } else {
            of_subagent(&format!("s{n}"), same())
        };
        world.append(&id, None, &call).unwrap();
    }
    assert_eq!(world.store.0.writes.get() - writes, 300);
    let repeats = world.thread.run(&id).unwrap().stored().progress.repeats;
    assert!(json!(repeats).to_string().len() < 1200);
    assert!(world.warnings(&id).is_empty());
}

#[test]
fn with_stop_only_a_run_that_is_still_looping_fails() {
    let other = tool_call("d", "Bash", "make clean", "ok", 5);
    for (next, code) in [
        (&same()[..], Some("loop")),
        (&other[..], None),
        (&other[..3], None),
    ] {
        let (mut world, id) = started(json!({"onLoop": "stop"}));
        world.append(&id, None, &vec![same(); 10].concat()).unwrap();
        world.pass("1m");
        let record = world.wire(&id);
        assert_eq!(
            (&record["watchdog"]["warned"], &record["watchdog"]["clock"]),
            (&json!(true), &json!("custom"))
        );
        world.append(&id, None, next).unwrap();
        world.pass("59s");
        assert_eq!(world.record(&id).status, Status::Running);
        world.pass("3m");
        assert_eq!(world.code(&id).as_deref(), code);
        assert_eq!(world.warnings(&id), ["loop"]);
    }
}

#[test]
fn a_loop_that_is_patched_to_stop_gets_its_warning_first() {
    let (mut world, id) = started(json!({}));
    world.append(&id, None, &vec![same(); 10].concat()).unwrap();
    world.pass("1m");
    world.patch(&id, json!({"onLoop": "stop"})).unwrap();
    world.pass("119s");
    assert_eq!(world.code(&id), None);
    world.pass("2s");
    assert_eq!(world.code(&id).unwrap(), "loop");
}

#[test]
fn an_agent_that_is_thinking_it_over_fails_only_if_it_repeats_the_call_again() {
    let (mut world, id) = started(json!({"onLoop": "stop"}));
    let server = tool_call("server", "Bash", "npm start", "", 0);
    world.append(&id, None, &server[..3]).unwrap();
    world.append(&id, None, &vec![same(); 10].concat()).unwrap();
    for _ in 0..10 {
        world.pass("1m");
        world.send(&id, text("thinking"));
        world.reload();
    }
    world.pass("3m");
    assert_eq!(world.code(&id), None);
    world.append(&id, None, &same()).unwrap();
    world.pass("1ms");
    assert_eq!(world.code(&id).unwrap(), "loop");
}
