//! What a run has to do without, because its coordinator or its agent cannot give it.

use super::{
    ending::Failure,
    io::Output,
    outbox::Outbox,
    plan::{Plan, Storage},
};
use crate::agents::Permissions;

const CANNOT_ASK: &str =
    "this coordinator is too old for the permissions `ask`; update it, or use `deny` or `allow`";
const UNBOUND: &str =
    "the coordinator has no R2 bucket bound as FILES, so no artifact, diff or checkpoint is stored";

/// Takes out of the plan what cannot work, and says so. It fails if the run cannot do without it.
pub fn adapt(plan: &mut Plan<'_>, outbox: &mut Outbox) -> Result<(), Failure> {
    let mut too_old_to = Vec::new();
    if plan.agent.is_two_way() && !plan.has_inbox {
        if plan.wiring.permissions == Permissions::Ask {
            plan.handover.finish = None;
            plan.handover.drop_files();
            return Err(Failure::of_supervisor("not_supported", CANNOT_ASK));
        }
        too_old_to.push("pass messages to the agent");
    }
    match plan.storage {
        Storage::Ready => {}
        Storage::Unbound if plan.handover.has_files() => {
            outbox.warn("files.not_configured", UNBOUND.to_owned());
        }
        Storage::Unbound => {}
        Storage::TooOld => {
            if plan.handover.has_files() {
                too_old_to.push("store artifacts, diffs and checkpoints");
            }
            if plan.handover.finish.is_some() {
                too_old_to.push("wait for `finish`");
            }
        }
    }
    if plan.storage != Storage::Ready {
        plan.handover.drop_files();
    }
    if !too_old_to.is_empty() {
        let text = format!(
            "warning: this coordinator is too old to {}",
            too_old_to.join(", or to ")
        );
        outbox.push(Output::Say(text));
    }
    if plan.has_budget && !plan.agent.has_live_usage() {
        let message = format!(
            "{} may report its usage only at the end of a turn, or never, so it can spend more than the budget",
            plan.agent.name()
        );
        outbox.warn("budget.not_live", message);
    }
    Ok(())
}
