//! What happens beside the agent's own work: restoring, the baseline, checkpoints and samples.

use serde_json::json;

use super::rig::{GRACE, Rig, plan};
use crate::{
    agents::{Conversation, Format},
    checkpoint::Opened,
    process::Status,
    supervisor::machine::{Input, Plan, Storage},
};

const CHECKPOINT: &str = "checkpoint = '1m'\n";

fn restoring(plan: Plan<'static>) -> Rig {
    let mut rig = Rig::queued(plan);
    rig.is_slow = true;
    rig.give(Input::LeftQueue);
    rig
}

fn restored(id: &str) -> Input<'static> {
    Input::FolderOpened(Box::new(Opened {
        resume: Some(Conversation::new(id.to_owned())),
        is_restored: true,
        ..Opened::default()
    }))
}

fn sampling(format: Format, storage: Storage) -> Rig {
    let mut plan = plan(format, "");
    plan.storage = storage;
    Rig::begun(plan)
}

#[test]
fn restoring_precedes_the_stages_and_the_baseline_follows_them_each_as_a_step() {
    let config = format!("{CHECKPOINT}setup = 's'\ndiff = true");
    let mut rig = restoring(plan(Format::Lines, &config));
    rig.waits(3_600_000);
    assert!(rig.started.is_empty() && rig.steps().is_empty());
    assert_eq!(rig.open_steps(), ["looking for a checkpoint to restore"]);
    rig.give(Input::FolderOpened(Box::default()));
    assert_eq!(rig.open_steps(), ["setup"]);
    rig.exits(Status::SUCCESS);
    assert_eq!(rig.open_steps(), ["noting the folder's state for the diff"]);
    rig.give(Input::BaselineTaken);
    assert_eq!(rig.open_steps(), ["agent"]);
}

#[test]
fn a_cancel_while_restoring_saves_nothing() {
    let mut rig = restoring(plan(Format::Lines, CHECKPOINT));
    rig.stop("aborted", GRACE);
    rig.waits(GRACE);
    assert_eq!(rig.steps(), ["SIGTERM", "SIGKILL", "terminal", "relay"]);
    assert_eq!(rig.terminal_event()["code"], "aborted");
}

#[test]
fn the_restored_conversation_is_resumed_unless_a_person_has_named_another() {
    for (own, is_remembered, expected) in [
        (None, false, "restored"),
        (Some("noted"), true, "restored"),
        (Some("named"), false, "named"),
    ] {
        let mut plan = plan(Format::Claude, CHECKPOINT);
        plan.resume = own.map(|id| Conversation::new(id.to_owned()));
        plan.remembers_conversation = is_remembered;
        plan.lost_conversation = own.is_none().then(|| "the folder is gone".to_owned());
        let mut rig = restoring(plan);
        rig.give(restored("restored"));
        assert!(rig.started[0].args.iter().any(|arg| arg == expected));
        assert!(rig.warnings.is_empty());
        assert_eq!(rig.saved.len(), usize::from(expected == "restored"));

        // A checkpoint keeps the conversation even if the agent has not named it yet.
        rig.stop("aborted", GRACE);
        let noted = rig.progress.last().unwrap();
        assert_eq!(noted.conversation.as_ref().unwrap().id, expected);
        assert!(!noted.has_answered);
    }
}

#[test]
fn checkpoints_never_overlap_and_the_last_waits_for_the_one_before() {
    let mut rig = Rig::begun(plan(Format::Lines, CHECKPOINT));
    rig.is_slow = true;
    rig.waits(200_000);
    rig.give(Input::CheckpointSaved);
    rig.waits(60_000);
    assert_eq!(
        rig.teardown,
        [("checkpoint", 60_000), ("checkpoint", 260_000)]
    );
    rig.exits(Status::SUCCESS);
    rig.waits(GRACE);
    assert_eq!(rig.steps().last(), Some(&"terminal"));
    rig.give(Input::CheckpointSaved);
    assert_eq!(rig.steps().last(), Some(&"last checkpoint"));
    rig.give(Input::CheckpointSaved);
    assert_eq!(rig.outcome(), (None, 0));
}

#[test]
fn a_sample_is_logged_but_does_not_keep_an_idle_agent_alive() {
    let mut rig = sampling(Format::AgUi, Storage::Ready);
    rig.prints(json!({"type": "RUN_FINISHED"}));
    rig.waits(GRACE - 1);
    rig.give(Input::ProcessesChanged { busy: true });
    let expected =
        json!({"type": "CUSTOM", "name": "supervisor.processes", "value": {"busy": true}});
    assert_eq!(rig.events().last(), Some(&expected));
    assert!(rig.is_watched);
    rig.waits(1);
    assert_eq!(rig.outcome(), (None, 0));
}

#[test]
fn a_released_coordinator_gets_no_samples_and_a_plain_run_says_nothing_of_it() {
    let rig = sampling(Format::Lines, Storage::TooOld);
    assert!(!rig.is_watched && rig.said.is_empty());
}

#[test]
fn a_budget_warns_only_if_the_agents_usage_is_not_live() {
    for (format, has_budget, is_warned) in [
        (Format::Lines, true, true),
        (Format::Codex, true, true),
        (Format::Claude, true, false),
        (Format::Lines, false, false),
    ] {
        let mut plan = plan(format, "");
        plan.has_budget = has_budget;
        let rig = Rig::begun(plan);
        assert_eq!(rig.warnings == ["budget.not_live"], is_warned, "{format:?}");
    }
}

#[test]
fn a_tool_calls_timestamps_follow_the_clock() {
    let mut rig = Rig::working(Format::AgUi);
    rig.prints(json!({"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "t"}));
    rig.waits(12_000);
    rig.prints(
        json!({"type": "TOOL_CALL_RESULT", "toolCallId": "c", "messageId": "m", "content": ""}),
    );
    let events = rig.events();
    let time = |kind| {
        let event = events.iter().find(|event| event["type"] == kind);
        event.unwrap()["timestamp"].as_u64().unwrap()
    };
    assert_eq!(time("TOOL_CALL_RESULT") - time("TOOL_CALL_START"), 12_000);
}
