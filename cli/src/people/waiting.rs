//! Calls that wait for a person: which one is meant, what it asks, and how to answer it.

use anyhow::bail;
use runwarden::protocol::{Call, CallOrigin, CallState, RunId, scan::Node};

/// How much of a call's arguments is shown. People approve what they read, so this is generous.
pub const ARGS_CHARS: usize = 4000;

/// The id of the only call in this `state`, for a command that was not given one.
pub fn only(unanswered: &[Call], state: CallState) -> anyhow::Result<String> {
    let (awaited, other_state, hint) = match state {
        CallState::Approval => ("approval", CallState::Pending, "needs `runwarden answer`"),
        _ => (
            "an answer",
            CallState::Approval,
            "needs `runwarden approve` or `deny`",
        ),
    };
    let name = |call: &Call| format!("{} ({})", call.call_id, call.name);
    let in_state = |state| unanswered.iter().filter(move |call| call.state == state);
    match &in_state(state).collect::<Vec<_>>()[..] {
        [call] => Ok(call.call_id.clone()),
        [] => match in_state(other_state).next() {
            Some(other) => bail!(
                "no call of this run awaits {awaited}; {} {hint}",
                name(other)
            ),
            None => bail!("no call of this run awaits {awaited}"),
        },
        several => {
            let names: Vec<_> = several.iter().copied().map(name).collect();
            bail!(
                "several calls await {awaited}; name one: {}",
                names.join(", ")
            )
        }
    }
}

/// The agent's questions and their options, each with a label. It is empty for any other call.
pub fn questions(call: &Call) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    if call.origin != Some(CallOrigin::Agent) || call.state != CallState::Pending {
        return lines;
    }
    let args = Node::parse(call.args.as_str()).unwrap_or_default();
    for question in args.get("questions").items() {
        lines.push(("question", question.get("question").text().into_owned()));
        for option in question.get("options").items() {
            let [label, description] = option.pick(["label", "description"]).map(Node::text);
            let separator = if description.is_empty() { "" } else { ": " };
            lines.push(("option", format!("{label}{separator}{description}")));
        }
    }
    lines
}

/// The commands that end a call's wait, each with a label.
pub fn commands(run: &RunId, call: &Call) -> Vec<(&'static str, String)> {
    let command = |verb, rest| {
        (
            verb,
            format!("runwarden {verb} {run} {}{rest}", call.call_id),
        )
    };
    match call.state {
        CallState::Approval => vec![command("approve", ""), command("deny", "")],
        CallState::Pending => vec![command("answer", " TEXT")],
        _ => Vec::new(),
    }
}
