use super::rig::{DiesOf, Rig, TEARDOWN, plan};
use crate::{
    agents::Format,
    process::{Status, Stream},
    supervisor::machine::Input,
};

const COMMAND: &str = "[[command]]\nrun = 'make'\n";

fn preparing(config: &str) -> Rig {
    Rig::begun(plan(Format::Lines, config))
}

#[test]
fn nothing_starts_in_the_queue_and_a_halt_there_writes_no_event() {
    let mut rig = Rig::queued(plan(Format::Lines, COMMAND));
    rig.waits(3_600_000);
    rig.give(Input::signal(libc::SIGINT));
    assert!(rig.started.is_empty() && rig.events().is_empty());
    assert_eq!(rig.outcome(), (Some("interrupted"), 130));
}

#[test]
fn the_stages_run_in_order_each_as_a_step() {
    let mut rig = preparing(&format!(
        "start = 'b'\nmcp_packages = ['p']\nsetup = 'a'\n{COMMAND}"
    ));
    for step in ["setup", "mcp_packages", "start", "command 1: make", "agent"] {
        assert_eq!(rig.open_steps(), [step]);
        rig.exits(Status::SUCCESS);
    }
    assert_eq!(rig.terminal_event()["type"], "RUN_FINISHED");
}

#[test]
fn a_stage_is_killed_at_its_limit() {
    for (config, limit, code, setting) in [
        (
            "setup = 'x'",
            300_000,
            "setup_timeout",
            "SETUP_TIMEOUT_SECONDS",
        ),
        (
            "start = 'x'",
            120_000,
            "start_timeout",
            "START_TIMEOUT_SECONDS",
        ),
        (COMMAND, 60_000, "command_timeout", "`timeout`"),
        (
            &format!("{COMMAND}timeout = '2s'"),
            2000,
            "command_timeout",
            "after 2s",
        ),
    ] {
        let mut rig = preparing(config);
        rig.writes(Stream::Stdout, "working");
        rig.waits(limit - 1);
        assert!(rig.finish.is_none());
        rig.waits(1);
        assert_eq!((rig.outcome(), rig.started.len()), ((Some(code), 124), 1));
        let message = rig.terminal_event()["message"].to_string();
        assert!(
            message.contains(setting) && message.contains("working"),
            "{message}"
        );
    }
}

#[test]
fn a_stage_that_cannot_be_killed_still_fails_the_run() {
    let mut rig = preparing(COMMAND);
    rig.dies_of = DiesOf::Nothing;
    rig.waits(60_000 + TEARDOWN);
    assert_eq!(rig.outcome(), (Some("command_timeout"), 124));
}

#[test]
fn a_stage_that_fails_gives_its_exit_code() {
    for (config, code) in [
        ("setup = 'x'", "setup_failed"),
        ("start = 'x'", "start_failed"),
        (COMMAND, "command_failed"),
    ] {
        let mut rig = preparing(config);
        rig.exits(Status::Code(7));
        assert_eq!((rig.outcome(), rig.started.len()), ((Some(code), 7), 1));
    }
}

#[test]
fn an_install_that_fails_or_takes_too_long_only_warns() {
    let mut failed = preparing("mcp_packages = ['p']");
    failed.exits(Status::Code(1));
    let mut slow = preparing("mcp_packages = ['p']");
    slow.waits(180_000);
    assert_eq!(failed.warnings, ["mcp.packages_install_failed"]);
    assert_eq!(slow.warnings, ["mcp.packages_install_timeout"]);
    assert_eq!([failed.open_steps(), slow.open_steps()], [["agent"]; 2]);
}

#[test]
fn the_next_stage_waits_for_a_port_up_to_its_limit() {
    for (opens, warnings) in [(true, &[][..]), (false, &["port_readiness.timeout"])] {
        let mut rig = preparing(&format!("{COMMAND}background = true\nport = 3000"));
        rig.waits(4999);
        assert!(rig.started.is_empty());
        if opens {
            rig.give(Input::PortOpen);
        }
        rig.waits(1);
        assert_eq!(rig.open_steps(), ["agent"]);
        assert_eq!(rig.warnings, warnings);
    }
}

#[test]
fn what_cannot_be_started_fails_the_run() {
    for config in ["", COMMAND, &format!("{COMMAND}background = true")] {
        let mut rig = Rig::queued(plan(Format::Lines, config));
        rig.can_start = false;
        rig.give(Input::LeftQueue);
        assert_eq!(rig.outcome(), (Some("spawn_failed"), 125));
        assert_eq!(rig.terminal_event()["code"], "spawn_failed");
    }
}

#[test]
fn a_stage_is_still_read_while_it_is_being_stopped() {
    let mut rig = preparing(COMMAND);
    rig.dies_of = DiesOf::Sigkill;
    rig.stop("aborted", 1000);
    rig.writes(Stream::Stdout, "bye");
    rig.exits(Status::SUCCESS);
    assert_eq!(
        (rig.outcome(), rig.started.len()),
        ((Some("aborted"), 143), 1)
    );
    assert!(
        rig.events()
            .iter()
            .any(|event| event["value"]["text"] == "bye")
    );
}
