//! The arguments of `opencode run` that can be given the same meaning under `opencode acp`.

use std::ffi::OsString;

use crate::agents::{
    acp::{Relay, Settings},
    arguments::first_unknown,
};

const SWITCHES: [&str; 5] = [
    "--auto",
    "--yolo",
    "--dangerously-skip-permissions",
    "--thinking",
    "--print-logs",
];
const VALUED: [&str; 5] = ["--model", "-m", "--agent", "--variant", "--log-level"];

pub fn unknown_argument(args: &[OsString]) -> Option<String> {
    first_unknown(args, &SWITCHES, &VALUED)
}

/// Splits known arguments into the session's settings, and those that `opencode acp` takes itself.
pub fn translate(args: &[OsString]) -> (Settings, Vec<String>) {
    let mut settings = Settings {
        relay: Relay::InSettings,
        ..Settings::default()
    };
    let mut passed_on = Vec::new();
    let mut args = args.iter().map(|arg| arg.to_string_lossy().into_owned());
    while let Some(arg) = args.next() {
        let (flag, value) = match arg.split_once('=') {
            Some((flag, value)) => (flag, Some(value.to_owned())),
            None if VALUED.contains(&&*arg) => (&*arg, args.next()),
            None => (&*arg, None),
        };
        match flag {
            "--model" | "-m" => settings.model = value,
            "--agent" => settings.mode = value,
            "--variant" => settings.effort = value,
            "--auto" | "--yolo" | "--dangerously-skip-permissions" => settings.approves_all = true,
            // The protocol always has the reasoning.
            "--thinking" => {}
            _ => passed_on.extend([flag.to_owned()].into_iter().chain(value)),
        }
    }
    (settings, passed_on)
}
