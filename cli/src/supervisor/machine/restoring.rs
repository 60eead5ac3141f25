//! The state in which the folder is made ready, and which decides what conversation the agent continues.

use super::{io::Output, outbox::Outbox, plan::Plan};
use crate::checkpoint::Opened;

const STEP: &str = "looking for a checkpoint to restore";

/// Every run opens its folder, since a retry needs its briefing even without checkpoints.
pub fn start(plan: &Plan<'_>, outbox: &mut Outbox) {
    if plan.handover.checkpoint.is_some() {
        outbox.events().start_step(STEP);
    }
    let recalled = plan.resume.clone();
    outbox.push(Output::OpenFolder { recalled });
}

/// Puts what was found into the plan.
pub fn finish(opened: Opened, plan: &mut Plan<'_>, outbox: &mut Outbox) {
    for warning in opened.warnings {
        outbox.warn(warning.code, warning.message);
    }
    outbox.events().end_step(STEP);
    plan.briefing = opened.briefing;
    let is_named_by_person = plan.resume.is_some() && !plan.remembers_conversation;
    if !is_named_by_person {
        plan.remembers_conversation |= opened.resume.is_some();
        plan.resume = opened.resume;
        // The note must match the folder, even if a stage now fails.
        if opened.is_restored {
            outbox.push(match plan.resume.clone() {
                Some(conversation) => Output::SaveConversation(conversation),
                None => Output::ForgetConversation,
            });
        }
    }
    let lost = plan.lost_conversation.take();
    if let Some(why) = lost.filter(|_| plan.resume.is_none()) {
        warn_of_loss(&why, outbox);
        // Otherwise a run that fails before its agent starts would leave it for the next.
        outbox.push(Output::ForgetConversation);
    }
}

pub fn warn_of_loss(why: &str, outbox: &mut Outbox) {
    let message = format!("{why}; a new conversation starts from this run's messages");
    outbox.warn("conversation.lost", message);
}
