//! What the design promises about writes and reads, counted rather than timed.

use serde_json::json;

use crate::tests::world::*;

fn cost(world: &mut World, work: impl FnOnce(&mut World)) -> usize {
    let total = |world: &World| world.store.0.writes.get() + world.alarms_set;
    let before = total(world);
    work(world);
    total(world) - before
}

#[test]
fn an_append_is_one_write_even_when_it_opens_a_tool_call() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    assert_eq!(
        cost(&mut world, |world| drop(world.append(
            &id,
            None,
            &[text("a"), tool_start("c", "Bash")]
        ))),
        1
    );
    world.reload();
    assert_eq!(world.wire(&id)["watchdog"]["open"][0]["name"], "Bash");
}

#[test]
fn a_silent_hour_on_the_link_writes_only_its_alarms() {
    let mut world = World::new(&[("TOOL_TIMEOUT", "2h")]);
    let id = world.active(json!({}));
    world.send(&id, json!({"type": "STEP_STARTED", "stepName": "tests"}));
    world.open_link(&id).unwrap();
    let rows = cost(&mut world, |world| {
        for _ in 0..360 {
            world.ping(&id);
            world.pass("10s");
            world.reload();
        }
    });
    assert!((40..=46).contains(&rows), "{rows}");
    assert!(world.warnings(&id).is_empty());
}

#[test]
fn waking_and_the_alarm_read_no_settled_run() {
    let mut world = World::new(&[]);
    for _ in 0..20 {
        let id = world.active(json!({}));
        world.exit(&id, json!({"code": 0})).unwrap();
    }
    world.active(json!({}));
    world.store.0.runs_read.set(0);
    world.reload();
    world.pass("10m");
    assert_eq!(world.store.0.runs_read.get(), 1);
}

#[test]
fn a_long_list_of_open_work_is_not_stored_again_with_every_append() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"tools": [{"name": "ask"}]}));
    for n in 0..64 {
        world.send(&id, tool_start(&format!("call {n}"), "read_file"));
        world.call(&id, "ask");
    }
    for _ in 0..100 {
        world.send(&id, text("x"));
    }
    let before = world.record(&id);
    let key = world.thread.run(&id).unwrap().key();
    let largest = world.store.with_run(key, |run| {
        run.log
            .iter()
            .filter_map(|(_, progress)| Some(progress.as_ref()?.len()))
            .max()
    });
    assert!(largest < Some(1000), "{largest:?}");
    world.reload();
    assert_eq!(world.record(&id), before);
}
