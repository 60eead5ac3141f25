use serde_json::{Value, json};

use crate::{
    engine::{index::Filter, mail::Recipient},
    protocol::{ErrorCode, Phase, Status},
    tests::world::*,
};

#[test]
fn the_next_run_starts_when_the_last_agent_is_out_of_the_way() {
    // After the failure at 7m: the stop window, or for a detached agent the bridge's closing.
    for (on_stall, wait) in [("stop", "50s"), ("detach", "1h")] {
        let mut world = World::new(&[]);
        world.active(json!({"onStall": on_stall}));
        let next = world.create(json!({}));
        world.pass_until(world.now + (duration("7m") + duration(wait) - duration("1ms")));
        assert_eq!(world.record(&next).phase, Phase::Queued);
        world.pass("1ms");
        assert_eq!(
            world.record(&next).watchdog.deadline,
            Some(world.now + duration("5m"))
        );
    }
}

#[test]
fn a_lost_agent_may_finish_unless_another_run_has_started() {
    // The second absence outlasts the bridge, so the run is settled by then.
    for absence in ["10m", "3h"] {
        for is_replaced in [false, true] {
            let mut world = World::new(&[]);
            let id = world.active(json!({}));
            world.heartbeat(&id);
            world.pass(absence);
            if is_replaced {
                world.active(json!({}));
            }
            let stop = world.heartbeat(&id).stop.map(|stop| stop.reason);
            assert_eq!(
                stop.as_deref(),
                is_replaced.then_some("agent_lost"),
                "{absence}"
            );
        }
    }
}

#[test]
fn if_busy_rejects_interrupts_or_runs_beside() {
    let mut world = World::new(&[]);
    let (live, queued) = (world.active(json!({})), world.create(json!({})));
    assert_eq!(
        world
            .try_create(json!({"ifBusy": "reject"}), None)
            .unwrap_err()
            .code,
        ErrorCode::Busy
    );
    let urgent = world.create(json!({"ifBusy": "interrupt"}));
    assert_eq!(
        [&live, &queued, &urgent].map(|id| world.record(id).phase),
        [Phase::Stopping, Phase::Ended, Phase::Queued]
    );
    world.exit(&live, json!({"code": 0})).unwrap();
    assert_eq!(
        (world.record(&live).status, world.record(&urgent).phase),
        (Status::Aborted, Phase::Starting)
    );
    let beside = world.create(json!({"ifBusy": "parallel"}));
    assert_eq!(world.record(&beside).phase, Phase::Starting);
}

#[test]
fn a_full_queue_or_a_full_thread_refuses_new_runs_and_live_ones_go_on() {
    let mut world = World::new(&[]);
    let live = world.active(json!({}));
    (0..100).for_each(|_| drop(world.create(json!({}))));
    assert_eq!(
        world.try_create(json!({}), None).unwrap_err().code,
        ErrorCode::QueueFull
    );
    world.store.0.size.set(8 << 30);
    assert_eq!(
        world
            .try_create(json!({"ifBusy": "parallel"}), None)
            .unwrap_err()
            .code,
        ErrorCode::StorageFull
    );
    assert_eq!(world.send(&live, text("on")).offset, 2);
}

#[test]
fn a_list_pages_through_settled_and_live_runs_newest_first() {
    let mut world = World::new(&[]);
    let mut ids: Vec<_> = (0..7)
        .map(|_| world.active(json!({"ifBusy": "parallel"})))
        .collect();
    ids.iter()
        .step_by(2)
        .for_each(|id| world.exit(id, json!({"code": 0})).unwrap());
    let (mut filter, mut listed) = (
        Filter {
            limit: 3,
            ..Filter::default()
        },
        Vec::new(),
    );
    for _ in 0..3 {
        let page = world.thread.list(&filter).unwrap();
        listed.extend(page.runs.into_iter().map(|run| run.run_id));
        filter.cursor = page.cursor;
    }
    ids.reverse();
    assert_eq!((listed, filter.cursor), (ids, None));
}

#[test]
fn a_dead_receiver_delays_no_failure_and_gets_its_webhooks_when_it_is_back() {
    let mut world = World::new(&WEBHOOKS);
    world.mail_flows = false;
    let id = world.active(json!({}));
    world.pass("7m");
    assert_eq!(world.wire(&id)["finishedAt"], world.now.0);
    world
        .append(&id, None, &[text("late"), text("later")])
        .unwrap();
    world.exit(&id, json!({"code": 0})).unwrap();
    world.outage("1h");
    world.mail_flows = true;
    world.carry_out_effects();
    let hooks = world
        .delivered
        .iter()
        .filter(|mail| mail.recipient == Recipient::Webhook);
    let types: Vec<_> = hooks
        .map(|mail| serde_json::from_str::<Value>(&mail.body).unwrap()["type"].clone())
        .collect();
    assert_eq!(
        types,
        ["run.warning", "run.ended", "run.late_output", "run.settled"]
    );
}

#[test]
fn webhooks_are_given_up_after_a_day_and_the_index_never() {
    let mut world = World::new(&WEBHOOKS);
    world.mail_flows = false;
    let id = world.active(json!({}));
    world.exit(&id, json!({"code": 0})).unwrap();
    let waiting = |world: &World, recipient| {
        world
            .store
            .0
            .data
            .borrow()
            .mail
            .values()
            .any(|mail| mail.recipient == recipient)
    };
    for hour in 1..=26 {
        while !world.deliveries.is_empty() {
            world.deliver(0, refused());
        }
        assert_eq!(waiting(&world, Recipient::Webhook), hour <= 24);
        world.pass("1h");
    }
    assert!(waiting(&world, Recipient::Index));
}

#[test]
fn the_last_run_is_erased_at_one_stroke_once_the_index_knows() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    (0..100).for_each(|_| drop(world.send(&id, text("row"))));
    world.exit(&id, json!({"code": 0})).unwrap();
    let key = world.thread.run(&id).unwrap().key();
    world.mail_flows = false;
    world.delete(&id).unwrap();
    world.pass("5s");
    assert_eq!(world.times_emptied, 0);
    assert_eq!(world.store.with_run(key, |run| run.log.len()), 102);
    world.deliver(0, Ok(()));
    assert_eq!((world.times_emptied, world.thread.deadline()), (1, None));
}

#[test]
fn a_run_that_is_created_meanwhile_is_not_erased_with_it() {
    let mut world = World::new(&[]);
    let first = world.active(json!({}));
    world.exit(&first, json!({"code": 0})).unwrap();
    world.mail_flows = false;
    world.delete(&first).unwrap();
    let second = world.active(json!({}));
    world.exit(&second, json!({"code": 0})).unwrap();
    world.mail_flows = true;
    world.carry_out_effects();
    world.pass("1m");
    assert_eq!(world.times_emptied, 0);
    assert_eq!(world.store.0.data.borrow().runs.len(), 1);
    assert!(world.thread.find(&second).unwrap().is_some());
}

#[test]
fn retention_deletes_in_steps_if_the_index_is_slow_until_the_thread_stores_nothing() {
    let mut world = World::new(&[("RETENTION", "1h")]);
    let id = world.active(json!({}));
    (0..100).for_each(|_| drop(world.send(&id, text("row"))));
    world.exit(&id, json!({"code": 0})).unwrap();
    world.pass("3599s");
    assert!(world.thread.find(&id).unwrap().is_some());
    world.mail_flows = false;
    world.pass("1s");
    assert!(world.thread.find(&id).unwrap().is_none());
    world.pass("9s");
    assert!(world.store.0.data.borrow().runs.is_empty());
    assert_eq!(world.times_emptied, 0);
    world.mail_flows = true;
    world.outage("1m");
    world.pass("1s");
    assert_eq!((world.times_emptied, world.thread.deadline()), (1, None));
}

#[test]
fn mail_whose_delivery_cannot_be_recorded_is_not_sent_again_at_once() {
    let mut world = World::new(&[]);
    world.mail_flows = false;
    world.create(json!({}));
    world.store.0.failing.set(true);
    world.deliver(0, Ok(()));
    world.pass("4s");
    assert!(world.deliveries.is_empty());
    world.pass("1s");
    assert_eq!(world.deliveries.len(), 1);
}
