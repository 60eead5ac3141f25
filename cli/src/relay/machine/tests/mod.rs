mod parking;

use serde_json::{Value, json};

use super::*;
use crate::client::{ApiError, Backoff};

/// The machine on a virtual clock, with what it has asked for so far.
struct World {
    machine: Machine,
    now: Instant,
    /// The attempts that are under way.
    posts: BTreeMap<Ticket, (HeaderMap, Bytes)>,
    answers: BTreeMap<Ticket, Reply>,
}

impl World {
    fn new() -> Self {
        // The pauses between attempts have jitter.
        fastrand::seed(1);
        let now = Instant::now();
        Self {
            machine: Machine::new("key".to_owned(), now),
            now,
            posts: BTreeMap::new(),
            answers: BTreeMap::new(),
        }
    }

    fn settle(&mut self) {
        self.machine.handle_tick(self.now);
        while let Some(output) = self.machine.poll_output() {
            match output {
                Output::Post {
                    ticket,
                    headers,
                    message,
                } => assert!(self.posts.insert(ticket, (headers, message)).is_none()),
                Output::Abort(ticket) => drop(self.posts.remove(&ticket)),
                Output::Answer(ticket, reply) => {
                    assert!(self.answers.insert(ticket, reply).is_none())
                }
            }
        }
    }

    fn send(&mut self, caller: Caller, message: impl ToString) -> Ticket {
        let ticket = self
            .machine
            .handle_message(caller, message.to_string(), self.now);
        self.settle();
        ticket
    }

    fn call(&mut self, caller: Caller, id: u64) -> Ticket {
        self.send(
            caller,
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call"}),
        )
    }

    fn cancel(&mut self, caller: Caller, id: u64) {
        let ticket = self.send(
            caller,
            json!({"method": CANCEL_METHOD, "params": {"requestId": id}}),
        );
        assert_eq!(self.answers[&ticket], Reply::accepted());
    }

    fn hang_up(&mut self, ticket: Ticket) {
        self.machine.handle_hang_up(ticket, self.now);
        self.settle();
    }

    fn finish(&mut self, ticket: Ticket, attempt: Attempt) {
        self.posts.remove(&ticket).expect("an attempt is under way");
        self.machine.handle_attempt(ticket, attempt, self.now);
        self.settle();
    }

    /// Moves the clock to the machine's next deadline, and says how far that was.
    fn wait(&mut self) -> Duration {
        let pause = self.machine.poll_timeout().unwrap() - self.now;
        self.now += pause;
        self.settle();
        pause
    }

    /// Ends every attempt like this until the agent is answered or `seconds` have passed, and says
    /// how many did.
    fn fail_for(&mut self, seconds: u64, ticket: Ticket, attempt: impl Fn() -> Attempt) -> u64 {
        let start = self.now;
        let request = self.posts[&ticket].clone();
        while (self.now - start).as_secs() < seconds {
            self.finish(ticket, attempt());
            if self.answers.contains_key(&ticket) {
                break;
            }
            assert!(self.wait() <= Duration::from_secs(4));
            assert!(
                self.posts[&ticket] == request,
                "a repeat has the same key and body"
            );
        }
        (self.now - start).as_secs()
    }

    fn error(&self, ticket: Ticket) -> (u16, Value) {
        let reply = &self.answers[&ticket];
        let body: Value = serde_json::from_str(&reply.body).unwrap();
        (reply.status.as_u16(), body["error"]["code"].clone())
    }

    /// The keys of the cancellations that are on their way.
    fn cancelled_keys(&self) -> Vec<HeaderValue> {
        let posts = self.posts.values();
        posts
            .filter(|(_, message)| String::from_utf8_lossy(message).contains(CANCEL_METHOD))
            .map(|(headers, _)| headers[KEY_HEADER].clone())
            .collect()
    }
}

fn result() -> Reply {
    Reply::empty_result(Node::parse("1").unwrap())
}

fn with_header(name: &'static str, value: &'static str) -> Caller {
    let mut caller = Caller::default();
    caller.headers.insert(name, HeaderValue::from_static(value));
    caller
}

fn in_session(name: &'static str) -> Caller {
    Caller {
        session: Some(HeaderValue::from_static(name)),
        ..Caller::default()
    }
}

#[test]
fn each_call_has_a_key_of_its_own_unless_the_agent_gave_one() {
    let mut world = World::new();
    world.call(Caller::default(), 1);
    world.call(Caller::default(), 1);
    world.call(with_header("idempotency-key", "mine"), 1);
    let keys: Vec<_> = world
        .posts
        .values()
        .map(|post| &post.0[KEY_HEADER])
        .collect();
    assert_eq!(keys, ["key-1", "key-2", "mine"]);
}

#[test]
fn a_call_is_repeated_through_any_gateways_refusal() {
    let pages = [200, 302, 400, 401, 403, 404, 502];
    let mut errors = pages
        .map(|status| ApiError::answered(status, "<h1>down</h1>"))
        .to_vec();
    errors.push(ApiError::coded(404, "no_route"));
    errors.push(ApiError::coded(503, "unavailable"));
    errors.push(ApiError::Unreachable("refused".to_owned()));
    let mut world = World::new();
    let ticket = world.call(Caller::default(), 1);
    for error in errors {
        world.fail_for(600, ticket, || Attempt::Failed(error.clone()));
    }
    world.fail_for(600, ticket, || Attempt::Accepted);
    assert_eq!(world.machine.load().open, 1);
    world.finish(ticket, Attempt::Answered(result()));
    assert_eq!(world.answers[&ticket], result());
    let idle = Load {
        open: 0,
        since: world.now,
    };
    assert_eq!(world.machine.load(), idle);
}

#[test]
fn a_refusal_that_a_gateway_can_imitate_fails_the_call_after_fifteen_seconds() {
    for error in [
        ApiError::coded(401, "unauthorized"),
        ApiError::coded(404, "not_found"),
        ApiError::coded(403, "forbidden_origin"),
        ApiError::coded(413, "too_large"),
        ApiError::answered(413, "<h1>Too large</h1>"),
    ] {
        let mut world = World::new();
        let ticket = world.call(Caller::default(), 1);
        let seconds = world.fail_for(60, ticket, || Attempt::Failed(error.clone()));
        assert!((15..20).contains(&seconds), "{error} after {seconds} s");
        assert_eq!(world.error(ticket), (502, json!(-32603)));
        assert!(world.answers[&ticket].body.contains(&error.to_string()));
    }
}

#[test]
fn a_message_that_really_is_too_large_fails_at_once() {
    let mut world = World::new();
    let message = json!({"id": 1, "method": "tools/call", "params": "x".repeat(5 << 20)});
    let ticket = world.send(Caller::default(), message);
    world.finish(ticket, Attempt::Failed(ApiError::coded(413, "too_large")));
    assert_eq!(world.error(ticket), (502, json!(-32603)));
}

#[test]
fn only_24_hours_without_reaching_the_bridge_fail_a_call() {
    let down = || Attempt::Failed(ApiError::Unreachable("refused".to_owned()));
    let mut world = World::new();
    let ticket = world.call(Caller::default(), 1);
    world.fail_for(23 * 3600, ticket, down);
    world.finish(ticket, Attempt::StreamCut);
    let last_reached = world.now;
    assert!(world.wait() <= Duration::from_millis(100));
    world.fail_for(48 * 3600, ticket, down);
    let day = Duration::from_secs(24 * 3600);
    assert!((day..=day + Backoff::LONGEST).contains(&(world.now - last_reached)));
    assert!(world.answers[&ticket].body.contains("24 hours"));
}

#[test]
fn a_cancellation_touches_only_its_own_sessions_call() {
    let mut world = World::new();
    let ticket = world.call(in_session("a"), 7);
    world.cancel(in_session("b"), 7);
    world.cancel(in_session("a"), 8);
    assert!(world.posts.contains_key(&ticket) && world.cancelled_keys().is_empty());

    world.cancel(in_session("a"), 7);
    assert_eq!(world.error(ticket), (200, json!(-32800)));
    assert_eq!(world.cancelled_keys(), ["key-1"]);
    let (&cancellation, _) = world.posts.first_key_value().unwrap();
    world.finish(cancellation, Attempt::Accepted);
    assert_eq!(world.machine.load().open, 0);
}

#[test]
fn cancelling_an_answered_call_does_nothing() {
    let mut world = World::new();
    let ticket = world.call(Caller::default(), 1);
    world.finish(ticket, Attempt::Answered(result()));
    world.cancel(Caller::default(), 1);
    assert!(world.posts.is_empty());
}

#[test]
fn a_call_goes_on_for_two_seconds_after_a_hang_up_and_can_still_be_cancelled() {
    let mut world = World::new();
    let ticket = world.call(Caller::default(), 1);
    world.hang_up(ticket);
    assert!(world.posts.contains_key(&ticket));
    assert_eq!(world.wait(), Duration::from_secs(2));
    assert!(world.posts.is_empty());
    assert_eq!(world.machine.load().open, 0);
    world.cancel(Caller::default(), 1);
    assert_eq!(world.cancelled_keys(), ["key-1"]);
}

#[test]
fn hanging_up_cancels_a_call_of_the_stateless_revision() {
    let mut world = World::new();
    let ticket = world.call(with_header("mcp-method", "tools/call"), 1);
    world.hang_up(ticket);
    assert!(!world.posts.contains_key(&ticket));
    assert_eq!(world.cancelled_keys(), ["key-1"]);
}

#[test]
fn pings_notifications_and_nested_batches_never_reach_the_bridge() {
    let mut world = World::new();
    let ping = world.send(
        Caller::default(),
        r#"{"id":18446744073709551616,"method":"ping"}"#,
    );
    let pong = r#"{"jsonrpc":"2.0","id":18446744073709551616,"result":{}}"#;
    assert_eq!(world.answers[&ping].body, pong);
    let notice = world.send(
        Caller::default(),
        json!({"method": "notifications/initialized"}),
    );
    assert_eq!(world.answers[&notice], Reply::accepted());
    let nested = world.send(
        Caller::default(),
        json!([{"id": 1, "method": "tools/list"}]),
    );
    assert_eq!(world.error(nested), (400, json!(-32600)));
    assert!(world.posts.is_empty());
}

#[test]
fn the_65th_call_is_refused_with_a_code_that_mcp_still_allows() {
    let mut world = World::new();
    let tickets: Vec<_> = (0..65)
        .map(|id| world.call(Caller::default(), id))
        .collect();
    assert_eq!(world.posts.len(), 64);
    assert_eq!(world.error(tickets[64]), (503, json!(-32603)));
    world.finish(tickets[0], Attempt::Answered(result()));
    let next = world.call(Caller::default(), 65);
    assert!(world.posts.contains_key(&next));
}

#[test]
fn an_interrupt_cancels_the_open_tool_calls_and_nothing_else() {
    let mut world = World::new();
    let calls = [1, 2].map(|id| world.call(Caller::default(), id));
    let list = world.send(Caller::default(), json!({"id": 3, "method": "tools/list"}));
    world.machine.handle_interrupt(world.now);
    let later = world.call(Caller::default(), 4);
    for ticket in calls {
        assert_eq!(world.error(ticket), (200, json!(-32800)));
    }
    assert_eq!(world.cancelled_keys(), ["key-1", "key-2"]);
    assert!(world.posts.contains_key(&list) && world.posts.contains_key(&later));
}
