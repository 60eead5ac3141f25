//! Claude Code's two-way driver.

use fastrand::Rng;
use runwarden::protocol::Json;
use serde_json::{Value, json};

use super::{
    FIXTURES,
    random::{damage, damaged},
    stand_in::{StandIn, receipts, warnings},
};
use crate::{
    agents::{Agent, Answer, Cli, Format, Permissions, PromptChange},
    process::Stream,
};

fn started(permissions: Permissions, conversation: Option<&str>) -> StandIn {
    let agent = Agent::Known {
        cli: Cli::Claude,
        args: Vec::new(),
    };
    StandIn::two_way(&agent, permissions, conversation)
}

fn response(request: &Value) -> Value {
    let response = json!({"subtype": "success", "request_id": request["request_id"]});
    json!({"type": "control_response", "response": response})
}

fn lifecycle(input: &Value, state: &str) -> Value {
    json!({"type": "command_lifecycle", "command_uuid": input["uuid"], "state": state})
}

fn replay(input: &Value) -> Value {
    json!({"type": "user", "uuid": input["uuid"], "isReplay": true})
}

fn init() -> Value {
    json!({"type": "system", "subtype": "init"})
}

fn state(state: &str) -> Value {
    json!({"type": "system", "subtype": "session_state_changed", "state": state})
}

fn result(is_error: bool) -> Value {
    json!({"type": "result", "is_error": is_error, "result": "Done."})
}

fn request(tool: &str, input: Value) -> Value {
    let request =
        json!({"subtype": "can_use_tool", "tool_name": tool, "input": input, "tool_use_id": "t"});
    json!({"type": "control_request", "request_id": "r", "request": request})
}

/// An agent past its handshake, and the prompt that it has been written.
fn prompted(permissions: Permissions) -> (StandIn, Value) {
    let mut agent = started(permissions, None);
    let initialize = agent.stdin().remove(0);
    agent.prints([response(&initialize)]);
    let prompt = agent.stdin().remove(0);
    (agent, prompt)
}

fn working(permissions: Permissions) -> StandIn {
    let (mut agent, prompt) = prompted(permissions);
    agent.prints([
        state("running"),
        lifecycle(&prompt, "started"),
        init(),
        replay(&prompt),
    ]);
    agent
}

fn text(input: &Value) -> &Value {
    &input["message"]["content"][0]["text"]
}

#[test]
fn a_message_that_misses_its_turn_is_not_written_again() {
    let mut agent = working(Permissions::Deny);
    agent.sends("m", "More", false);
    let input = agent.stdin().remove(0);
    let events = agent.prints([result(false), lifecycle(&input, "started"), init()]);
    assert!(receipts(&events).is_empty() && agent.stdin().is_empty() && !agent.is_done());
    assert_eq!(receipts(&agent.prints([replay(&input)])), ["m"]);
}

#[test]
fn a_replay_before_the_hooks_is_no_receipt() {
    for is_interrupted in [false, true] {
        let mut agent = working(Permissions::Deny);
        agent.sends("a", "One", false);
        agent.sends("b", "Two", false);
        let [one, two] = &agent.stdin()[..] else {
            panic!("two lines were expected");
        };
        let started = [one, two].map(|input| lifecycle(input, "started"));
        let events = agent.prints([result(false), replay(one)].into_iter().chain(started));
        assert!(receipts(&events).is_empty());
        if is_interrupted {
            agent.sends("c", "Stop", true);
            let interrupt = agent.stdin().remove(0);
            agent.prints([response(&interrupt), init(), result(true)]);
            assert_eq!(text(&agent.stdin()[0]), "One\n\nTwo\n\nStop");
        } else {
            assert_eq!(receipts(&agent.prints([init(), replay(two)])), ["a", "b"]);
        }
    }
}

#[test]
fn the_next_turn_waits_for_both_the_answer_to_an_interrupt_and_the_result() {
    for answer_is_first in [true, false] {
        let mut agent = working(Permissions::Deny);
        agent.sends("a", "One", false);
        agent.sends("b", "Stop", true);
        let [input, interrupt] = &agent.stdin()[..] else {
            panic!("two lines were expected");
        };
        let mut lines = [response(interrupt), result(true)];
        lines.rotate_left(usize::from(!answer_is_first));
        agent.prints([lifecycle(input, "cancelled"), lines[0].clone()]);
        assert!(agent.stdin().is_empty() && !agent.is_done());
        agent.prints([lines[1].clone()]);
        let again = agent.stdin().remove(0);
        assert_eq!(text(&again), "One\n\nStop");
        assert_ne!(again["uuid"], input["uuid"]);
    }
}

#[test]
fn an_interrupt_before_the_turn_has_begun_needs_no_result() {
    let (mut agent, prompt) = prompted(Permissions::Deny);
    agent.sends("m", "Stop", true);
    let interrupt = agent.stdin().remove(0);
    agent.prints([lifecycle(&prompt, "cancelled"), response(&interrupt)]);
    assert_eq!(text(&agent.stdin()[0]), "Go\n\nStop");
}

#[test]
fn stdin_stays_open_for_the_turn_that_follows_a_task() {
    let task = |subtype| json!({"type": "system", "subtype": subtype, "task_id": "b"});
    let mut agent = working(Permissions::Deny);
    for line in [
        task("task_started"),
        result(false),
        state("idle"),
        task("task_notification"),
        state("running"),
        init(),
        result(false),
        state("idle"),
    ] {
        assert!(!agent.is_stdin_closed(), "{line}");
        agent.prints([line]);
        agent.finish();
    }
    assert!(agent.is_stdin_closed());
}

#[test]
fn a_lost_conversation_keeps_its_reason_and_its_messages() {
    let mut agent = started(Permissions::Deny, Some("old"));
    agent.sends("m", "More", false);
    let mut failure = result(true);
    failure["startup_failure_reason"] = "resume_target_not_found".into();
    agent.prints([failure]);
    assert!(agent.has_lost_conversation() && agent.is_stdin_closed());
    assert_eq!(agent.session.take_undelivered().len(), 1);
    assert_eq!(agent.ends()["code"], "agent_error");
}

#[test]
fn a_refusal_warns_once_and_the_bridge_is_always_allowed() {
    let mut agent = working(Permissions::Deny);
    let mut end = result(false);
    end["permission_denials"] = json!([{"tool_use_id": "t"}]);
    let asked = ["Write", "mcp__runwarden__publish"].map(|tool| request(tool, json!({})));
    let events = agent.prints(asked.into_iter().chain([end]));
    assert_eq!(warnings(&events), ["permission.denied"]);
    let behavior = |line: &Value| line["response"]["response"]["behavior"].clone();
    assert_eq!(
        Vec::from_iter(agent.stdin().iter().map(behavior)),
        ["deny", "allow"]
    );
}

#[test]
fn another_server_cannot_pass_for_the_bridge() {
    for tool in ["mcp__runwarden__x__deploy", "mcp__runwarden___deploy"] {
        let events = working(Permissions::Deny).prints([request(tool, json!({}))]);
        assert_eq!(warnings(&events), ["permission.denied"]);
    }
}

#[test]
fn an_unknown_request_is_refused_and_a_cancelled_one_is_withdrawn() {
    let mut agent = working(Permissions::Ask);
    let unknown =
        json!({"type": "control_request", "request_id": "u", "request": {"subtype": "x"}});
    assert_eq!(warnings(&agent.prints([unknown])), ["agent.protocol"]);
    assert_eq!(agent.stdin()[0]["response"]["subtype"], "error");
    let cancel = json!({"type": "control_cancel_request", "request_id": "r"});
    agent.prints([request("Write", json!({})), cancel]);
    assert!(matches!(
        agent.prompts()[..],
        [PromptChange::Ask(..), PromptChange::Withdraw(_)]
    ));
}

#[test]
fn a_reply_is_shared_out_among_the_questions_and_none_of_it_is_lost() {
    let questions = json!([{"question": "A?", "header": "First"}, {"question": "B?"}]);
    for (reply, answers) in [
        (json!("yes"), json!({"A?": "yes", "B?": "yes"})),
        (json!([1, ["x", "y"]]), json!({"A?": "1", "B?": "x, y"})),
        (json!({"First": "x"}), json!({"A?": "x"})),
        (json!({"answers": {"B?": "y"}}), json!({"B?": "y"})),
        (
            json!({"C?": 1}),
            json!({"A?": r#"{"C?":1}"#, "B?": r#"{"C?":1}"#}),
        ),
    ] {
        let mut agent = working(Permissions::Ask);
        agent.prints([request("AskUserQuestion", json!({"questions": questions}))]);
        let PromptChange::Ask(id, _) = agent.prompts().remove(0) else {
            panic!("nothing was asked");
        };
        agent.answers(&id, Answer::Reply(Json::of(&reply)));
        assert_eq!(
            agent.stdin()[0]["response"]["response"]["updatedInput"],
            json!({"questions": questions, "answers": answers})
        );
    }
}

fn recordings() -> impl Iterator<Item = &'static str> {
    let fixtures = FIXTURES.into_iter();
    fixtures.filter_map(|(format, stdout)| (format == Format::Claude).then_some(stdout))
}

#[test]
fn every_recording_ends_as_it_does_in_the_one_way_format() {
    for stdout in recordings() {
        let mut agent = working(Permissions::Deny);
        agent.writes(Stream::Stdout, stdout);
        let one_way = super::translate(Format::Claude, [stdout.as_bytes()]).pop();
        assert_eq!(Some(agent.ends()), one_way);
    }
}

#[test]
fn damaged_lines_messages_and_replies_make_a_valid_log() {
    let image =
        json!({"type": "image", "source": {"type": "url", "value": "data:image/png;base64,QQ"}});
    let question = request(
        "AskUserQuestion",
        json!({"questions": [{"question": "A?"}]}),
    );
    let recorded: Vec<Value> = recordings()
        .flat_map(str::lines)
        .map(|line| line.parse().unwrap())
        .collect();
    for seed in 0..100 {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        let mut agent = working(Permissions::Ask);
        for round in 0..8 {
            let mut content = json!([{"type": "text", "text": "x"}, image]);
            damage(&mut content, random);
            agent.sends(&round.to_string(), content.clone(), random.bool());
            let mut lines = vec![question.clone(), state("idle"), result(random.bool())];
            for written in agent.stdin() {
                let state = random
                    .choice(["started", "cancelled", "completed"])
                    .unwrap();
                lines.extend([
                    response(&written),
                    lifecycle(&written, state),
                    replay(&written),
                ]);
            }
            lines.extend(
                random
                    .choose_multiple(recorded.iter(), 4)
                    .into_iter()
                    .cloned(),
            );
            random.shuffle(&mut lines);
            agent.writes(Stream::Stdout, damaged(&lines, random));
            for change in agent.prompts() {
                if let PromptChange::Ask(id, _) = change {
                    agent.answers(&id, Answer::Reply(Json::of(&content)));
                }
            }
        }
        let undelivered = agent.session.take_undelivered().len();
        let log = agent.exits();
        let settled = receipts(&log).len() + undelivered;
        let has_rejected = warnings(&log).contains(&&json!("message.rejected"));
        assert!(settled == 8 || (settled < 8 && has_rejected));
    }
}
