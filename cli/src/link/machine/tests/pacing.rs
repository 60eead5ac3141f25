//! When batches and heartbeats are sent on a link that works.

use std::time::Duration;

use super::{
    connected, longest_gap,
    world::{ROUND_TRIP, World},
};
use crate::link::wire::Incoming;

#[test]
fn the_first_event_goes_at_once_and_the_next_ones_wait_for_the_flush_interval() {
    let mut world = connected(true);
    for _ in 0..5 {
        world.write("e");
        world.run(0.01);
    }
    world.run(1.0);
    let arrival = |ms| Duration::from_millis(ms) + ROUND_TRIP;
    // The fifth event is written at 1040 ms, and so joins the second batch.
    assert_eq!(
        world.coordinator.batches,
        [(arrival(1000), 2), (arrival(1050), 8)]
    );
}

#[test]
fn a_backlog_goes_in_full_batches_four_at_a_time() {
    let mut world = connected(true);
    world.write_many(8 * 512, 1024);
    world.run(1.0);
    let batch = |round_trips| {
        (
            Duration::from_secs(1) + ROUND_TRIP * round_trips,
            512 * 1024,
        )
    };
    assert_eq!(
        world.coordinator.batches,
        [[batch(1); 4], [batch(2); 4]].concat()
    );
}

#[test]
fn the_last_events_and_the_exit_do_not_wait() {
    let mut world = connected(true);
    world.write("a");
    world.run(0.001);
    world.write("b");
    world.assert_delivers_all();
    assert_eq!(world.time, Duration::from_millis(1001) + ROUND_TRIP);
    assert_eq!(world.coordinator.exit.unwrap().offset, Some(2));
}

#[test]
fn heartbeats_go_at_a_third_of_the_limit_or_every_ten_seconds() {
    for is_socket in [true, false] {
        for (limit, interval) in [(Some(3000), 1), (Some(90_000), 10), (None, 10)] {
            let mut world = connected(is_socket);
            world.coordinator.heartbeat_ms = limit;
            world.write("its ack brings the new limit");
            world.run(20.0);
            world.coordinator.heartbeats.clear();
            world.run(60.0);
            let heartbeats = &world.coordinator.heartbeats;
            assert_eq!(heartbeats.len() as u64, 60 / interval);
            let gap = longest_gap(heartbeats.iter().map(|(at, _)| *at));
            assert_eq!(gap, Duration::from_secs(interval));
            // Pings carry nothing, and every heartbeat over HTTP carries the count.
            let written = (!is_socket).then_some(1);
            assert!(heartbeats.iter().all(|(_, said)| *said == written));
        }
    }
}

#[test]
fn a_queued_run_asks_every_second_over_http() {
    let mut world = connected(false);
    world.coordinator.is_queued = true;
    world.run(15.0);
    world.coordinator.heartbeats.clear();
    world.run(10.0);
    assert_eq!(world.coordinator.heartbeats.len(), 10);
}

#[test]
fn a_websocket_takes_over_from_http_once_it_opens() {
    let mut world = connected(false);
    world.write_many(10, 100);
    world.network.blocks_sockets = false;
    world.run(2.0);
    assert!(world.is_on_socket());
    world.write_many(10, 100);
    world.assert_delivers_all();
}

/// Tells the machine whether the run has a tail, as a `state` frame does.
fn announce(world: &mut World, is_unwatched: bool) {
    world.coordinator.is_unwatched = is_unwatched;
    let state = Incoming::State(world.coordinator.ack());
    let now = world.now();
    world
        .machine
        .handle_incoming(state, &mut world.backlog, now);
}

#[test]
fn deltas_wait_a_second_while_nobody_watches_unless_the_user_has_set_the_pace() {
    for (flush_interval, batches) in [(None, 11), (Some(Duration::from_millis(200)), 51)] {
        let mut world = connected(true);
        world.machine.pace.flush_interval = flush_interval;
        announce(&mut world, true);
        for _ in 0..1000 {
            world.write("~");
            world.run(0.01);
        }
        world.run(1.0);
        assert_eq!(world.coordinator.batches.len(), batches);
    }
}

#[test]
fn any_other_event_or_a_new_tail_sends_the_waiting_deltas() {
    let causes: [fn(&mut World); 2] = [|world| world.write("e"), |world| announce(world, false)];
    for cause in causes {
        let mut world = connected(true);
        announce(&mut world, true);
        for _ in 0..2 {
            world.write("~");
            world.run(0.2);
        }
        assert_eq!(world.coordinator.batches.len(), 1);
        cause(&mut world);
        world.run(0.03);
        assert_eq!(world.coordinator.batches.len(), 2);
    }
}
