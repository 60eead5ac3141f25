//! What a release stored must open, whole, in every later one. Add fixtures; never edit one.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    engine::{
        bridge::Outcome,
        run::{CleanUp, Launch, Progress, Spec, Stage, State},
        text::digest,
        thread::IndexEntry,
    },
    protocol::{RunId, Tool},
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
    check::<Progress>(&fixture["progresses"]);
    check::<State>(&fixture["states"]);
    check::<Stage>(&fixture["stages"]);
    check::<Launch>(&fixture["launches"]);
    check::<CleanUp>(&fixture["clean_ups"]);
    check::<Outcome>(&fixture["outcomes"]);
    check::<Tool>(&fixture["tools"]);
    check::<IndexEntry>(&fixture["index_entries"]);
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
