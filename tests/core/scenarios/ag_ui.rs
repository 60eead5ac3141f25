//! An AG-UI stream resumes exactly, from any of its ids.

use serde_json::json;

use crate::{
    engine::tail::{EventId, Next, Presenter, SseTail},
    protocol::RunId,
    tests::world::*,
};

/// The SSE messages after `seen`, as far as the log goes, and how often the tail let others in.
fn stream(world: &World, id: &RunId, seen: Option<&str>, has_budget: bool) -> (Vec<String>, usize) {
    let seen = seen.map(|seen| EventId::read(seen).unwrap());
    seen.inspect(|seen| seen.check(&world.thread.run(id).unwrap()).unwrap());
    let presenter = Presenter::new("thread".into(), id.to_string());
    let (tail, opening) = SseTail::of_ag_ui(id.clone(), presenter);
    let mut tail = tail.resuming(seen);
    let mut all = seen.map_or(opening, |_| String::new());
    let mut yields = 0;
    loop {
        let (text, next) = tail
            .read(&world.thread, world.now, &mut |_| has_budget)
            .unwrap();
        all += &text;
        yields += usize::from(next == Next::Yield);
        if matches!(next, Next::End | Next::AwaitChange) {
            return (
                all.split_terminator("\n\n").map(str::to_owned).collect(),
                yields,
            );
        }
    }
}

fn id_of(message: &str) -> &str {
    message
        .lines()
        .next()
        .unwrap()
        .strip_prefix("id: ")
        .unwrap()
}

#[test]
fn every_id_resumes_with_exactly_the_rest() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    let chunk = |delta: &str| json!({"type": "TEXT_MESSAGE_CHUNK", "delta": delta});
    let events = [
        chunk("one"),
        json!({"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "delta": "é".repeat(40_000)}),
        tool_result("c"),
        json!({"type": "STEP_STARTED", "stepName": "left open"}),
        json!({"type": "STEP_FINISHED", "stepName": "never begun"}),
        chunk("two"),
        json!({"type": "REASONING_START", "messageId": "r"}),
    ];
    world.append(&id, None, &events).unwrap();
    let (while_live, _) = stream(&world, &id, None, true);
    for ahead in ["end", "9.0"] {
        assert!(
            EventId::read(ahead)
                .unwrap()
                .check(&world.thread.run(&id).unwrap())
                .is_err()
        );
    }
    world
        .append(&id, None, &[finished(), chunk("late")])
        .unwrap();

    let (whole, _) = stream(&world, &id, None, true);
    assert_eq!(
        whole.len(),
        17,
        "{:?}",
        Vec::from_iter(whole.iter().map(|it| id_of(it)))
    );
    assert!(whole.starts_with(&while_live));
    assert!(whole[16].starts_with("id: end\ndata: {\"type\":\"RUN_FINISHED\""));
    for (index, message) in whole.iter().enumerate() {
        for has_budget in [true, false] {
            let (rest, _) = stream(&world, &id, Some(id_of(message)), has_budget);
            assert!(rest == whole[index + 1..], "after {}", id_of(message));
        }
    }
}

#[test]
fn skipping_a_long_log_lets_other_requests_in() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    for _ in 0..20 {
        world.send(&id, custom("note", "x".repeat(200_000).into()));
    }
    let (rest, yields) = stream(&world, &id, Some("20.0"), true);
    assert_eq!(Vec::from_iter(rest.iter().map(|it| id_of(it))), ["21.0"]);
    assert!(yields >= 8, "{yields}");
}

#[test]
fn any_text_is_an_id_that_reads_back_the_same_or_is_refused() {
    let mut rng = fastrand::Rng::with_seed(1);
    let pieces = ["0", "7", ".", "-", "end", "4294967295", "é", " ", ""];
    let mut accepted = 0;
    for _ in 0..5000 {
        let text: String = (0..3).map(|_| rng.choice(pieces).unwrap()).collect();
        if let Ok(id) = EventId::read(&text) {
            assert_eq!(EventId::read(&id.to_string()).unwrap(), id);
            accepted += 1;
        }
    }
    assert!(accepted > 0);
}
