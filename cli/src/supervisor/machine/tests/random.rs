//! Seeded tests: whatever happens and in whatever order, a run ends in time with a valid log.

use fastrand::Rng;
use serde_json::json;

use super::rig::{DiesOf, GRACE, Rig, TEARDOWN, plan};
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

        let steps: Vec<_> = rig.teardown.iter().map(|(step, _)| *step).collect();
        assert_eq!(steps, ["SIGTERM", "SIGKILL", "relay"]);
        assert!(rig.teardown[2].1 - rig.teardown[0].1 <= GRACE + TEARDOWN / 2);
        assert_eq!(rig.terminal_event()["code"].as_str(), rig.outcome().0);
    }
}
