//! Command lines, and what goes to an agent's stdin.

use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    agents::{
        Agent, Cli, Conversation, Format, Opening, PromptSource, Session, Stdin, Wiring,
        driver::{Driver, Outputs},
    },
    events::Events,
    process::Stream,
};

const MESSAGES: &str = r#"[{"role":"user","content":"Hello"}]"#;

fn start(driver: Box<dyn Driver>, source: &PromptSource, events: &mut Events) -> Session {
    let mut session = Session::for_agent(driver, None);
    let opening = Opening {
        agent: "agent",
        source,
        messages: MESSAGES,
    };
    session.handle_start(&opening, Instant::now(), events);
    session
}

fn stdin(session: &mut Session) -> Vec<Stdin> {
    std::iter::from_fn(|| session.poll_stdin()).collect()
}

fn write(text: &str) -> Stdin {
    Stdin::Write(text.into())
}

#[test]
fn an_agent_gets_its_task_and_then_the_end_of_its_stdin() {
    let launch =
        || PromptSource::Launch(r#"{"runId":"r","agentToken":"secret","resume":[]}"#.to_owned());
    for (format, source, expected) in [
        (Format::Lines, PromptSource::Prompt("Go".to_owned()), "Go"),
        (Format::AgUi, PromptSource::Prompt("Go".to_owned()), "Go"),
        (Format::Claude, PromptSource::Messages, "Hello"),
        (Format::Codex, launch(), "Hello"),
        (Format::AgUi, launch(), "{\"resume\":[],\"runId\":\"r\"}\n"),
    ] {
        let mut session = start(format.driver().unwrap(), &source, &mut Events::new("id"));
        assert_eq!(stdin(&mut session), [write(expected), Stdin::Close]);
    }
}

#[test]
fn a_driver_can_answer_its_agent_until_the_stop() {
    struct Echo;

    impl Driver for Echo {
        fn handle_start(&mut self, _: &Opening<'_>, _: &mut Events, _: &mut Outputs) {}

        fn handle_line(&mut self, line: &str, _: &mut Events, outputs: &mut Outputs) -> Option<()> {
            outputs.write_stdin(line.to_owned());
            Some(())
        }
    }

    let events = &mut Events::new("id");
    let mut session = start(Box::new(Echo), &PromptSource::Messages, events);
    session.handle_output(Stream::Stdout, b"{}\n", Instant::now(), events);
    assert_eq!(stdin(&mut session), [write("{}")]);
    session.handle_stop(events);
    assert_eq!(stdin(&mut session), [Stdin::Close]);
}

#[test]
fn the_users_arguments_come_before_the_conversation_whose_id_is_never_an_option() {
    let wiring = Wiring::example();
    for (cli, end) in [
        (Cli::Claude, "--mine --resume c1"),
        (Cli::Codex, "--mine resume c1 -"),
        (Cli::Opencode, "--mine --session c1"),
    ] {
        let args = vec!["--mine".into()];
        let agent = Agent::Known { cli, args };
        let resume = |id: &str| agent.prepare(&wiring, Some(Conversation::new(id.to_owned())));
        let (line, _) = resume("c1").unwrap();
        assert!(
            line.args
                .join(" ".as_ref())
                .to_string_lossy()
                .ends_with(end)
        );
        assert!(format!("{line:?}").contains(&wiring.relay_url));
        assert!(resume("--yolo").is_err());
    }
}

#[test]
fn opencode_keeps_the_users_own_settings() {
    let wiring = Wiring {
        inherited: |_| Some(r#"{"model":"m","mcp":{"mine":{}}}"#.to_owned()),
        ..Wiring::example()
    };
    let agent = Agent::Known {
        cli: Cli::Opencode,
        args: vec!["--mine".into()],
    };
    let (line, _) = agent.prepare(&wiring, None).unwrap();
    let mut config: Value = line.variables[0].1.parse().unwrap();
    assert!(
        config["mcp"]
            .as_object_mut()
            .unwrap()
            .remove("runwarden")
            .is_some()
    );
    assert_eq!(config, json!({"model": "m", "mcp": {"mine": {}}}));
}
