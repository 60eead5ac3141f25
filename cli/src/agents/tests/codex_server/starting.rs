use serde_json::json;

use super::{accept, codex, in_turn, notice, ready, refuse, turn_completed, turn_started};
use crate::agents::{
    Conversation, Permissions, Wiring, codex::unknown_argument, tests::stand_in::StandIn,
};

fn resuming(args: &[&str]) -> StandIn {
    let mut agent = StandIn::two_way(&codex(args), Permissions::Deny, Some("t"));
    accept(&mut agent, "initialize", json!({}));
    let config = json!({"model": "configured", "approval_policy": "never", "model_provider": null});
    accept(&mut agent, "config/read", json!({"config": config}));
    agent
}

#[test]
fn an_unlisted_argument_is_named_without_its_value() {
    for (line, expected) in [
        ("-c a=1 -cb=2 --config=c=3 -mx -s read-only", None),
        ("--enable a --disable=b --yolo --strict-config", None),
        ("-m x --add-dir secret", Some("--add-dir")),
        ("--profile=secret", Some("--profile")),
        ("-psecret", Some("-p")),
        ("--full-auto", Some("--full-auto")),
        ("--help", Some("--help")),
        ("-s secret", Some("--sandbox")),
        ("-m", Some("--model")),
        ("secret", Some("an argument that is no flag")),
    ] {
        let args: Vec<_> = line.split(' ').map(Into::into).collect();
        assert_eq!(unknown_argument(&args).as_deref(), expected, "{line}");
    }
}

#[test]
fn the_command_line_has_the_users_settings_and_no_secret() {
    let wiring = Wiring {
        relay_token: "secret".to_owned(),
        inherited: |name| (name == "CODEX_API_KEY").then(|| "secret".to_owned()),
        ..Wiring::example()
    };
    let agent = codex(&["-c", "a=1", "--enable", "b"]);
    let (line, session) = agent.prepare(&wiring, None).unwrap();
    let line = line.args.join(" ".as_ref()).into_string().unwrap();
    assert!(line.starts_with("app-server ") && line.contains("--config=a=1 --enable=b"));
    assert!(line.contains("ephemeral") && !line.contains("secret"));

    let mut agent = StandIn::of(session).started("[]");
    accept(&mut agent, "initialize", json!({}));
    let login = accept(&mut agent, "account/login/start", json!({}));
    assert_eq!(login["apiKey"], "secret");
}

#[test]
fn a_thread_is_resumed_with_the_flags_and_then_the_config() {
    let mut agent = resuming(&["-m", "flag", "-s", "read-only"]);
    assert_eq!(
        accept(&mut agent, "thread/resume", json!({"thread": {"id": "t"}})),
        json!({
            "threadId": "t", "excludeTurns": true, "model": "flag", "sandbox": "read-only",
            "approvalPolicy": "never", "approvalsReviewer": "user", "cwd": "/work",
        })
    );
}

#[test]
fn one_way_codex_resumes_in_the_working_folder_unless_the_user_names_another() {
    for (args, resume, is_added) in [
        (&["--color=never"][..], Some("t"), true),
        (&["--color=never"], None, false),
        (&["-C", "other"], Some("t"), false),
        (&["--cd=other"], Some("t"), false),
    ] {
        let resume = resume.map(|id| Conversation::new(id.to_owned()));
        let (line, _) = codex(args).prepare(&Wiring::example(), resume).unwrap();
        let has_folder = line.args.windows(2).any(|pair| pair == ["--cd", "/work"]);
        assert_eq!(has_folder, is_added, "{args:?}");
    }
}

#[test]
fn only_a_missing_thread_is_a_lost_conversation() {
    for (message, is_lost) in [
        ("no rollout found for thread id t", true),
        ("required MCP servers failed to initialize", false),
    ] {
        let mut agent = resuming(&[]);
        refuse(&mut agent, "thread/resume", message);
        assert_eq!(agent.has_lost_conversation(), is_lost);
        assert!(agent.is_done() && agent.is_stdin_closed());
        assert!(agent.ends()["message"].as_str().unwrap().ends_with(message));
    }
}

#[test]
fn a_turn_that_cannot_start_fails_the_run() {
    let mut agent = ready(Permissions::Deny);
    refuse(&mut agent, "turn/start", "too long");
    assert!(agent.is_done() && agent.is_stdin_closed());
    assert_eq!(
        agent.ends()["message"],
        "codex refused to start a turn: too long"
    );
}

#[test]
fn usage_is_this_runs_alone() {
    let total = |tokens: u32| {
        let usage = json!({"total": {"inputTokens": tokens, "cachedInputTokens": tokens / 10}});
        notice("thread/tokenUsage/updated", json!({"tokenUsage": usage}))
    };
    let mut agent = resuming(&[]);
    accept(&mut agent, "thread/resume", json!({"thread": {"id": "t"}}));
    agent.prints([total(200), turn_started("1"), total(300), total(500)]);
    let stored = json!(agent.session.conversation());
    assert_eq!(stored["usage"]["inputTokens"], 500);
    let usage = &agent.ends()["usage"][0];
    assert_eq!(
        [&usage["inputTokens"], &usage["cachedInputTokens"]],
        [300, 30]
    );

    let mut agent = in_turn(Permissions::Deny);
    agent.prints([total(100), turn_completed("completed")]);
    assert_eq!(agent.ends()["usage"][0]["inputTokens"], 100);
}
