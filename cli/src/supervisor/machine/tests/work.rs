use serde_json::{Value, json};

use super::rig::{GRACE, Rig, plan};
use crate::{
    agents::{Conversation, Format, Stdin},
    process::{Status, Stream},
    supervisor::machine::Input,
};

const HOUR: u64 = 3_600_000;

fn result(is_error: bool) -> Value {
    json!({"type": "result", "is_error": is_error, "result": "Done."})
}

fn system(subtype: &str) -> Value {
    json!({"type": "system", "subtype": subtype, "task_id": "b", "session_id": "new"})
}

#[test]
fn an_agent_that_idles_after_its_result_is_stopped_after_the_grace() {
    for (is_error, outcome) in [(false, (None, 0)), (true, (Some("agent_error"), 1))] {
        let mut rig = Rig::working(Format::Claude);
        rig.prints(result(is_error));
        for _ in 0..GRACE / 100 {
            assert!(rig.teardown.is_empty());
            rig.prints(json!({"type": "keep_alive"}));
            rig.waits(100);
        }
        assert_eq!(
            (rig.teardown[0], rig.outcome()),
            (("SIGTERM", GRACE), outcome)
        );
    }
}

#[test]
fn the_grace_starts_only_when_nothing_is_going_on() {
    type Change = fn(&mut Rig);
    let activities: [(Change, Change); 3] = [
        (
            |rig| rig.relay_is_busy(true),
            |rig| rig.relay_is_busy(false),
        ),
        (
            |rig| rig.prints(system("task_started")),
            |rig| rig.prints(system("task_notification")),
        ),
        (
            |rig| rig.prints(system("init")),
            |rig| rig.prints(result(false)),
        ),
    ];
    for (begin, end) in activities {
        let mut rig = Rig::working(Format::Claude);
        rig.prints(result(false));
        begin(&mut rig);
        rig.waits(HOUR);
        end(&mut rig);
        rig.waits(HOUR);
        assert_eq!(rig.teardown[0], ("SIGTERM", HOUR + GRACE));
        assert_eq!(rig.terminal_event()["result"], "Done.");
    }
}

#[test]
fn output_after_the_result_starts_the_grace_again() {
    let mut rig = Rig::working(Format::Claude);
    rig.prints(result(false));
    rig.waits(GRACE - 1);
    rig.writes(Stream::Stderr, "saving\n");
    rig.waits(HOUR);
    assert_eq!(rig.teardown[0], ("SIGTERM", 2 * GRACE - 1));
}

#[test]
fn a_drivers_warning_is_shown_and_does_not_start_the_grace_again() {
    let mut rig = Rig::working(Format::Claude);
    rig.prints(result(false));
    rig.waits(GRACE - 1);
    rig.prints(system("api_retry"));
    rig.waits(HOUR);
    assert_eq!(rig.warnings, ["model.retry"]);
    assert_eq!(rig.teardown[0], ("SIGTERM", GRACE));
}

#[test]
fn a_wait_after_the_result_is_a_step_until_another_turn_starts() {
    let mut rig = Rig::working(Format::Claude);
    rig.prints(result(false));
    rig.waits(499);
    assert!(rig.open_steps().is_empty());
    rig.waits(1);
    assert_eq!(rig.open_steps().len(), 1);
    rig.prints(system("init"));
    assert!(rig.open_steps().is_empty());
}

#[test]
fn text_without_a_line_feed_is_recorded_after_a_second() {
    let mut rig = Rig::working(Format::Lines);
    rig.writes(Stream::Stdout, "...");
    rig.waits(1000);
    assert_eq!(rig.events().pop().unwrap()["value"]["text"], "...");
}

fn after_a_lost_conversation(remembers_conversation: bool) -> Rig {
    let mut plan = plan(Format::Claude, "");
    plan.resume = Some(Conversation::new("old".to_owned()));
    plan.remembers_conversation = remembers_conversation;
    let mut rig = Rig::begun(plan);
    rig.prints(json!({"type": "result", "is_error": true, "startup_failure_reason": "resume_target_not_found"}));
    rig.exits(Status::Code(1));
    rig
}

#[test]
fn a_threads_lost_conversation_starts_again_from_all_the_messages() {
    let mut rig = after_a_lost_conversation(true);
    assert_eq!(rig.warnings, ["conversation.lost"]);
    let resumes = rig
        .started
        .iter()
        .map(|line| line.args.contains(&"old".into()));
    assert_eq!(Vec::from_iter(resumes), [true, false]);
    let all = "user: one\n\nassistant: done\n\nuser: two";
    assert_eq!(
        rig.stdin,
        [
            Stdin::Write("two".into()),
            Stdin::Close,
            Stdin::Write(all.into()),
            Stdin::Close
        ]
    );

    rig.prints(system("init"));
    assert_eq!(rig.saved, [Conversation::new("new".to_owned())]);
    rig.prints(result(false));
    rig.exits(Status::SUCCESS);
    assert_eq!((rig.outcome(), rig.saved.len()), ((None, 0), 1));
}

#[test]
fn a_conversation_that_the_person_named_is_not_replaced() {
    let rig = after_a_lost_conversation(false);
    assert_eq!(
        (rig.outcome(), rig.started.len()),
        ((Some("agent_error"), 1), 1)
    );
}

#[test]
fn a_turn_that_waits_in_the_pipe_is_not_idleness() {
    let mut rig = Rig::working(Format::Claude);
    rig.prints(result(false));
    rig.unread = "{\"type\": \"system\", \"subtype\": \"init\"}\n";
    rig.waits(HOUR);
    assert!(rig.teardown.is_empty());
}

#[test]
fn a_conversation_is_forgotten_only_together_with_the_warning() {
    let mut plan = plan(Format::Claude, "");
    plan.lost_conversation = Some("the folder is gone".to_owned());
    let mut rig = Rig::queued(plan);
    rig.waits(HOUR);
    assert!(!rig.has_forgotten);
    rig.give(Input::LeftQueue);
    assert!(rig.has_forgotten);
    assert_eq!(rig.warnings, ["conversation.lost"]);
}
