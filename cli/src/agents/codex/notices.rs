//! Troubles that Codex reports in the same words over both of its protocols.

use runwarden::protocol::scan::Node;

use crate::{
    agents::driver::PERMISSION_DENIED,
    events::{Conclusion, Events},
};

pub fn is_lost_conversation(text: &str) -> bool {
    text.contains("no rollout found for thread id")
}

/// Warns if this line of stderr reports a refusal. On stdout that looks like any other failed call.
pub fn warn_of_refusal(line: &str, events: &mut Events) {
    const SIGNS: [&str; 3] = [
        "approval request failed",
        "approval settings",
        "approval policy",
    ];
    if let Some((_, why)) = line.split_once("codex_core::tools::router: error=")
        && SIGNS.iter().any(|sign| why.contains(sign))
    {
        let message = format!("codex was refused a command or an edit: {why}");
        events.warn(PERMISSION_DENIED, &message);
    }
}

/// How a turn with this `error` has ended.
pub fn failure(error: Node<'_>) -> Conclusion {
    let message = error.get("message").string();
    Conclusion::failure("agent_error", message.as_deref().unwrap_or("codex failed"))
}
