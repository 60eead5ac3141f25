//! A run's owner and title, and one thread's list of runs.

use serde_json::{Value, json};

use crate::{
    engine::index::Filter,
    protocol::{ErrorCode, RunId},
    tests::world::*,
};

fn title_of(messages: Value) -> Option<String> {
    let mut world = World::new(&[]);
    let id = world.create(json!({"messages": messages, "shareMessages": true}));
    let run = world.thread.run(&id).unwrap();
    run.apps_record(&world.app.config, world.now).title
}

fn listed(world: &World, mut filter: Filter) -> Vec<RunId> {
    let mut all = Vec::new();
    loop {
        let page = world.thread.list(&filter).unwrap();
        all.extend(page.runs.into_iter().map(|run| run.run_id));
        filter.cursor = page.cursor;
        if filter.cursor.is_none() {
            return all;
        }
    }
}

#[test]
fn a_title_is_the_start_of_the_last_user_message_in_any_shape() {
    let image = json!({"type": "image", "source": {}});
    for message in [
        json!("Fix it"),
        json!({"content": "Fix it"}),
        json!({"role": "user", "content": "\n Fix\r\n\u{7}\tit "}),
        json!({"role": "user", "content": [image, {"type": "text", "text": "Fix it"}]}),
        json!({"role": "user", "parts": [{"type": "text", "text": "Fix"}, {"type": "text", "text": "it"}]}),
        json!({"role": "user", "content": null, "parts": [{"type": "text", "content": "Fix it"}]}),
    ] {
        let messages = json!([
            {"role": "user", "content": "Earlier"}, message,
            {"role": "assistant", "content": "No"}, {"role": "system", "content": "No"},
        ]);
        assert_eq!(title_of(messages).as_deref(), Some("Fix it"), "{message}");
    }
    assert_eq!(title_of(json!(["é".repeat(80)])), Some("é".repeat(80)));
    assert_eq!(
        title_of(json!(["é".repeat(81)])),
        Some("é".repeat(79) + "…")
    );
    for wordless in [
        json!([]),
        json!([" "]),
        json!([7, null]),
        json!([{"content": [image]}]),
    ] {
        assert_eq!(title_of(wordless), None);
    }
}

#[test]
fn a_retry_keeps_the_owner_and_the_title_and_who_may_see_it() {
    for (mut body, title, is_shown) in [
        (json!({}), "Private", false),
        (json!({"shareMessages": true}), "Private", true),
        (json!({"title": "Given"}), "Given", true),
    ] {
        let mut world = World::new(&RUNNER);
        body["messages"] = json!([{"role": "user", "content": "Private"}]);
        body["owner"] = "acme".into();
        body["retries"] = 1.into();
        let first = world.active(body);
        let lost = json!({"error": {"code": "interrupted", "message": "gone"}});
        world.exit(&first, lost).unwrap();
        world.reload();
        for id in [world.record(&first).retried_as.unwrap(), first] {
            let run = world.thread.run(&id).unwrap();
            assert_eq!(run.summary().owner.unwrap(), "acme");
            assert_eq!(
                run.apps_record(&world.app.config, world.now).title.unwrap(),
                title
            );
            assert_eq!(world.record(&id).title.is_some(), is_shown);
        }
    }
}

#[test]
fn an_owner_or_a_title_is_1_to_256_bytes() {
    let mut world = World::new(&[]);
    for field in ["owner", "title"] {
        for text in [String::new(), "é".repeat(128) + "x"] {
            let fault = world.try_create(json!({field: text}), None).unwrap_err();
            assert_eq!(fault.code, ErrorCode::InvalidRequest);
            assert!(fault.message.starts_with(field));
        }
        world.create(json!({field: "é".repeat(128)}));
    }
}

#[test]
fn a_thread_lists_one_owner_through_any_number_of_other_runs() {
    let mut world = World::new(&[]);
    let mut own = Vec::new();
    for number in 0..510 {
        let is_own = [0, 1, 5, 9, 10, 509].contains(&number);
        let owner = if is_own { "acme" } else { "other" };
        let id = world.create(json!({"owner": owner, "ifBusy": "parallel"}));
        if number != 1 {
            world.cancel(&id, json!({"force": true})).unwrap();
        }
        own.extend(is_own.then_some(id));
    }
    own.reverse();
    let filter = |limit, warned| Filter {
        owner: Some("acme".to_owned()),
        warned,
        limit,
        ..Filter::default()
    };
    for limit in [1, 2, 50] {
        assert_eq!(listed(&world, filter(limit, None)), own);
    }
    assert_eq!(listed(&world, filter(50, Some(true))), []);
    world
        .patch(&own[4], json!({"timeouts": {"connect": "1s"}}))
        .unwrap();
    world.pass("2s");
    assert_eq!(listed(&world, filter(50, Some(true))), own[4..5]);
}

#[test]
fn a_viewer_gets_no_title_from_a_shared_message_that_it_cannot_read() {
    let mut world = World::new(&[]);
    for (last, is_shown) in [
        (json!({"role": "user", "content": "Fix it"}), true),
        (json!({"content": "Fix it"}), false),
        (json!("Fix it"), false),
    ] {
        let id = world.create(json!({"shareMessages": true, "messages": [last]}));
        assert_eq!(world.messages(&id, true).len(), usize::from(is_shown));
        assert_eq!(world.record(&id).title.is_some(), is_shown);
    }
}
