//! A thread's conversation across its runs.

use serde_json::{Value, json};

use crate::{
    engine::{message::Abilities, run::RunnerAnswer, tail::History},
    protocol::{RunId, ThreadMessage, ThreadPage},
    tests::world::*,
};

fn page(world: &World, cursor: Option<&str>) -> ThreadPage {
    let mut history = History::new(cursor).unwrap();
    loop {
        if let Some(page) = history.advance(&world.thread).unwrap() {
            return page;
        }
    }
}

fn pages(world: &World) -> Vec<ThreadPage> {
    let mut pages = vec![page(world, None)];
    while let Some(cursor) = pages.last().unwrap().cursor.clone() {
        pages.push(page(world, Some(&cursor)));
        assert!(pages.len() < 100);
    }
    pages
}

fn messages(world: &World) -> Vec<ThreadMessage> {
    pages(world)
        .into_iter()
        .flat_map(|page| page.messages)
        .collect()
}

fn words(world: &World) -> Vec<String> {
    let contents = messages(world).into_iter().map(|message| message.content);
    contents.map(|content| content.parse().unwrap()).collect()
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn delta(id: &str, delta: &str) -> Value {
    json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": delta})
}

fn end(id: &str) -> Value {
    json!({"type": "TEXT_MESSAGE_END", "messageId": id})
}

/// A run that gives this answer, whose id is its text, and ends.
fn turn(world: &mut World, opening: Value, answer: Option<&str>) -> RunId {
    let id = world.active(json!({"messages": opening}));
    if let Some(text) = answer {
        world.send(&id, delta(text, text));
    }
    world
        .exit(&id, json!({"code": i32::from(answer.is_none())}))
        .unwrap();
    id
}

fn talking_world() -> World {
    let mut world = World::new(&RUNNER);
    world.abilities = Abilities::read("message, interrupt");
    world
}

#[test]
fn a_run_becomes_messages_once_it_has_ended() {
    let mut world = talking_world();
    let opening = json!([
        {"role": "system", "content": "Be brief"},
        {"id": "u", "role": "user", "parts": [{"type": "text", "text": "Go"}]},
    ]);
    let id = world.active(json!({"messages": opening}));
    let taken = world.say(&id, json!({"content": "Also"}), None).unwrap();
    let events = [
        json!({"type": "REASONING_MESSAGE_CONTENT", "messageId": "r", "delta": "Hmm"}),
        delta("m", "On "),
        delta("m", "it"),
        end("m"),
        json!({"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "Task", "parentMessageId": "m"}),
        json!({"type": "TOOL_CALL_ARGS", "toolCallId": "c", "delta": "{}"}),
        json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": "s", "delta": "Aside", "subagentRunId": "sub"}),
        json!({"type": "TOOL_CALL_RESULT", "toolCallId": "c", "content": {"ok": 1}, "metadata": {"isError": true}}),
        receipt(&taken.message_id),
        json!({"type": "TEXT_MESSAGE_CHUNK", "delta": "Done"}),
    ];
    world.append(&id, None, &events).unwrap();
    let missed = world.say(&id, json!({"content": "Wait"}), None).unwrap();
    assert_eq!(words(&world), ["Go"]);
    assert_eq!(page(&world, None).active_run_id, Some(id.clone()));

    world
        .append(&id, None, &[finished(), delta("late", "Late")])
        .unwrap();
    let call =
        json!({"id": "c", "type": "function", "function": {"name": "Task", "arguments": "{}"}});
    let mut expected = json!([
        {"id": "u", "role": "user", "content": "Go"},
        {"id": "m", "role": "assistant", "content": "On it", "toolCalls": [call]},
        {"id": format!("{id}-1"), "role": "tool", "content": "{\"ok\":1}", "toolCallId": "c", "isError": true},
        {"id": taken.message_id, "role": "user", "content": "Also"},
        {"id": format!("{id}-2"), "role": "assistant", "content": "Done"},
        {"id": missed.message_id, "role": "user", "content": "Wait", "undelivered": true},
    ]);
    for message in expected.as_array_mut().unwrap() {
        message["runId"] = json!(id);
    }
    assert_eq!(
        json!(page(&world, None)),
        json!({"messages": expected, "activeRunId": null, "cursor": null})
    );
}

#[test]
fn each_message_is_listed_once_whether_or_not_the_app_repeats_the_history() {
    let turns = [
        ("yes", Some("A")),
        ("yes", None),
        ("and", None),
        ("yes", Some("B")),
    ];
    for (repeats, has_ids) in [(true, true), (true, false), (false, true), (false, false)] {
        let mut world = World::new(&[]);
        let mut history = Vec::new();
        for (number, (question, answer)) in turns.into_iter().enumerate() {
            history.retain(|_| repeats);
            let id = has_ids.then(|| number.to_string());
            history.push(json!({"id": id, "role": "user", "content": question}));
            turn(&mut world, json!(history), answer);
            history.extend(answer.map(|text| json!({"role": "assistant", "content": text})));
        }
        assert_eq!(words(&world), ["yes", "A", "yes", "and", "yes", "B"]);
    }

    // Asking for another answer repeats the question with its id.
    let mut world = World::new(&[]);
    for answer in ["A", "B"] {
        turn(
            &mut world,
            json!([{"id": "q", "content": "Why?"}]),
            Some(answer),
        );
    }
    assert_eq!(words(&world), ["Why?", "A", "B"]);
}

#[test]
fn a_retry_follows_its_run_and_a_deleted_run_leaves_no_gap() {
    let mut world = talking_world();
    let oldest = turn(&mut world, json!(["Old"]), Some("Old answer"));
    let lost = world.active(json!({"messages": [user("Begin")], "retries": 1}));
    let queued = world.create(json!({"messages": [user("Next")]}));
    let sent = world.say(&lost, json!({"content": "Also"}), None).unwrap();
    world
        .append(
            &lost,
            None,
            &[receipt(&sent.message_id), delta("a", "Half")],
        )
        .unwrap();
    world
        .exit(
            &lost,
            json!({"error": {"code": "interrupted", "message": "gone"}}),
        )
        .unwrap();
    let retry = world.record(&lost).retried_as.unwrap();
    assert_eq!(page(&world, None).active_run_id, Some(retry.clone()));
    world.send(&retry, delta("b", "Whole"));
    world.exit(&retry, json!({"code": 0})).unwrap();
    assert_eq!(page(&world, None).active_run_id, Some(queued));
    assert_eq!(
        words(&world),
        [
            "Old",
            "Old answer",
            "Begin",
            "Also",
            "Half",
            "Whole",
            "Next"
        ]
    );

    for id in [&oldest, &lost] {
        world.answer_launch(id, 1, RunnerAnswer::Accepted);
    }
    world.delete(&oldest).unwrap();
    assert_eq!(words(&world), ["Begin", "Also", "Half", "Whole", "Next"]);
    world.delete(&lost).unwrap();
    assert_eq!(words(&world), ["Next", "Begin", "Also", "Whole"]);
}

#[test]
fn any_choice_of_deleted_runs_leaves_the_others_in_order() {
    for deleted in 0..64 {
        let mut world = World::new(&[]);
        let mut expected = Vec::new();
        let ids = Vec::from_iter((0..6).map(|n| turn(&mut world, json!([n.to_string()]), None)));
        for (number, id) in ids.iter().enumerate() {
            if deleted >> number & 1 == 1 {
                world.delete(id).unwrap();
            } else {
                expected.push(number.to_string());
            }
        }
        assert_eq!(words(&world), expected);
    }
}

#[test]
fn a_run_that_ends_between_two_pages_is_still_the_one_to_replay() {
    let mut world = World::new(&[]);
    let live = world.active(json!({"messages": ["Go"]}));
    let many = Vec::from_iter((0..300).map(|number| number.to_string()));
    world.create(json!({"messages": many}));
    let first = page(&world, None);
    world.exit(&live, json!({"code": 0})).unwrap();
    let second = page(&world, first.cursor.as_deref());
    assert_eq!(first.messages.len() + second.messages.len(), 301);
    assert_eq!((second.active_run_id, second.cursor), (Some(live), None));
}

#[test]
fn overlapping_messages_come_whole_and_once_wherever_the_pages_end() {
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut world = World::new(&[]);
        let id = world.active(json!({}));
        let mut expected: Vec<(String, String)> = Vec::new();
        let mut open = Vec::new();
        let mut events = Vec::new();
        let mut made_ids = 0;
        // On odd seeds the first message never ends, so that there is no point between messages.
        let stays_open = seed as usize % 2;
        while expected.len() < 700 {
            match rng.u8(..5) {
                0 if open.len() < 4 => {
                    let name = format!("m{}", expected.len());
                    events.push(delta(&name, ""));
                    open.push(expected.len());
                    expected.push((name, String::new()));
                }
                1 => {
                    made_ids += 1;
                    events.push(tool_result("c"));
                    expected.push((format!("{id}-{made_ids}"), String::new()));
                }
                2 if !open.is_empty() => {
                    let (name, text) = &mut expected[*rng.choice(&open).unwrap()];
                    let word = format!("{} ", events.len());
                    events.push(delta(name, &word));
                    *text += &word;
                }
                _ if open.len() > stays_open => {
                    let index = open.remove(rng.usize(stays_open..open.len()));
                    events.push(end(&expected[index].0));
                }
                _ => {}
            }
        }
        events.push(finished());
        world.append(&id, None, &events).unwrap();
        assert_eq!(pages(&world).len(), 4);
        let listed = messages(&world).into_iter();
        let listed = listed.map(|message| (message.id, message.content.parse().unwrap()));
        assert_eq!(Vec::from_iter(listed), expected, "seed {seed}");
    }
}

#[test]
fn pages_stay_small_whatever_the_log_holds() {
    let mut world = World::new(&[]);
    let huge = "é".repeat(500_000);
    let image = json!([{"type": "text", "text": "Look"}, {"type": "image", "data": huge}]);
    let id = world.active(json!({"messages": [{"content": image}]}));
    for number in 0..18 {
        world.send(&id, delta(&number.to_string(), ""));
    }
    for number in 0..18 {
        let name = number.to_string();
        world
            .append(&id, None, &[delta(&name, &huge), end(&name)])
            .unwrap();
    }
    world
        .append(&id, None, &tool_call("c", "Write", &huge, &huge, 1))
        .unwrap();
    world
        .append(&id, None, &[delta("z", "The end"), finished()])
        .unwrap();

    let pages = pages(&world);
    assert!(
        pages
            .iter()
            .all(|page| json!(page).to_string().len() < (4 << 20) + 50_000)
    );
    let all = Vec::from_iter(pages.into_iter().flat_map(|page| page.messages));
    let is_cut = |text: &str| text.len() < 257 << 10 && text.contains("[Cut here");
    assert_eq!(all.len(), 22);
    assert!(all[0].content.as_str().starts_with("\"Look"));
    assert!(
        all[..19]
            .iter()
            .all(|message| is_cut(message.content.as_str()))
    );
    assert!(is_cut(&all[19].tool_calls[0].function.arguments) && is_cut(all[20].content.as_str()));
    assert_eq!(all[21].content.as_str(), "\"The end\"");
}

#[test]
fn any_cursor_is_refused_or_gives_a_page() {
    let mut world = World::new(&[]);
    assert_eq!(
        json!(page(&world, None)),
        json!({"messages": [], "activeRunId": null, "cursor": null})
    );
    turn(
        &mut world,
        json!(["One", 7, null, {"role": "tool"}, {"toolCalls": [1]}]),
        Some("A"),
    );
    turn(&mut world, json!(["Two"]), Some("B"));
    let mut rng = fastrand::Rng::with_seed(1);
    let numbers = [
        "0",
        "1",
        "1",
        "2",
        "2",
        "3",
        "4294967294",
        "4294967295",
        "-1",
    ];
    let mut accepted = 0;
    for _ in 0..3000 {
        let cursor =
            Vec::from_iter((0..rng.u8(6..9)).map(|_| rng.choice(numbers).unwrap())).join(".");
        if History::new(Some(&cursor)).is_ok() {
            assert_eq!(page(&world, Some(&cursor)).cursor, None);
            accepted += 1;
        }
    }
    assert!(accepted > 100);
}
