//! What all two-way drivers share.

use serde_json::{Value, json};

use super::{
    stand_in::{StandIn, receipts, warnings},
    toy::Toy,
};
use crate::{
    agents::{Agent, Answer, Cli, Format, Permissions, PromptChange, PromptId},
    process::Stream,
};

const GO: &str = r#"[{"role":"user","content":"Go"}]"#;
const STEERED: Toy = Toy {
    steers: true,
    holds: false,
};

fn reports(agent: &mut StandIn, report: &str) -> Vec<Value> {
    agent.prints([json!({"report": report})])
}

/// What it has been told, as "verb text".
fn told(agent: &mut StandIn) -> Vec<String> {
    let words = |line: &Value| {
        let words = [&line["do"], &line["text"]].into_iter();
        Vec::from_iter(words.filter_map(Value::as_str)).join(" ")
    };
    agent.stdin().iter().map(words).collect()
}

/// An agent that has consumed its prompt.
fn working(toy: Toy, permissions: Permissions) -> StandIn {
    let mut agent = toy.started(permissions, GO);
    reports(&mut agent, "ready");
    let id = agent.stdin().remove(0)["id"].take();
    agent.prints([json!({"report": "consumed", "id": id})]);
    agent
}

fn asked(agent: &mut StandIn) -> PromptId {
    reports(agent, "permission");
    match &agent.prompts()[..] {
        [PromptChange::Ask(id, _)] => id.clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_receipt_comes_with_consumption_and_only_once() {
    let mut agent = working(STEERED, Permissions::Deny);
    assert!(agent.sends("m", "More", false).is_empty());
    let consumed = json!({"report": "consumed", "id": agent.stdin()[0]["id"]});
    assert_eq!(receipts(&agent.prints([consumed.clone(), consumed])), ["m"]);
}

#[test]
fn an_agent_that_cannot_be_steered_hears_all_that_waits_in_its_next_turn() {
    let mut agent = working(Toy::default(), Permissions::Deny);
    agent.sends("a", "One", false);
    agent.sends("b", "Two", false);
    assert!(told(&mut agent).is_empty());
    reports(&mut agent, "success");
    agent.finish();
    assert_eq!(told(&mut agent), ["turn One\n\nTwo"]);
    assert!(!agent.is_done() && !agent.is_stdin_closed());
    assert_eq!(receipts(&reports(&mut agent, "success")), ["a", "b"]);
}

#[test]
fn what_an_interrupt_drops_is_written_again_and_its_turn_is_no_failure() {
    let mut agent = STEERED.started(Permissions::Deny, GO);
    reports(&mut agent, "ready");
    agent.sends("a", "One", false);
    agent.sends("b", "Stop", true);
    agent.sends("c", "Now", true);
    assert_eq!(told(&mut agent), ["turn Go", "steer One", "interrupt"]);
    reports(&mut agent, "failure");
    assert_eq!(told(&mut agent), ["turn Go\n\nOne\n\nStop\n\nNow"]);
    reports(&mut agent, "success");
    assert_eq!(agent.ends()["result"], "Done.");
}

#[test]
fn stdin_stays_open_while_work_goes_on_after_the_last_turn() {
    let mut agent = working(STEERED, Permissions::Deny);
    reports(&mut agent, "busy");
    reports(&mut agent, "success");
    agent.finish();
    agent.sends("a", "Stop", true);
    assert_eq!(told(&mut agent), ["stop", "turn Stop"]);
    reports(&mut agent, "free");
    reports(&mut agent, "success");
    assert!(!agent.is_stdin_closed());
    agent.finish();
    assert!(agent.is_stdin_closed());
    agent.sends("late", "Wait", false);
    assert_eq!(agent.session.take_undelivered()[0].id, "late");
}

#[test]
fn a_turn_that_fails_before_it_reads_its_input_is_the_last() {
    let mut agent = Toy::default().started(Permissions::Deny, GO);
    agent.sends("a", "One", false);
    reports(&mut agent, "ready");
    agent.sends("b", "Two", false);
    reports(&mut agent, "failure");
    assert_eq!(told(&mut agent), ["turn Go\n\nOne"]);
    assert!(agent.is_stdin_closed() && agent.is_done());
    let undelivered = agent.session.take_undelivered();
    assert_eq!(
        Vec::from_iter(undelivered.iter().map(|one| &one.id)),
        ["a", "b"]
    );
}

#[test]
fn a_run_with_nothing_to_say_fails() {
    let mut agent = STEERED.started(Permissions::Deny, "[]");
    reports(&mut agent, "ready");
    agent.finish();
    assert!(agent.is_stdin_closed());
    assert_eq!(
        agent.ends()["message"],
        "the run has no prompt or message for the agent"
    );
}

#[test]
fn each_policy_answers_a_permission_and_a_question() {
    for (permissions, report, answer) in [
        (Permissions::Deny, "permission", "answer Deny"),
        (Permissions::Deny, "question", "answer Deny"),
        (Permissions::Allow, "permission", "answer Allow"),
        (Permissions::Allow, "question", "answer Deny"),
    ] {
        let mut agent = working(STEERED, permissions);
        let events = reports(&mut agent, report);
        assert!(told(&mut agent)[0].starts_with(answer) && agent.prompts().is_empty());
        let is_warned = warnings(&events) == ["permission.denied"];
        assert_eq!(is_warned, answer.ends_with("Deny"));
    }
}

#[test]
fn refusals_that_end_turns_get_three_more_turns_and_then_fail_the_run() {
    let mut agent = working(STEERED, Permissions::Deny);
    for turns in [1, 1, 1, 0] {
        reports(&mut agent, "permission");
        reports(&mut agent, "refused");
        let lines = told(&mut agent);
        let is_explained =
            |line: &&String| line.starts_with("turn You were not allowed to use shell");
        assert_eq!(lines.iter().filter(is_explained).count(), turns);
    }
    assert_eq!(agent.ends()["code"], "permission_denied");
}

#[test]
fn prompts_that_reach_nobody_count_against_the_three_turns() {
    let mut agent = working(STEERED, Permissions::Ask);
    for _ in 0..4 {
        assert!(!agent.is_done());
        let id = asked(&mut agent);
        agent.cannot_ask(&id);
        reports(&mut agent, "refused");
    }
    assert_eq!(agent.ends()["code"], "permission_denied");
}

#[test]
fn only_the_opening_can_be_a_slash_command() {
    let mut agent = STEERED.started(Permissions::Deny, r#"[{"content":"/review"}]"#);
    reports(&mut agent, "ready");
    agent.sends("m", "/clear", false);
    assert_eq!(told(&mut agent), ["turn /review", "steer user: /clear"]);
}

#[test]
fn a_person_may_refuse_any_number_of_times_and_the_agent_hears_why() {
    let mut agent = working(STEERED, Permissions::Ask);
    for _ in 0..5 {
        let id = asked(&mut agent);
        assert!(
            agent
                .answers(&id, Answer::Deny("Too risky.".to_owned()))
                .is_empty()
        );
        agent.answers(&id, Answer::Allow);
        reports(&mut agent, "refused");
        let lines = told(&mut agent);
        assert!(lines.len() == 2 && lines[1].ends_with("The reason: Too risky."));
    }
}

#[test]
fn an_interrupt_withdraws_the_prompts_that_wait() {
    let mut agent = working(STEERED, Permissions::Ask);
    let id = asked(&mut agent);
    agent.sends("a", "Stop", true);
    agent.answers(&id, Answer::Allow);
    reports(&mut agent, "permission");
    assert_eq!(
        told(&mut agent),
        ["interrupt", "answer Cancel", "answer Cancel"]
    );
    assert_eq!(agent.prompts(), [PromptChange::Withdraw(id)]);
}

#[test]
fn a_handshake_without_an_answer_fails_and_a_slow_one_warns() {
    let mut mute = STEERED.started(Permissions::Deny, GO);
    mute.writes(Stream::Stdout, "garbage\n{}\n");
    mute.waits(59_999);
    assert!(!mute.is_done());
    mute.waits(1);
    assert!(mute.is_done() && mute.is_stdin_closed());
    reports(&mut mute, "success");
    assert_eq!(
        mute.ends()["message"],
        "the agent did not answer its handshake within 60s"
    );

    let mut slow = STEERED.started(Permissions::Deny, GO);
    reports(&mut slow, "chatter");
    assert_eq!(warnings(&slow.waits(60_000)), ["agent.protocol"]);
    reports(&mut slow, "ready");
    assert_eq!(told(&mut slow), ["turn Go"]);
}

#[test]
fn an_interrupt_that_is_ignored_warns_and_its_message_still_goes() {
    let mut agent = working(STEERED, Permissions::Deny);
    agent.sends("a", "Stop", true);
    assert_eq!(warnings(&agent.waits(30_000)), ["agent.protocol"]);
    assert_eq!(told(&mut agent), ["interrupt", "steer Stop"]);
}

#[test]
fn an_agent_that_closes_its_stdin_fails_unless_it_finishes() {
    for finishes in [false, true] {
        let mut agent = working(STEERED, Permissions::Deny);
        reports(&mut agent, if finishes { "chatter" } else { "busy" });
        agent.closes_stdin();
        reports(&mut agent, if finishes { "success" } else { "chatter" });
        agent.waits(5000);
        assert!(agent.is_done());
        assert_eq!(agent.ends()["type"] == "RUN_FINISHED", finishes);
    }
}

#[test]
fn images_are_read_in_every_spelling_and_what_is_left_out_is_reported() {
    let image = |kind, value| json!({"type": "image", "source": {"type": kind, "value": value, "mimeType": "image/PNG"}});
    for (part, is_kept) in [
        (image("data", "QU\nJD"), true),
        (image("data", "data:image/png;base64,QUJD"), true),
        (image("url", "data:image/png;charset=x;base64,QUJD"), true),
        (
            json!({"type": "binary", "mimeType": "image/png", "data": "QUJD"}),
            true,
        ),
        (
            json!({"type": "binary", "mimeType": "application/pdf", "data": "QUJD"}),
            false,
        ),
        (image("url", "https://example.com/a.png"), false),
        (image("url", "file:///a.png"), false),
        (image("data", ""), false),
        (json!({"type": "audio"}), false),
        (json!(7), false),
    ] {
        let content = json!([{"type": "text", "text": "See"}, part]);
        let opening = json!([{"role": "user", "content": content}]).to_string();
        let mut agent = STEERED.started(Permissions::Deny, &opening);
        let mut events = reports(&mut agent, "ready");
        events.extend(agent.sends("m", content, false));
        let seen = if is_kept {
            "See<image/png QUJD>"
        } else {
            "See"
        };
        assert_eq!(
            told(&mut agent),
            [format!("turn {seen}"), format!("steer {seen}")]
        );
        assert_eq!(
            warnings(&events).len(),
            if is_kept { 0 } else { 2 },
            "{part}"
        );
    }
}

#[test]
fn an_unknown_argument_gives_the_one_way_command_line_and_a_warning() {
    let claude = |args: &[&str]| Agent::Known {
        cli: Cli::Claude,
        args: args.iter().map(Into::into).collect(),
    };
    let known = claude(&["--allowedTools", "Bash", "Edit", "--model=opus"]);
    assert!(known.is_two_way() && known.check(Permissions::Ask).is_ok());

    let unknown = claude(&["--permission-prompt-tool=secret"]);
    let plain = Agent::Shell {
        line: "true".to_owned(),
        format: Format::Claude,
    };
    for agent in [&unknown, &plain] {
        assert!(!agent.is_two_way() && agent.check(Permissions::Deny).is_ok());
        assert!(agent.check(Permissions::Ask).is_err() && agent.check(Permissions::Allow).is_err());
    }
    let log = StandIn::two_way(&unknown, Permissions::Deny, None).exits();
    assert_eq!(warnings(&log), ["agent.one_way"]);
    let warning = log[0].to_string();
    assert!(warning.contains("--permission-prompt-tool") && !warning.contains("secret"));
}
