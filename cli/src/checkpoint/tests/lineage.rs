//! Which folders may go on from the newest checkpoint.

use std::fs;

use super::Site;
use crate::checkpoint::{
    decision::{Decision, Found, decide},
    ledger::{Ledger, Position},
};

#[test]
fn only_a_folder_that_continues_the_checkpoint_may_save_and_only_an_idle_one_is_touched() {
    for bits in 0..16 {
        let found = Found {
            is_empty: bits & 1 != 0,
            is_current: bits & 2 != 0,
            is_in_use: bits & 4 != 0,
            is_ours: bits & 8 != 0,
        };
        let holds = match decide(found) {
            Decision::Continue => found.is_current && (!found.is_empty || found.is_in_use),
            Decision::Restore => found.is_empty && !found.is_in_use,
            Decision::Replace => found.is_ours && !found.is_current && !found.is_in_use,
            Decision::LeaveAlone => {
                !found.is_current && (found.is_in_use || !(found.is_ours || found.is_empty))
            }
        };
        assert!(holds, "{found:?}");
    }
}

#[test]
fn a_folder_continues_what_was_restored_into_it_and_what_its_runs_saved() {
    let mut position = Position::default();
    assert!(!position.continues("restored", "elsewhere"));
    position.enter("first", Some("restored".to_owned()));
    position.enter("without checkpoints", None);
    assert!(position.continues("restored", "elsewhere"));
    assert!(position.continues("never acknowledged", "first"));
    assert!(!position.continues("later", "elsewhere"));
}

#[test]
fn a_note_is_about_one_folder_on_one_thread() {
    let site = Site::new();
    let is_current = |thread| {
        Ledger::new(&site.places, thread)
            .position()
            .continues("saved", "run")
    };
    let mut position = Position::default();
    position.enter("run", None);
    Ledger::new(&site.places, "thread")
        .write_position(&position)
        .unwrap();
    assert!(is_current("thread"));
    assert!(!is_current("another"));

    fs::rename(&site.places.folder, site.root.path().join("earlier")).unwrap();
    fs::create_dir(&site.places.folder).unwrap();
    assert!(!is_current("thread"));
}

#[test]
fn a_run_sees_that_another_is_using_the_folder() {
    let site = Site::new();
    let ledger = Ledger::new(&site.places, "thread");
    let (first, was_in_use) = ledger.join().unwrap();
    assert!(!was_in_use);
    let (second, was_in_use) = ledger.join().unwrap();
    assert!(was_in_use);
    drop(first);
    let (third, was_in_use) = ledger.join().unwrap();
    assert!(was_in_use);
    drop((second, third));
    assert!(!ledger.join().unwrap().1);
}
