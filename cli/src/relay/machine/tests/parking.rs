//! Calls that wait for a person without holding a request open.

use runwarden::protocol::WAIT_HEADER;

use super::*;

impl World {
    fn hear(&mut self, wakeups: Option<u32>) {
        self.machine.handle_wakeups(wakeups, self.now);
        self.settle();
    }

    fn offers_to_park(&self, ticket: Ticket) -> bool {
        self.posts[&ticket].0.contains_key(WAIT_HEADER)
    }

    fn is_at_rest(&self) -> bool {
        self.posts.is_empty() && self.machine.poll_timeout().is_none()
    }
}

/// One call, parked when the count of wake-ups was 3.
fn parked(caller: Caller) -> (World, Ticket) {
    let mut world = World::new();
    world.hear(Some(3));
    let ticket = world.call(caller, 1);
    assert!(world.offers_to_park(ticket));
    world.finish(ticket, Attempt::Parked { wakeups: 3 });
    assert!(world.is_at_rest());
    (world, ticket)
}

fn down() -> Attempt {
    Attempt::Failed(ApiError::Unreachable("refused".to_owned()))
}

#[test]
fn only_a_tool_call_offers_to_park_and_only_with_a_link_that_can_wake_it() {
    let mut world = World::new();
    let early = world.call(Caller::default(), 1);
    world.hear(Some(0));
    let list = world.send(Caller::default(), json!({"id": 2, "method": "tools/list"}));
    assert!(!world.offers_to_park(early) && !world.offers_to_park(list));
}

#[test]
fn a_parked_call_is_repeated_with_its_key_each_time_the_count_rises() {
    let (mut world, ticket) = parked(Caller::default());
    world.hear(Some(3));
    assert!(world.is_at_rest());
    assert_eq!(world.machine.load().open, 1);

    world.hear(Some(4));
    world.finish(ticket, Attempt::Parked { wakeups: 4 });
    assert!(world.is_at_rest());

    world.hear(Some(5));
    assert_eq!(world.posts[&ticket].0[KEY_HEADER], "key-1");
    world.finish(ticket, Attempt::Answered(result()));
    assert_eq!(world.answers[&ticket], result());
}

#[test]
fn a_wakeup_that_overtakes_the_reply_is_not_missed() {
    let mut world = World::new();
    world.hear(Some(0));
    let ticket = world.call(Caller::default(), 1);
    world.hear(Some(1));
    world.finish(ticket, Attempt::Parked { wakeups: 0 });
    assert!(world.wait() <= Duration::from_millis(100));
    assert!(world.offers_to_park(ticket));
}

#[test]
fn a_link_that_lags_behind_the_reply_wakes_nothing() {
    let (mut world, ticket) = parked(Caller::default());
    world.hear(Some(4));
    world.finish(ticket, Attempt::Parked { wakeups: 6 });
    world.hear(Some(6));
    assert!(world.is_at_rest());
}

#[test]
fn without_the_link_a_call_holds_a_request_open() {
    let (mut world, ticket) = parked(Caller::default());
    let on_its_way = world.call(Caller::default(), 2);
    world.hear(None);
    assert!(!world.offers_to_park(ticket));
    world.finish(on_its_way, Attempt::Parked { wakeups: 3 });
    world.wait();
    assert!(!world.offers_to_park(on_its_way));
}

#[test]
fn days_of_waiting_for_a_person_are_no_outage() {
    let (mut world, ticket) = parked(Caller::default());
    world.now += Duration::from_secs(3 * 24 * 3600);
    world.hear(Some(4));
    world.fail_for(60, ticket, down);
    assert!(world.answers.is_empty());
}

#[test]
fn a_hang_up_unparks_the_call_even_through_an_outage() {
    let (mut world, ticket) = parked(Caller::default());
    world.hang_up(ticket);
    assert!(!world.offers_to_park(ticket));
    world.fail_for(60, ticket, down);
    assert_eq!(world.wait(), PARTING);
    assert!(world.is_at_rest());
    assert_eq!(world.machine.load().open, 0);
}

#[test]
fn a_call_that_is_parked_just_after_a_hang_up_is_unparked() {
    let mut world = World::new();
    world.hear(Some(0));
    let ticket = world.call(Caller::default(), 1);
    world.hang_up(ticket);
    world.finish(ticket, Attempt::Parked { wakeups: 0 });
    world.wait();
    assert!(!world.offers_to_park(ticket));
}

#[test]
fn a_parked_call_can_be_cancelled_in_every_way() {
    let ways: [fn(&mut World, Ticket); 3] = [
        |world, _| world.cancel(Caller::default(), 1),
        |world, ticket| world.hang_up(ticket),
        |world, _| world.machine.handle_interrupt(world.now),
    ];
    for cancel in ways {
        let (mut world, ticket) = parked(with_header("mcp-method", "tools/call"));
        cancel(&mut world, ticket);
        world.hear(Some(4));
        assert!(!world.posts.contains_key(&ticket));
        assert_eq!(world.cancelled_keys(), ["key-1"]);
    }
}
