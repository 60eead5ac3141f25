//! What the link does when the coordinator, or a gateway in front of it, says no.

use super::{
    connected,
    world::{Refuser, World},
};
use crate::{client::ApiError, link::wire::Request};

fn always(error: ApiError) -> Option<Refuser> {
    Some(Box::new(move |_| Some(error.clone())))
}

/// Refuses the batches that match.
fn batches(matches: fn(&str) -> bool, error: ApiError) -> Option<Refuser> {
    Some(Box::new(move |request| match request {
        Request::Append { events, .. } if matches(str::from_utf8(events).unwrap()) => {
            Some(error.clone())
        }
        _ => None,
    }))
}

fn refused_for(seconds: f64, error: ApiError) -> World {
    let mut world = connected(true);
    world.network.gateway = always(error);
    world.cut();
    world.write_many(3, 2000);
    world.run(seconds);
    world.network.gateway = None;
    world
}

fn assert_only_the_second_is_replaced(mut world: World) {
    world.seal();
    world.run(120.0);
    assert_eq!(world.end(), Some(&Ok(())));
    let stored = &mut world.coordinator.events;
    assert!(stored.remove(1).contains("event.refused"));
    world.backlog.events.remove(1);
    assert!(*stored == world.backlog.events);
}

#[test]
fn a_gateways_refusal_is_an_outage_however_long_it_lasts() {
    let pages = [200, 302, 400, 401, 403, 404, 410, 413];
    let pages = pages.map(|status| ApiError::answered(status, "<h1>down</h1>"));
    // The last three are the coordinator's, but not on these routes.
    let coded = [
        (404, "no_route"),
        (403, "unauthorized"),
        (403, "forbidden_origin"),
        (405, "method_not_allowed"),
        (409, "busy"),
    ];
    let coded = coded.map(|(status, code)| ApiError::coded(status, code));
    for error in pages.into_iter().chain(coded) {
        refused_for(3600.0, error).assert_delivers_all();
    }
}

#[test]
fn a_refusal_that_a_gateway_can_imitate_is_believed_after_fifteen_seconds() {
    for (status, code) in [
        (401, "unauthorized"),
        (404, "not_found"),
        (400, "invalid_request"),
    ] {
        refused_for(14.9, ApiError::coded(status, code)).assert_delivers_all();
        let world = refused_for(20.0, ApiError::coded(status, code));
        assert_eq!(world.end(), Some(&Err(format!("no ({status} {code})"))));
    }
}

#[test]
fn short_refusals_do_not_add_up() {
    let mut world = connected(false);
    for _ in 0..10 {
        world.network.gateway = always(ApiError::coded(401, "unauthorized"));
        world.write("e");
        world.run(10.0);
        world.network.gateway = None;
        world.run(5.0);
    }
    world.assert_delivers_all();
}

#[test]
fn a_claim_by_another_supervisor_is_final_at_once() {
    assert!(
        refused_for(1.0, ApiError::coded(409, "claimed"))
            .end()
            .unwrap()
            .is_err()
    );
}

#[test]
fn a_refusal_on_the_websocket_is_believed_at_once() {
    let mut world = connected(true);
    world.coordinator.refuser = always(ApiError::coded(404, "not_found"));
    world.write("e");
    world.run(0.1);
    assert!(world.end().unwrap().is_err());
}

#[test]
fn an_invalid_event_is_found_and_replaced_and_the_rest_go_on() {
    for is_socket in [true, false] {
        let mut world = connected(is_socket);
        let error = ApiError::coded(400, "invalid_event");
        world.coordinator.refuser = batches(|events| events.contains("poison"), error);
        ["a", "poison", "b", "c"]
            .into_iter()
            .for_each(|event| world.write(event));
        assert_only_the_second_is_replaced(world);
    }
}

#[test]
fn a_gateways_limit_on_bodies_costs_only_an_event_that_can_never_pass() {
    let limited = || {
        let mut world = connected(false);
        let error = ApiError::answered(413, "<h1>Too large</h1>");
        world.network.gateway = batches(|events| events.len() > 50_000, error);
        world
    };
    let mut world = limited();
    world.write_many(2000, 1000);
    world.assert_delivers_all();

    let mut world = limited();
    [10, 60_000, 10]
        .into_iter()
        .for_each(|bytes| world.write_many(1, bytes));
    world.run(14.0);
    assert_eq!(world.coordinator.events.len(), 1);
    assert_only_the_second_is_replaced(world);
}

#[test]
fn a_log_that_is_full_takes_no_more_events_but_still_gets_the_exit() {
    for is_socket in [true, false] {
        let mut world = connected(is_socket);
        world.coordinator.refuser = batches(|_| true, ApiError::coded(413, "log_limit"));
        world.write("e");
        world.seal();
        world.run(5.0);
        assert_eq!(world.end(), Some(&Ok(())));
        assert_eq!(world.machine.standing().closed.as_deref(), Some("no"));
        assert_eq!(world.coordinator.exit.unwrap().offset, None);
    }
}

#[test]
fn a_coordinator_that_has_lost_acknowledged_events_ends_the_link() {
    let mut world = connected(true);
    world.write("a");
    world.run(1.0);
    world.coordinator.events.clear();
    world.write("b");
    world.run(1.0);
    assert_eq!(world.end(), Some(&Err("event 0 was released".to_owned())));
}
