//! Seeded tests: whatever happens and in whatever order, a run ends in time with a valid log.

use fastrand::Rng;
use serde_json::json;

use super::rig::{COLLECT, DiesOf, GRACE, Rig, TEARDOWN, plan};
use crate::{
    agents::Format,
    process::{Status, Stream},
    supervisor::machine::Input,
};

const CONFIGS: [&str; 3] = [
    "",
    "setup = 'x'\nmcp_packages = ['p']",
    "[[command]]\nrun = 'x'\nbackground = true\nport = 1\n[[command]]\nrun = 'y'\nport = 2",
];
const TYPES: [&str; 6] = [
    "RUN_STARTED",
    "RUN_FINISHED",
    "RUN_ERROR",
    "STEP_STARTED",
    "STEP_FINISHED",
    "TOOL_CALL_START",
];

#[test]
fn any_run_ends_once_within_its_limits_and_its_log_is_valid() {
    for seed in 0..1000 {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        let format = random.choice([Format::Lines, Format::AgUi]).unwrap();
        let mut rig = Rig::begun(plan(format, random.choice(CONFIGS).unwrap()));
        rig.dies_of = random
            .choice([DiesOf::Sigterm, DiesOf::Sigkill, DiesOf::Nothing])
            .unwrap();
        for _ in 0..random.usize(..30) {
            match random.u8(..24) {
                0 => rig.stop("aborted", random.u64(..GRACE)),
                1 => rig.give(Input::signal(libc::SIGTERM)),
                2 => rig.exits(Status::Code(1)),
                3 => rig.can_start = random.bool(),
                4 => rig.give(Input::PortOpen),
                5 => rig.give(Input::Timeout),
                6..9 => rig.exits(Status::SUCCESS),
                9..11 => rig.relay_is_busy(random.bool()),
                11..13 => rig.writes(Stream::Stderr, "."),
                13..17 => rig.waits(random.choice([1, 600, GRACE, 200_000]).unwrap()),
                _ => rig.prints(
                    json!({"type": random.choice(TYPES), "stepName": "s", "toolCallId": "c"}),
                ),
            }
        }
        rig.stop("aborted", GRACE);
        rig.waits(GRACE + TEARDOWN);

        assert_eq!(rig.steps(), ["SIGTERM", "SIGKILL", "relay"]);
        assert!(rig.teardown[2].1 - rig.teardown[0].1 <= GRACE + TEARDOWN / 2);
        assert_eq!(rig.terminal_event()["code"].as_str(), rig.outcome().0);
    }
}

#[test]
fn any_run_that_collects_hands_in_its_work_in_order_unless_it_is_cut_short() {
    let config = "setup = 'x'\nfinish = 'y'\nartifacts = ['*']\ncheckpoint = '1m'";
    for seed in 0..1000 {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        let mut rig = Rig::begun(plan(Format::Lines, config));
        rig.dies_of = random
            .choice([DiesOf::Sigterm, DiesOf::Sigkill, DiesOf::Nothing])
            .unwrap();
        for _ in 0..random.usize(..30) {
            match random.u8(..30) {
                0 => rig.stop("aborted", random.u64(..GRACE)),
                1 => rig.give(Input::signal(libc::SIGTERM)),
                2 => rig.give(Input::Dismissed),
                3 => rig.exits(Status::Code(1)),
                4..8 => rig.is_slow = random.bool(),
                8..11 => rig.give(Input::CheckpointSaved),
                11..14 => rig.give(Input::ArtifactsUploaded),
                14..19 => rig.exits(Status::SUCCESS),
                19..22 => rig.writes(Stream::Stderr, "."),
                _ => rig.waits(random.choice([1, 600, GRACE, 200_000]).unwrap()),
            }
        }
        rig.stop("aborted", GRACE);
        rig.waits(GRACE + COLLECT + TEARDOWN);

        assert_eq!(rig.terminal_event()["code"].as_str(), rig.outcome().0);
        let steps = rig.steps();
        let place = |step| steps.iter().position(|other| *other == step);
        assert_eq!(place("relay"), Some(steps.len() - 1));
        assert!(
            rig.teardown[steps.len() - 1].1 - rig.teardown[place("terminal").unwrap()].1
                <= COLLECT + TEARDOWN / 4
        );
        if place("abandon").is_none() {
            let order = ["SIGKILL", "terminal", "finish", "artifacts"].map(place);
            assert!(order[0].is_some() && order.is_sorted(), "{steps:?}");
            let has_agent_started = rig.started.len() == 3;
            assert_eq!(place("last checkpoint").is_some(), has_agent_started);
        }
    }
}
