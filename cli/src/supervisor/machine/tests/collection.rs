use std::time::Duration;

use runwarden::protocol::{Limit, Status as Outcome};

use super::rig::{COLLECT, DiesOf, GRACE, Rig, TEARDOWN, plan};
use crate::{
    agents::Format,
    process::{Status, Stream},
    supervisor::machine::{Failure, Halt, Input, RecordedEnd, Storage, ending::Stop},
};

const ALL: &str = "finish = 'f'\nartifacts = ['out/*']\ncheckpoint = '1h'\n";
const IN_ORDER: [&str; 7] = [
    "SIGTERM",
    "SIGKILL",
    "terminal",
    "finish",
    "artifacts",
    "last checkpoint",
    "relay",
];

fn working(config: &str) -> Rig {
    Rig::begun(plan(Format::Lines, config))
}

/// A run that has completed, and whose `finish` is running.
fn finishing() -> Rig {
    let mut rig = working(ALL);
    rig.exits(Status::SUCCESS);
    rig
}

/// A run that has completed, and whose uploads are under way.
fn uploading() -> Rig {
    let mut rig = finishing();
    rig.is_slow = true;
    rig.exits(Status::SUCCESS);
    rig
}

fn told_outcome(rig: &Rig) -> &str {
    let (name, value) = &rig.started.last().unwrap().variables[0];
    assert_eq!(*name, "RUNWARDEN_OUTCOME");
    value
}

fn time_of(rig: &Rig, step: &str) -> u64 {
    let mut steps = rig.teardown.iter();
    steps.find(|(name, _)| *name == step).unwrap().1
}

fn watchdog_fails(rig: &mut Rig, grace: u64) {
    rig.give(Input::Halt(Halt::Stop(Stop {
        code: None,
        reason: "stalled".to_owned(),
        grace: Some(Duration::from_millis(grace)),
    })));
    rig.give(Input::RecordedCode(Some("stalled".to_owned())));
}

#[test]
fn every_outcome_hands_in_its_work_in_the_same_order() {
    type End = fn(&mut Rig);
    let ends: [(End, _, _); 6] = [
        (|rig| rig.exits(Status::SUCCESS), "completed", (None, 0)),
        (
            |rig| rig.exits(Status::Code(3)),
            "failed",
            (Some("agent_exited"), 3),
        ),
        (
            |rig| watchdog_fails(rig, GRACE),
            "failed",
            (Some("stalled"), 143),
        ),
        (
            |rig| rig.stop("aborted", GRACE),
            "aborted",
            (Some("aborted"), 143),
        ),
        (
            |rig| rig.give(Input::signal(libc::SIGTERM)),
            "failed",
            (Some("interrupted"), 143),
        ),
        (
            |rig| {
                rig.give(Input::Halt(Halt::Failure(Failure::of_supervisor(
                    "spool_failed",
                    "full",
                ))))
            },
            "failed",
            (Some("spool_failed"), 125),
        ),
    ];
    for (end, told, outcome) in ends {
        let mut rig = working(ALL);
        end(&mut rig);
        assert_eq!(rig.terminal_event()["code"].as_str(), outcome.0);
        assert_eq!(told_outcome(&rig), told);
        rig.exits(Status::SUCCESS);
        assert_eq!(rig.steps(), IN_ORDER);
        assert_eq!(rig.outcome(), outcome);
        assert!(rig.warnings.is_empty());
    }
}

#[test]
fn a_failed_setup_hands_in_its_artifacts_but_takes_no_baseline_and_saves_no_checkpoint() {
    let mut rig = working(&format!("{ALL}setup = 's'\ndiff = true"));
    rig.exits(Status::Code(2));
    rig.exits(Status::SUCCESS);
    assert_eq!(
        rig.steps(),
        [
            "SIGTERM",
            "SIGKILL",
            "terminal",
            "finish",
            "artifacts",
            "relay"
        ]
    );
    assert_eq!(rig.outcome(), (Some("setup_failed"), 2));
}

#[test]
fn an_agent_that_cannot_start_saves_no_checkpoint_and_a_finish_that_cannot_is_a_warning() {
    let mut rig = Rig::queued(plan(Format::Lines, ALL));
    rig.can_start = false;
    rig.give(Input::LeftQueue);
    assert_eq!(
        rig.steps(),
        ["SIGTERM", "SIGKILL", "terminal", "artifacts", "relay"]
    );
    assert_eq!(rig.warnings, ["finish.failed"]);
    assert_eq!(rig.outcome(), (Some("spawn_failed"), 125));
}

#[test]
fn a_run_that_never_left_the_queue_does_not_touch_the_folder() {
    let mut rig = Rig::queued(plan(Format::Lines, ALL));
    rig.stop("aborted", GRACE);
    assert_eq!(rig.steps(), ["SIGTERM", "SIGKILL", "relay"]);
    assert!(rig.finish.is_some());
}

#[test]
fn the_output_of_finish_follows_the_terminal_event_and_its_failure_changes_nothing() {
    let mut rig = finishing();
    rig.writes(Stream::Stdout, "no line feed");
    rig.exits(Status::Code(9));
    let events = rig.events();
    let late = events
        .iter()
        .skip_while(|event| event["type"] != "RUN_FINISHED");
    assert_eq!(
        late.filter(|event| event["value"]["text"] == "no line feed")
            .count(),
        1
    );
    assert_eq!(rig.warnings, ["finish.failed"]);
    assert_eq!(rig.steps(), IN_ORDER);
    assert_eq!(rig.outcome(), (None, 0));
}

#[test]
fn a_hung_finish_leaves_half_of_the_limit_to_the_uploads() {
    for (config, dies_of, killed_at) in [
        (ALL, DiesOf::Sigkill, COLLECT / 2),
        (ALL, DiesOf::Nothing, COLLECT / 2 + TEARDOWN / 4),
        ("finish = 'f'", DiesOf::Sigkill, COLLECT),
    ] {
        let mut rig = working(config);
        rig.exits(Status::SUCCESS);
        rig.dies_of = dies_of;
        rig.waits(COLLECT);
        assert_eq!(time_of(&rig, "relay"), killed_at);
        assert_eq!(rig.steps().contains(&"artifacts"), config == ALL);
        assert_eq!(rig.warnings, ["finish.timeout"]);
        assert_eq!(rig.outcome(), (None, 0));
    }
}

#[test]
fn the_limit_ends_the_uploads_and_leaves_time_to_send_the_exit() {
    // Only artifacts need time to be copied.
    for (done, end) in [
        (Input::CheckpointSaved, COLLECT - COLLECT / 10),
        (Input::ArtifactsUploaded, COLLECT),
    ] {
        let mut rig = uploading();
        rig.give(done);
        rig.waits(end - 1);
        assert!(rig.finish.is_none());
        rig.waits(1);
        assert_eq!(rig.warnings, ["collect.timeout"]);
        assert_eq!(rig.outcome(), (None, 0));
        assert_eq!(rig.finish.unwrap().1, Some(end + TEARDOWN));
    }
}

#[test]
fn after_the_watchdogs_failure_the_limit_includes_the_grace_but_is_never_all_gone() {
    for (grace, end) in [(GRACE, COLLECT), (2 * COLLECT, 2 * COLLECT + TEARDOWN)] {
        let mut rig = working("artifacts = ['*']");
        rig.dies_of = DiesOf::Sigkill;
        rig.is_slow = true;
        watchdog_fails(&mut rig, grace);
        rig.waits(3 * COLLECT);
        assert_eq!(time_of(&rig, "relay"), end - (end - grace) / 10);
    }
}

#[test]
fn the_record_gives_the_outcome_and_the_present_limit_but_is_not_waited_for_long() {
    let ended = || {
        let mut rig = working(ALL);
        rig.is_slow = true;
        rig.exits(Status::SUCCESS);
        rig
    };
    let mut rig = ended();
    rig.give(Input::EndRecorded(Some(RecordedEnd {
        outcome: Outcome::Failed,
        collect: Limit::Never,
    })));
    assert_eq!(told_outcome(&rig), "failed");
    rig.waits(100 * COLLECT);
    assert!(rig.warnings.is_empty());

    let mut rig = ended();
    rig.waits(GRACE);
    assert_eq!(time_of(&rig, "finish"), 5000);
    assert!(rig.said[0].ends_with("`collect` limit of 5m"));
    assert_eq!(told_outcome(&rig), "completed");
}

#[test]
fn a_cancel_or_one_signal_lets_it_go_on_and_a_second_signal_cuts_it_short() {
    for mut rig in [finishing(), uploading()] {
        rig.stop("aborted", GRACE);
        rig.give(Input::signal(libc::SIGINT));
        rig.waits(GRACE);
        assert!(rig.finish.is_none() && rig.said[0].contains("another signal"));
        rig.give(Input::signal(libc::SIGINT));
        assert!(rig.steps().ends_with(&["abandon", "SIGKILL", "relay"]));
        assert_eq!(rig.warnings, ["collect.cut_short"]);
        assert_eq!(rig.outcome(), (None, 0));
    }
}

#[test]
fn a_signal_that_cuts_the_grace_short_does_not_cost_the_work() {
    let mut rig = working(ALL);
    rig.dies_of = DiesOf::Sigkill;
    rig.give(Input::signal(libc::SIGINT));
    rig.give(Input::signal(libc::SIGINT));
    rig.exits(Status::SUCCESS);
    assert_eq!(rig.steps(), IN_ORDER);
}

#[test]
fn a_forced_cancel_cuts_it_short_whenever_it_is_heard() {
    let mut early = working(ALL);
    early.give(Input::Dismissed);
    early.stop("aborted", GRACE);
    assert_eq!(early.started.len(), 1);
    for mut rig in [early, finishing(), uploading()] {
        rig.give(Input::Dismissed);
        assert!(rig.steps().ends_with(&["abandon", "SIGKILL", "relay"]));
        assert_eq!(rig.warnings, ["collect.cut_short"]);
    }
}

#[test]
fn a_coordinator_without_files_gets_none_and_that_is_said_once() {
    for (storage, said, warnings) in [
        (Storage::TooOld, 1, vec![]),
        (Storage::Unbound, 0, vec!["files.not_configured"]),
    ] {
        let mut plan = plan(Format::Lines, &format!("{ALL}diff = true"));
        plan.storage = storage;
        let mut rig = Rig::begun(plan);
        rig.waits(7_200_000);
        rig.exits(Status::SUCCESS);
        rig.exits(Status::SUCCESS);
        assert_eq!(
            rig.steps(),
            ["SIGTERM", "SIGKILL", "terminal", "finish", "relay"]
        );
        assert_eq!(rig.said.len(), said);
        assert_eq!(rig.warnings, warnings);
        assert_eq!(rig.outcome(), (None, 0));
    }
}
