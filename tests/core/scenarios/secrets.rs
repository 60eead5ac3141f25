//! Who can read a run's secrets, and for how long.

use serde_json::json;

use crate::{engine::message::Abilities, protocol::ErrorCode, tests::world::*};

const VALUE: &str = "ghp_0123456789abcdef";

fn is_stored(world: &World) -> bool {
    let data = world.store.0.data.borrow();
    data.runs
        .values()
        .flat_map(|run| run.documents.values())
        .any(|text| text.contains(VALUE))
}

#[test]
fn only_the_claimant_reads_them_until_the_bridge_closes() {
    let mut world = World::new(&[WEBHOOKS, RUNNER].concat());
    world.abilities = Abilities::read("secrets");
    let id = world.create(json!({"secrets": {"TOKEN": VALUE}}));
    let read = |world: &World, instance| {
        world
            .thread
            .secrets(&id, instance)
            .map(|secrets| json!(secrets))
            .map_err(|fault| fault.code)
    };
    assert_eq!(read(&world, Some("own")), Err(ErrorCode::NotSupported));
    world.heartbeat(&id);
    assert_eq!(read(&world, Some("rival")), Err(ErrorCode::Claimed));
    assert_eq!(read(&world, None), Err(ErrorCode::Claimed));
    assert_eq!(
        read(&world, Some("own")),
        Ok(json!({"secrets": {"TOKEN": VALUE}}))
    );
    let assignment = world.thread.assignment(&id, world.now).unwrap();
    assert_eq!(assignment.secrets, ["TOKEN"]);
    assert!(!json!(assignment).to_string().contains(VALUE) && is_stored(&world));
    world.exit(&id, json!({"code": 0})).unwrap();
    assert_eq!(read(&world, Some("own")), Err(ErrorCode::Closed));
    assert!(!is_stored(&world));
    assert!(
        world
            .delivered
            .iter()
            .all(|mail| !mail.body.contains(VALUE))
    );
}

#[test]
fn an_agent_that_cannot_take_them_fails_the_run_unless_it_has_its_own_error() {
    let mut world = World::new(&[]);
    let body = json!({"secrets": {"TOKEN": VALUE}, "ifBusy": "parallel"});
    let id = world.create(body.clone());
    assert_eq!(
        world.send(&id, finished()).stop.unwrap().reason,
        "secrets_unsupported"
    );
    let id = world.create(body);
    world
        .exit(
            &id,
            json!({"error": {"code": "spawn_failed", "message": "no"}}),
        )
        .unwrap();
    assert_eq!(world.code(&id).unwrap(), "spawn_failed");
}

#[test]
fn a_repeated_request_must_have_the_same_names_but_not_the_same_values() {
    let mut world = World::new(&[]);
    let mut create = |secrets| world.try_create(json!({"secrets": secrets}), Some("key"));
    assert_eq!(
        create(json!({"A": "one"})),
        Ok(create(json!({"A": "two"})).unwrap())
    );
    assert_eq!(
        create(json!({"B": "one"})).unwrap_err().code,
        ErrorCode::IdempotencyConflict
    );
}

#[test]
fn bad_ones_are_refused_without_showing_a_value() {
    let mut world = World::new(&[]);
    for (secrets, code) in [
        (json!({"RUNWARDEN_URL": VALUE}), ErrorCode::InvalidRequest),
        (json!({"MY-TOKEN": VALUE}), ErrorCode::InvalidRequest),
        (json!({"1A": VALUE}), ErrorCode::InvalidRequest),
        (json!({"": VALUE}), ErrorCode::InvalidRequest),
        (
            json!({"A": format!("{VALUE}\0")}),
            ErrorCode::InvalidRequest,
        ),
        (json!({"A": VALUE.repeat(4000)}), ErrorCode::TooLarge),
    ] {
        let fault = world
            .try_create(json!({"secrets": secrets}), None)
            .unwrap_err();
        assert_eq!(fault.code, code);
        assert!(!fault.message.contains(VALUE));
    }
}
