use serde_json::{Value, json};

use super::rig::{DiesOf, GRACE, Rig, TEARDOWN};
use crate::{
    agents::Format,
    process::{Status, Stream},
    supervisor::machine::{Failure, Halt, Input},
};

fn finished() -> Value {
    json!({"type": "RUN_FINISHED"})
}

fn refused() -> Value {
    json!({"type": "RUN_ERROR", "code": "refused"})
}

fn stubborn(dies_of: DiesOf) -> Rig {
    let mut rig = Rig::working(Format::AgUi);
    rig.dies_of = dies_of;
    rig
}

#[test]
fn the_outcome_combines_the_exit_with_the_result() {
    let exited = Some("agent_exited");
    for (format, line, status, outcome) in [
        (Format::Lines, json!("text"), Status::SUCCESS, (None, 0)),
        (Format::Lines, json!("text"), Status::Code(3), (exited, 3)),
        (Format::AgUi, finished(), Status::SUCCESS, (None, 0)),
        (Format::AgUi, finished(), Status::Code(1), (exited, 1)),
        (Format::AgUi, finished(), Status::Signal(9), (exited, 137)),
        (
            Format::AgUi,
            refused(),
            Status::SUCCESS,
            (Some("refused"), 0),
        ),
        (
            Format::AgUi,
            refused(),
            Status::Code(2),
            (Some("refused"), 2),
        ),
    ] {
        let mut rig = Rig::working(format);
        rig.prints(line);
        rig.exits(status);
        assert_eq!(rig.outcome(), outcome, "{format:?} {status:?}");
        assert_eq!(rig.terminal_event()["code"].as_str(), outcome.0);
    }
}

#[test]
fn an_exit_without_a_result_fails_with_the_end_of_stderr() {
    for format in [
        Format::AgUi,
        Format::Claude,
        Format::Codex,
        Format::Opencode,
    ] {
        let mut rig = Rig::working(format);
        rig.writes(Stream::Stderr, &"noise\n".repeat(9000));
        rig.writes(Stream::Stderr, "out of memory");
        rig.exits(Status::SUCCESS);
        assert_eq!(rig.outcome(), (Some("agent_exited"), 0));
        let end = rig.terminal_event();
        let message = end["message"].as_str().unwrap();
        assert!(message.contains("before its final event") && message.len() < 2100);
        assert!(message.ends_with("noise\nout of memory"));
    }
}

#[test]
fn opencodes_exit_code_after_an_overflow_is_no_failure() {
    let mut rig = Rig::working(Format::Opencode);
    rig.prints(json!({"type": "error", "error": {"name": "ContextOverflowError"}}));
    for _ in ["the summary", "the answer"] {
        rig.waits(2 * GRACE);
        rig.prints(json!({"type": "step_start"}));
        rig.prints(json!({"type": "step_finish", "part": {"reason": "stop"}}));
    }
    rig.exits(Status::Code(1));
    assert_eq!(rig.outcome(), (None, 0));
}

#[test]
fn only_a_success_with_nothing_open_stands_against_a_stop() {
    let step = json!({"type": "STEP_STARTED", "stepName": "more"});
    for (lines, outcome) in [
        (vec![], (Some("stalled"), 143)),
        (vec![refused()], (Some("stalled"), 143)),
        (vec![finished(), step], (Some("stalled"), 143)),
        (vec![finished()], (None, 0)),
    ] {
        let mut rig = Rig::working(Format::AgUi);
        lines.into_iter().for_each(|line| rig.prints(line));
        rig.stop("stalled", GRACE);
        assert_eq!(rig.outcome(), outcome);
    }
}

#[test]
fn a_success_after_the_stop_is_no_success_but_its_tokens_count() {
    let mut rig = stubborn(DiesOf::Sigkill);
    rig.stop("aborted", GRACE);
    rig.prints(json!({"type": "RUN_FINISHED", "usage": [{"totalTokens": 7}]}));
    rig.exits(Status::SUCCESS);
    assert_eq!(rig.outcome(), (Some("aborted"), 0));
    assert_eq!(rig.terminal_event()["usage"][0]["totalTokens"], 7);
}

#[test]
fn a_stop_during_the_teardown_gives_its_code_to_a_failure_but_leaves_a_success() {
    for (line, code) in [(refused(), Some("aborted")), (finished(), None)] {
        let mut rig = stubborn(DiesOf::Sigkill);
        rig.prints(line);
        rig.waits(GRACE);
        rig.stop("aborted", GRACE);
        rig.waits(GRACE);
        assert_eq!(rig.terminal_event()["code"].as_str(), code);
    }
}

#[test]
fn sigkill_follows_the_stops_own_grace_and_the_wait_is_a_step() {
    let mut rig = stubborn(DiesOf::Sigkill);
    rig.stop("aborted", 5000);
    rig.waits(500);
    assert_eq!(rig.open_steps().len(), 1);
    rig.waits(GRACE);
    assert_eq!(
        rig.teardown,
        [("SIGTERM", 0), ("SIGKILL", 5000), ("relay", 5000)]
    );
    assert_eq!(rig.outcome(), (Some("aborted"), 137));
    assert_eq!(rig.finish.unwrap().1, Some(5000 + TEARDOWN));
}

#[test]
fn a_second_signal_cuts_the_grace_short_and_a_third_the_delivery() {
    let mut rig = stubborn(DiesOf::Nothing);
    for _ in 0..3 {
        rig.give(Input::signal(libc::SIGINT));
        rig.waits(100);
    }
    rig.waits(TEARDOWN);
    assert_eq!(rig.teardown[..2], [("SIGTERM", 0), ("SIGKILL", 100)]);
    assert_eq!(rig.outcome(), (Some("interrupted"), 130));
    assert_eq!(rig.finish.unwrap().1, None);
}

#[test]
fn overruns_are_warnings_that_leave_the_outcome_and_time_to_report_it() {
    let mut rig = stubborn(DiesOf::Nothing);
    rig.open_calls = 1;
    rig.prints(finished());
    rig.waits(3 * GRACE);
    assert_eq!(rig.teardown[2], ("relay", 2 * GRACE + TEARDOWN / 2));
    assert_eq!(rig.warnings, ["teardown.timeout"; 2]);
    assert_eq!(rig.outcome(), (None, 0));
}

#[test]
fn a_failure_of_the_spool_fails_even_a_success() {
    let mut rig = Rig::working(Format::AgUi);
    rig.prints(finished());
    rig.give(Input::Halt(Halt::Failure(Failure::of_supervisor(
        "spool_failed",
        "full",
    ))));
    assert_eq!(rig.outcome(), (Some("spool_failed"), 125));
}
