//! Phrases that a verdict's sentence and `runwarden show` have in common.

use std::time::Duration;

use super::UnansweredCall;
use crate::protocol::{CallOrigin, CallState, OpenWork, Processes, Repetition, Timestamp};

pub(super) const NAME_CHARS: usize = 60;

/// A duration in its largest unit, and in the next one too where that alone is too rough.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let (large, large_unit, small, small_unit) = match seconds {
        0..60 => (seconds, 's', 0, 's'),
        60..300 => (seconds / 60, 'm', seconds % 60, 's'),
        300..3600 => (seconds / 60, 'm', 0, 's'),
        3600..86_400 => (seconds / 3600, 'h', seconds / 60 % 60, 'm'),
        _ => (seconds / 86_400, 'd', seconds / 3600 % 24, 'h'),
    };
    match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit} {small}{small_unit}"),
    }
}

/// The first `most` characters, and a mark if there are more.
pub fn shorten(text: &str, most: usize) -> String {
    let mut chars = text.chars();
    let mut short: String = chars.by_ref().take(most).collect();
    if chars.next().is_some() {
        short.push('…');
    }
    short
}

/// For example, "publish awaiting approval for 3m".
pub fn call_phrase(call: UnansweredCall<'_>, now: Timestamp) -> String {
    let doing = match call.state {
        CallState::Approval => "awaiting approval",
        CallState::Pending if call.origin == Some(CallOrigin::Agent) => "awaiting an answer",
        CallState::Pending => "awaiting the app's answer",
        _ => "running",
    };
    lasting(&shorten(call.name, NAME_CHARS), doing, call.since, now)
}

/// For example, "Bash open for 12m".
pub fn open_phrase(work: &OpenWork, now: Timestamp) -> String {
    lasting(&shorten(&work.name, NAME_CHARS), "open", work.since, now)
}

/// For example, "busy for 10m".
pub fn processes_phrase(processes: Processes, now: Timestamp) -> String {
    let state = if processes.busy { "busy" } else { "idle" };
    [state, " for ", &span(now.since(processes.since))].concat()
}

/// For example, "Edit, Bash, 12 times".
pub fn repetition_phrase(repetition: &Repetition) -> String {
    let tools = shorten(&repetition.tools.join(", "), NAME_CHARS);
    format!("{tools}, {} times", repetition.times)
}

fn lasting(name: &str, doing: &str, since: Timestamp, now: Timestamp) -> String {
    [name, " ", doing, " for ", &span(now.since(since))].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_short() {
        let shown = [0, 59, 60, 119, 301, 3599, 3600, 5400, 86_400, 180_000]
            .map(|seconds| span(Duration::from_secs(seconds)));
        assert_eq!(
            shown.join(", "),
            "0s, 59s, 1m, 1m 59s, 5m, 59m, 1h, 1h 30m, 1d, 2d 2h"
        );
    }
}
