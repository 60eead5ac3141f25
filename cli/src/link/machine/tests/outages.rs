//! Links that are slow, cut, silent or down.

use std::time::Duration;

use super::{connected, longest_gap};
use crate::client::ApiError;

#[test]
fn a_slow_link_that_is_cut_every_three_seconds_still_delivers() {
    for is_socket in [true, false] {
        for rate in [100_000, 5000] {
            let mut world = connected(is_socket);
            world.network.rate = Some(rate);
            world.write_many(700, 1000);
            // Four times as long as the link would take without cuts.
            for _ in 0..4 * 700_000 / rate / 3 {
                world.run(3.0);
                world.cut();
            }
            assert_eq!(world.coordinator.events.len(), 700, "{is_socket} {rate}");
            world.assert_delivers_all();
        }
    }
}

#[test]
fn batches_grow_back_to_full_size_once_the_link_is_good() {
    let mut world = connected(true);
    world.write("lost");
    world.run(0.001);
    world.cut();
    world.write_many(8192, 1024);
    world.run(1.0);
    let sizes: Vec<_> = world
        .coordinator
        .batches
        .iter()
        .map(|batch| batch.1)
        .collect();
    assert!(
        sizes[0] <= 1024 && sizes.contains(&(512 * 1024)),
        "{sizes:?}"
    );
    assert_eq!(world.coordinator.events.len(), 8193);
}

#[test]
fn a_cut_with_no_batch_on_its_way_shrinks_nothing() {
    let mut world = connected(true);
    world.cut();
    world.write_many(512, 1024);
    world.run(1.0);
    assert_eq!(world.coordinator.batches[0].1, 512 * 1024);
}

#[test]
fn opening_a_link_says_how_many_events_are_written() {
    let mut world = connected(true);
    world.cut();
    world.write_many(3, 10);
    world.run(1.0);
    assert_eq!(world.coordinator.heartbeats.last().unwrap().1, Some(3));
}

#[test]
fn heartbeats_pass_a_batch_that_is_unanswered_for_one_interval() {
    for is_socket in [true, false] {
        let mut world = connected(is_socket);
        world.network.rate = Some(1000);
        world.coordinator.heartbeats.clear();
        world.write_many(1, 35_000);
        world.run(34.0);
        let heartbeats = world.coordinator.heartbeats.iter();
        let heard: Vec<_> = heartbeats
            .map(|(at, written)| (at.as_secs(), *written))
            .collect();
        assert_eq!(heard, [(11, Some(1)), (21, Some(1)), (31, Some(1))]);
        world.assert_delivers_all();
    }
}

#[test]
fn a_dead_socket_is_passed_by_heartbeats_and_then_dropped_with_a_warning() {
    let mut world = connected(true);
    world.network.swallows = true;
    world.run(10.0);
    world.network.swallows = false;
    world.run(105.0);
    assert!(world.warnings.is_empty());
    let heard = world.coordinator.heartbeats.iter().map(|(at, _)| *at);
    assert!(longest_gap(heard.skip(1)) <= Duration::from_secs(10));
    world.write("e");
    world.run(10.0);
    assert_eq!(world.warnings, ["bridge.sse_inactivity_timeout"]);
    assert_eq!(world.coordinator.events.len(), 1);
}

#[test]
fn a_socket_that_dies_just_before_the_end_is_given_three_seconds() {
    let mut world = connected(true);
    world.network.swallows = true;
    world.write("last");
    world.run(0.1);
    world.network.swallows = false;
    world.assert_delivers_all();
    assert_eq!(world.time.as_secs(), 4);
}

#[test]
fn a_returning_coordinator_is_reached_within_five_seconds() {
    for is_socket in [true, false] {
        for swallows in [true, false] {
            for outage in (1..=55).map(f64::from).chain([600.0]) {
                let mut world = connected(is_socket);
                world.network.is_down = !swallows;
                world.network.swallows = swallows;
                world.cut();
                world.attempts.clear();
                world.write("answer");
                world.run(outage);
                world.network.is_down = false;
                world.network.swallows = false;
                world.run(5.0);
                let case = format!("{is_socket} {swallows} {outage}");
                assert_eq!(world.coordinator.events.len(), 1, "{case}");
                if is_socket {
                    assert!(
                        longest_gap(world.attempts) < Duration::from_secs(5),
                        "{case}"
                    );
                }
            }
        }
    }
}

#[test]
fn http_goes_first_after_three_sockets_that_open_and_carry_nothing() {
    let mut world = connected(true);
    for _ in 0..3 {
        assert!(world.is_on_socket());
        world.cut();
        world.run(1.0);
    }
    assert!(!world.is_on_socket());
    world.run(60.0);
    assert!(world.is_on_socket());
}

#[test]
fn every_event_arrives_once_and_in_order_whatever_the_network_does() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = connected(true);
        for _ in 0..60 {
            match random.u8(..9) {
                0 => world.cut(),
                1 => world.network.is_down = random.bool(),
                2 => world.network.swallows = random.u8(..4) == 0,
                3 => world.network.blocks_sockets = random.bool(),
                4 => world.network.rate = random.bool().then(|| random.u64(10_000..1_000_000)),
                5 => {
                    let status = random.choice([200, 302, 403, 404, 502]).unwrap();
                    let page = move |_: &_| Some(ApiError::answered(status, "<h1>down</h1>"));
                    world.network.gateway = random.bool().then(|| Box::new(page) as _);
                }
                _ => world.write_many(random.usize(..30), random.usize(8..5000)),
            }
            world.run(random.f64().powi(4) * 30.0);
        }
        world.network = Default::default();
        world.assert_delivers_all();
    }
}

#[test]
fn a_side_heartbeat_brings_the_news_that_a_dead_connection_would_hold_up() {
    let mut world = connected(true);
    assert_eq!(world.machine.standing().wakeups(), Some(0));
    let stale = world.coordinator.ack();
    world.coordinator.messages = Some(2);
    world.coordinator.wakeups = Some(1);
    let now = world.now();
    world
        .machine
        .handle_side_answer(&world.coordinator.ack(), now);
    world
        .machine
        .handle_socket_opened(stale, &mut world.backlog, now);
    let standing = world.machine.standing();
    assert_eq!(standing.ack.as_ref().unwrap().messages, Some(2));
    assert_eq!(standing.wakeups(), Some(1));
}
