//! The supervisor's last step: sending the exit, or keeping the spool if that cannot be done.

use std::{io::IsTerminal, time::Duration};

use anyhow::bail;
use runwarden::protocol::Status;
use tokio::time::Instant;

use super::{
    claim::Claim,
    job::Job,
    machine::{Ending, Failure, OVERRUN},
};
use crate::{
    link::{Delivery, kept_spool},
    process::Interrupts,
    terminal::say,
};

/// How long to wait at the end for a terminal that is not taking any output.
const SCREEN_PATIENCE: Duration = Duration::from_secs(2);

/// Delivers the remaining events and the exit, or else keeps the spool. Returns the exit code.
pub async fn settle(
    job: &Job,
    claim: &Claim,
    mut ending: Ending,
    deliver_by: Option<Instant>,
    interrupts: &mut Interrupts,
) -> anyhow::Result<u8> {
    let journal = claim.journal();
    // Even a run that went well has failed if some of its events were lost.
    match journal.failure() {
        Some(why) if claim.is_outcome_stored() => {
            say(format_args!(
                "warning: events after the run's end were lost: {why}"
            ));
        }
        Some(why) => ending = ending.overruled_by(Failure::of_supervisor("spool_failed", why)),
        None => {}
    }
    journal.seal(ending.exit());
    let patience = job.tuning.teardown_timeout;
    let interrupted = Delivery::Stuck("interrupted".to_owned());
    let delivery = match deliver_by {
        None => interrupted,
        Some(deadline) => tokio::select! {
            delivery = claim.link().delivered(deadline, patience) => delivery,
            _ = interrupts.next() => interrupted,
        },
    };
    journal.flush_screen(patience.min(SCREEN_PATIENCE));
    report(job, claim, &ending);
    match delivery {
        Delivery::Done => journal.spool().remove(),
        Delivery::Stuck(why) => {
            let how = kept_spool::keep(journal, &job.access.agent_token)?;
            say(format_args!("warning: {OVERRUN}: {why}; {how}"));
        }
        Delivery::Refused(why) => {
            let folder = journal.spool().folder().to_owned();
            bail!("{why}; what was not sent is in {}", folder.display());
        }
    }
    Ok(ending.exit_code)
}

/// Says on stderr how the run ended, where the events on stdout may not have shown it.
fn report(job: &Job, claim: &Claim, ending: &Ending) {
    let id = &claim.record().run_id;
    let is_shown = !job.quiet && std::io::stdout().is_terminal();
    match (
        ending.conclusion.error(),
        claim.link().ack().map(|ack| ack.status),
    ) {
        (Some(error), _) if !is_shown => {
            say(format_args!("run {id}: {}: {}", error.code, error.message));
        }
        (None, Some(Status::Failed | Status::Aborted)) => {
            say(format_args!(
                "run {id} had ended before the agent succeeded; `runwarden show` says why"
            ));
        }
        _ => {}
    }
}
