//! What a release stored must open, whole, in every later one. Add fixtures; never edit one.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    engine::{
        bridge::Outcome,
        index::IndexEntry,
        store::{
            attachment::{Attachment, link_tag, tail_tag},
            format::{CleanUp, LaunchState, Spec, Stage, StoredProgress, StoredState},
        },
        text::digest,
    },
    protocol::{Record, RunId, Tool},
    tests::world::{World, tool_start},
};

fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old
            .iter()
            .all(|(key, old)| new.get(key).is_some_and(|new| holds(new, old))),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        _ => new == old,
    }
}

fn check<T: Serialize + DeserializeOwned>(stored: &Value) {
    let read: Vec<T> = serde_json::from_str(&stored.to_string()).unwrap();
    let written = serde_json::to_value(read).unwrap();
    assert!(holds(&written, stored), "{stored} came back as {written}");
}

#[test]
fn the_json_of_format_1_opens_whole() {
    let fixture: Value = serde_json::from_str(include_str!("fixtures/format-1.json")).unwrap();
    check::<Spec>(&fixture["specs"]);
    check::<StoredProgress>(&fixture["progresses"]);
    check::<StoredState>(&fixture["states"]);
    check::<Stage>(&fixture["stages"]);
    check::<LaunchState>(&fixture["launches"]);
    check::<CleanUp>(&fixture["clean_ups"]);
    check::<Outcome>(&fixture["outcomes"]);
    check::<Tool>(&fixture["tools"]);
    check::<IndexEntry>(&fixture["index_entries"]);
}

/// A socket that one release accepted is still open, and hibernating, under the next.
#[test]
fn a_released_sockets_attachment_and_tags_are_understood() {
    check::<Attachment>(&serde_json::json!([
        {"Link": {"run": "run_1", "instance": "i"}},
        {"Link": {"run": "run_1", "instance": null}},
        {"Tail": {"run": "run_1", "after": -1, "late": true, "allowance": 25_165_824}},
    ]));
    let id = RunId("run_1".into());
    assert_eq!([link_tag(&id), tail_tag(&id)], ["link run_1", "tail run_1"]);
}

/// A supervisor or a tool built on this release must keep working when a later one adds a value.
#[test]
fn a_reply_may_hold_a_value_that_this_release_does_not_know_and_a_request_may_not() {
    let mut world = World::new(&[]);
    let id = world.active(serde_json::json!({}));
    world.send(&id, tool_start("c", "Bash"));
    let mut wire = world.wire(&id);
    let places = [
        "/phase",
        "/onStall",
        "/agent/state",
        "/bridge/state",
        "/watchdog/clock",
        "/watchdog/clocks/0/clock",
        "/watchdog/open/0/kind",
    ];
    for place in places {
        *wire.pointer_mut(place).unwrap() = "new".into();
    }
    let record: Record = serde_json::from_str(&wire.to_string()).unwrap();
    let read = serde_json::to_value(record).unwrap();
    assert_eq!(
        places.map(|place| read.pointer(place).unwrap().as_str()),
        [Some("other"); 7]
    );
    for value in ["new", "other"] {
        assert!(
            world
                .try_create(serde_json::json!({"onStall": value}), None)
                .is_err()
        );
    }
}

#[test]
fn released_migrations_are_never_edited() {
    let released = [
        include_str!("../../migrations/thread/0001_init.sql"),
        include_str!("../../migrations/index/0001_init.sql"),
    ];
    assert_eq!(
        released.map(|sql| digest(&[sql], 8)),
        ["0cc741c0c28b1a6b", "211b9ed37c3f113d"]
    );
}

/// If this changed, every thread would lose its object, and every retry would make a second run.
#[test]
fn a_thread_and_a_key_always_give_the_same_run_id() {
    assert_eq!(
        RunId::derive("t1", &["key", "k"]).as_str(),
        "run_7574cd0d2d514e421055684ef233c322eb85f1c0"
    );
}
