use serde_json::{Value, json};

use super::rig::{GRACE, Rig, plan};
use crate::{
    agents::Format,
    link::Standing,
    supervisor::machine::{Halt, Input},
};

fn halt(phase: &str, status: &str, stop: Value, has_begun: bool) -> Option<Halt> {
    let ack = json!({"offset": 0, "lastSeq": 0, "phase": phase, "status": status, "stop": stop});
    let standing = Standing {
        ack: Some(serde_json::from_value(ack).unwrap()),
        ..Standing::default()
    };
    Halt::of_link(&standing, has_begun)
}

fn stop() -> Value {
    json!({"reason": "not needed now", "graceMs": GRACE})
}

#[test]
fn only_a_stop_or_an_end_before_the_start_halts_a_run() {
    for (phase, status, stop, has_begun, code) in [
        ("active", "running", Value::Null, true, None),
        ("stopping", "running", stop(), true, Some("aborted")),
        ("ended", "aborted", stop(), true, Some("aborted")),
        ("ended", "failed", stop(), true, Some("stopped")),
        ("ended", "failed", Value::Null, true, None),
        ("ended", "failed", Value::Null, false, Some("stopped")),
    ] {
        let found = halt(phase, status, stop, has_begun).map(|halt| match halt {
            Halt::Stop(stop) => stop.code().to_owned(),
            _ => panic!("not a stop"),
        });
        assert_eq!(found.as_deref(), code, "{phase} {status}");
    }
}

#[test]
fn a_stop_acts_at_once_and_the_end_waits_a_while_for_the_recorded_code() {
    for (recorded, code) in [(Some("stalled"), "stalled"), (None, "stopped")] {
        let mut rig = Rig::begun(plan(Format::Lines, "setup = 'x'"));
        rig.give(Input::Halt(halt("ended", "failed", stop(), true).unwrap()));
        assert_eq!(rig.teardown[0], ("SIGTERM", 0));
        rig.waits(1999);
        assert!(rig.finish.is_none());
        if let Some(code) = recorded {
            rig.give(Input::RecordedCode(Some(code.to_owned())));
        }
        rig.waits(1);
        assert_eq!((rig.outcome().0, rig.started.len()), (Some(code), 1));
    }
}
