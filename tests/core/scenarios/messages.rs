//! The inbox: messages to a live agent.

use serde_json::{Value, json};

use crate::{
    engine::{
        mail::Mail,
        message::{Abilities, MessageNumber},
    },
    protocol::{ErrorCode, MessageState, RunId, Status},
    tests::world::*,
};

fn listening(body: Value) -> (World, RunId) {
    let mut world = World::new(&WEBHOOKS);
    world.abilities = Abilities::read("message, interrupt");
    let id = world.active(body);
    (world, id)
}

fn say(world: &mut World, id: &RunId, text: &str) -> String {
    let sent = world.say(id, json!({"content": text}), None);
    sent.unwrap().message_id
}

fn states(world: &World, id: &RunId) -> Vec<MessageState> {
    let messages = world.messages(id, false);
    messages.iter().map(|message| message.state).collect()
}

fn refusal(world: &mut World, id: &RunId, body: Value) -> ErrorCode {
    world.say(id, body, None).unwrap_err().code
}

#[test]
fn a_message_is_no_activity_and_its_receipt_is() {
    let (mut world, id) = listening(json!({}));
    world.pass("4m");
    let message = say(&mut world, &id, "hurry");
    world.pass("90s");
    assert_eq!(world.warnings(&id), ["stalled"]);
    world.send(&id, receipt(&message));
    world.pass("4m");
    assert_eq!(world.record(&id).status, Status::Running);
}

#[test]
fn the_end_reports_a_message_before_the_terminal_event_and_a_late_receipt_corrects_that() {
    let (mut world, id) = listening(json!({}));
    let message = say(&mut world, &id, "one more thing");
    world.send(&id, finished());
    let events = world.events(&id, false);
    assert_eq!(events[events.len() - 2]["value"]["state"], "undelivered");
    assert_eq!(events[events.len() - 1], finished());
    let is_told = |mail: &&Mail| mail.body.contains("message.undelivered");
    assert_eq!(world.delivered.iter().filter(is_told).count(), 1);
    assert_eq!(
        refusal(&mut world, &id, json!({"content": "x"})),
        ErrorCode::Ended
    );
    world.reload();
    world.send(&id, receipt(&message));
    assert_eq!(states(&world, &id), [MessageState::Delivered]);
}

#[test]
fn messages_wait_for_the_claim_which_settles_those_that_the_agent_cannot_take() {
    use MessageState::{Queued, Undelivered};
    for (can, expected) in [
        ("", [Undelivered, Undelivered]),
        ("interrupt, teleport", [Undelivered, Undelivered]),
        ("Message", [Queued, Undelivered]),
        ("message,interrupt", [Queued, Queued]),
    ] {
        let mut world = World::new(&[]);
        world.abilities = Abilities::read(can);
        let id = world.create(json!({}));
        let bodies = [false, true].map(|interrupt| json!({"content": "x", "interrupt": interrupt}));
        for body in bodies.clone() {
            world.say(&id, body, None).unwrap();
        }
        assert_eq!(world.record(&id).agent.can, None);
        world.heartbeat(&id);
        assert_eq!(states(&world, &id), expected, "{can}");
        for (body, state) in bodies.into_iter().zip(expected) {
            let code = world.say(&id, body, None).err().map(|fault| fault.code);
            assert_eq!(
                code,
                (state == Undelivered).then_some(ErrorCode::NotSupported)
            );
        }
    }
}

#[test]
fn a_stopping_run_takes_no_message_but_answers_a_repeat() {
    let (mut world, id) = listening(json!({}));
    let first = world.say(&id, json!({"content": "x"}), Some("k"));
    world.cancel(&id, json!({})).unwrap();
    assert_eq!(
        refusal(&mut world, &id, json!({"content": "x"})),
        ErrorCode::Ended
    );
    assert_eq!(
        world.say(&id, json!({"content": "x", "interrupt": false}), Some("k")),
        first
    );
    let other = world.say(&id, json!({"content": "y"}), Some("k"));
    assert_eq!(other.unwrap_err().code, ErrorCode::IdempotencyConflict);
}

#[test]
fn bad_content_is_refused_with_its_cause() {
    let (mut world, id) = listening(json!({}));
    for (content, cause) in [
        (json!(" \n"), "content: must not be empty"),
        (json!([]), "content: must not be empty"),
        (
            json!([{"type": "text", "text": ""}]),
            "content: must not be empty",
        ),
        (json!(null), "content: must be text or an array"),
        (json!({"text": "x"}), "content: must be text or an array"),
        (
            json!([{"type": "image"}, "x"]),
            "content[1]: must be an object",
        ),
        (
            json!([{"type": "image"}, {"type": "text"}]),
            "content[1]: a text part",
        ),
        (json!("x".repeat(3 << 20)), "3 MiB"),
    ] {
        let fault = world
            .say(&id, json!({"content": content}), None)
            .unwrap_err();
        assert!(fault.message.contains(cause), "{}", fault.message);
    }
}

#[test]
fn the_queue_and_the_log_bound_messages_without_failing_the_run() {
    let (mut world, id) = listening(json!({}));
    let sent: Vec<_> = (0..100).map(|_| say(&mut world, &id, "x")).collect();
    assert_eq!(
        refusal(&mut world, &id, json!({"content": "x"})),
        ErrorCode::QueueFull
    );
    world.send(&id, receipt(&sent[0]));
    say(&mut world, &id, "room again");
    assert_eq!(world.messages(&id, false).len(), 101);

    let mut world = World::new(&[("MAX_LOG_BYTES", "100000")]);
    let id = world.create(json!({}));
    let body = json!({"content": "x".repeat(100_000)});
    assert_eq!(refusal(&mut world, &id, body), ErrorCode::LogLimit);
    assert_eq!(world.record(&id).status, Status::Running);
}

#[test]
fn the_inbox_comes_in_bounded_pages_to_the_agent_that_claimed_the_run() {
    let (mut world, id) = listening(json!({}));
    for _ in 0..3 {
        say(&mut world, &id, &"x".repeat(2 << 20));
    }
    let page = |instance, after| {
        let inbox = world
            .thread
            .inbox(&id, Some(instance), MessageNumber(after));
        let inbox = inbox.map_err(|fault| fault.code)?;
        Ok((inbox.messages.len(), inbox.through))
    };
    assert_eq!(
        [0, 2, 3].map(|after| page("own", after)),
        [Ok((2, 2)), Ok((1, 3)), Ok((0, 3))]
    );
    assert_eq!(page("rival", 0), Err(ErrorCode::Claimed));
}

#[test]
fn a_viewer_sees_opening_messages_only_if_they_are_shared_and_never_the_systems() {
    let messages = json!([
        {"role": "system", "content": "secret"},
        {"id": "u1", "role": "user", "content": "fix it"},
        {"role": "tool", "content": "secret"},
        {"role": "assistant", "parts": [{"type": "text", "text": "ok"}]},
        "bare",
    ]);
    for (share, seen) in [(false, &[][..]), (true, &["u1", "opening_3"])] {
        let (mut world, id) = listening(json!({"messages": messages, "shareMessages": share}));
        let later = say(&mut world, &id, "later");
        let ids: Vec<_> = (world.messages(&id, true).into_iter())
            .map(|message| message.message_id)
            .collect();
        assert_eq!(ids, [seen, &[&later]].concat());
        let all = json!(world.messages(&id, false));
        assert_eq!(all[0]["content"], "secret");
        assert_eq!(all[3]["content"], messages[3]["parts"]);
        assert_eq!(all[4]["content"], "bare");
    }
}

#[test]
fn pages_of_messages_run_on_from_the_opening_ones_to_the_later_ones() {
    let opening = vec![json!({"role": "user", "content": "x"}); 150];
    let (mut world, id) = listening(json!({"messages": opening}));
    for _ in 0..60 {
        say(&mut world, &id, "x");
    }
    let expected = [
        vec![MessageState::Opening; 150],
        vec![MessageState::Queued; 60],
    ];
    assert_eq!(states(&world, &id), expected.concat());
    assert!(world.thread.messages(&id, Some("é"), false).is_err());
}
