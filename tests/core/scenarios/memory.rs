//! The budgets that requests share, and tails that find them spent.

use serde_json::json;

use crate::{
    engine::{
        bridge::{CallNumber, Execution, Outcome},
        budget::{Budget, Holder, Leases},
        run::RunInput,
        tail::{Next, Presenter, Replay, Replayed, SseTail},
    },
    protocol::{Seq, Timestamp},
    tests::world::*,
};

#[test]
fn one_runs_stuck_uploads_leave_room_for_anothers_largest() {
    let mut leases = Leases::default();
    let mut upload = |number, run: &str, now| {
        let holder = Holder {
            budget: Budget::Incoming,
            number,
            run: Some(run.to_owned()),
        };
        leases.grow(&holder, 8 << 20, Timestamp(now))
    };
    assert!(upload(1, "stuck", 0));
    assert!(!upload(2, "stuck", 0));
    assert!(upload(3, "other", 0));
    assert!(!upload(4, "third", 0));
    assert!(upload(4, "third", 120_000), "a lease lapses by itself");
}

#[test]
fn an_sse_tail_sends_the_same_text_whatever_is_left_of_the_budget() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    let chunk = |delta: &str| json!({"type": "TEXT_MESSAGE_CHUNK", "delta": delta});
    let large = chunk(&"é😀x".repeat(40_000));
    let events = [chunk("a"), large.clone(), large, chunk("b"), finished()];
    world.append(&id, None, &events).unwrap();
    let tails: [&dyn Fn() -> SseTail; 2] = [
        &|| SseTail::of_log(id.clone(), Seq::NONE, false, world.now),
        &|| SseTail::of_ag_ui(id.clone(), Presenter::new("t".into(), "r".into())).0,
    ];
    for tail in tails {
        let follow = |reserve: &mut dyn FnMut(usize) -> bool| {
            let mut tail = tail();
            let mut pieces = Vec::new();
            loop {
                let (text, next) = tail.read(&world.thread, world.now, reserve).unwrap();
                pieces.push(text);
                if next == Next::End {
                    return pieces;
                }
            }
        };
        let whole = follow(&mut |_| true).concat();
        let starved = follow(&mut |_| false);
        assert!(starved.concat() == whole);
        assert!(starved.iter().all(|piece| piece.len() <= 33 << 10));
        let mut rng = fastrand::Rng::with_seed(1);
        assert!(follow(&mut |_| rng.u8(..4) == 0).concat() == whole);
    }
}

#[test]
fn a_socket_tail_makes_progress_with_no_budget_and_follows_once_it_has_caught_up() {
    let mut world = World::new(&[]);
    let id = world.create(json!({}));
    world
        .append(&id, None, &vec![text(&"x".repeat(10_000)); 100])
        .unwrap();
    let run = &world.thread.run(&id).unwrap();
    let mut seqs = Vec::new();
    for connection in 1.. {
        let after = Seq(seqs.last().copied().unwrap_or(-1));
        let mut send = |frames: &str| {
            let seq = |frame: &str| frame.parse::<serde_json::Value>().unwrap()["seq"].as_i64();
            seqs.extend(frames.lines().filter_map(seq));
            Ok(())
        };
        match (Replay {
            run,
            after,
            late: false,
        })
        .send(&world.thread, &mut |_| false, &mut send)
        .unwrap()
        {
            Replayed::AskToResume => assert!(connection < 20),
            Replayed::Follow(_) => break,
            Replayed::Finish => panic!("the run is live"),
        }
    }
    assert_eq!(seqs, Vec::from_iter(0..100));
}

#[test]
fn a_page_of_calls_counts_structured_results_towards_its_size() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    let reply = json!({"content": [], "structuredContent": {"text": "x".repeat(2 << 20)}});
    for _ in 0..3 {
        let call = world.call(&id, "once");
        let outcome = Outcome::of_reply(reply.to_string().as_bytes());
        world.notify(&id, RunInput::Executed(call, Execution::Answered(outcome)));
    }
    let page = world.thread.calls(&id, None, CallNumber(0)).unwrap();
    assert_eq!((page.calls.len(), page.cursor.as_deref()), (2, Some("2")));
}
