//! What the watchdog says to a stuck agent, and of it.

use std::time::Duration;

use crate::{
    engine::text::quote,
    protocol::{Limit, Record, Repetition, RunError, WorkKind},
};

/// The code of the built-in rule against loops.
pub(crate) const LOOP: &str = "loop";

/// Tells an agent why it was interrupted after a silence.
pub(super) fn nudge_advice(run: &Record) -> String {
    let now = run.watchdog.deadline.unwrap_or(run.updated_at);
    let silence = Limit::After(Duration::from_secs(
        now.since(run.updated_at).as_secs().max(1),
    ));
    let open = run.watchdog.open.iter().rev();
    let tools: Vec<_> = open
        .filter(|work| work.kind == WorkKind::Tool)
        .take(3)
        .map(|work| work.name.clone())
        .collect();
    if tools.is_empty() {
        return format!(
            "The watchdog interrupted you, because you had shown no activity for {silence}. \
             Go on with your task from where you were."
        );
    }
    format!(
        "The watchdog stopped your tool call ({}), because it had shown no activity for {silence} \
         and seemed to be hung. Do not run it again in the same way. If it was waiting for input or \
         never ends by itself, give it a time limit or run it in the background. Then go on with your task.",
        names(&tools)
    )
}

pub(crate) fn loop_error(repetition: &Repetition) -> RunError {
    RunError::new(LOOP, format!("the agent has {}", describe(repetition)))
}

pub(crate) fn loop_advice(repetition: &Repetition, will_fail: bool) -> String {
    let threat = if will_fail {
        " If you go on repeating it, this run will be stopped."
    } else {
        ""
    };
    format!(
        "The watchdog has noticed that you are in a loop: you have {}. Repeating it will not change \
         the result. Try another approach, or stop and say what is blocking you.{threat}",
        describe(repetition)
    )
}

fn describe(Repetition { tools, times }: &Repetition) -> String {
    let calls = if tools.len() == 1 { "call" } else { "calls" };
    format!(
        "made the same tool {calls} ({}) {times} times in a row, with the same arguments and results",
        names(tools)
    )
}

fn names(tools: &[String]) -> String {
    let quoted: Vec<_> = tools.iter().map(|name| quote(name)).collect();
    quoted.join(", ")
}
