//! Saves a checkpoint, if anything has changed since the last.

use std::{fs::File, sync::Arc, time::Duration};

use runwarden::protocol::{ErrorCode, NewUpload, limits};
use tracing::debug;

use super::{
    Lineage, Moment, Run, blocking,
    capture::{Capture, Captured},
    conversation::{self, Gathered, Killed},
    manifest::{self, Manifest},
    remote,
    warning::{self, Warning},
};
use crate::{names, sync::lock, transfer::Failure};

/// An agent confirms a message a moment before it writes it down. A checkpoint waits this long, so
/// that its manifest does not claim a message that its files lack.
const WRITING_TIME: Duration = Duration::from_secs(1);
const NOT_SAVED: &str = "no checkpoint was saved";

pub(super) async fn save(run: &Arc<Run>, moment: Moment) -> Vec<Warning> {
    let Some(lineage) = lock(&run.state).lineage.clone() else {
        return Vec::new();
    };
    let mut remembered = lock(&run.state).remembered.clone();
    let noted_at = lock(&run.state).noted_at;
    if let Some(noted_at) = noted_at.filter(|_| moment == Moment::Interval) {
        tokio::time::sleep_until(noted_at + WRITING_TIME).await;
    }

    let mut warnings = Vec::new();
    let mut gathered = Gathered::default();
    if let Some(known) = &remembered {
        match conversation::gather(run, known).await {
            Ok(found) => gathered = found,
            // The run is ending, and the last save follows.
            Err(error) if moment == Moment::Interval && error.is::<Killed>() => return warnings,
            Err(error) => {
                let earlier = conversation::gather_earlier(&run.ledger, known).await;
                // An agent that has not yet read its first message may have written nothing.
                if known.holds.is_some() {
                    let what = match earlier {
                        Some(_) => {
                            "the checkpoint has the agent's conversation only as it was earlier"
                        }
                        None => "the checkpoint lacks the agent's conversation",
                    };
                    warnings.push(Warning::caused(warning::NO_CONVERSATION, what, &error));
                }
                let (held, found) = earlier.unzip();
                remembered = held;
                gathered = found.unwrap_or_default();
            }
        }
    }

    let capture = Capture {
        places: run.places.clone(),
        manifest: Manifest {
            version: manifest::VERSION,
            first_run_id: run.first_id.clone(),
            folder: run.places.folder.to_string_lossy().into_owned(),
            remembered,
        },
        conversation: gathered,
        limit: limits::CHECKPOINT_BYTES,
    };
    let shared = Arc::clone(run);
    let known = lineage.fingerprint;
    let captured = blocking::run(move |token| {
        capture.if_changed(known.as_deref(), shared.ledger.scratch()?, token)
    });
    match captured.await {
        Ok(Captured::Unchanged) => debug!("nothing has changed since the last checkpoint"),
        Ok(Captured::TooLarge(warning)) => warnings.push(warning),
        Ok(Captured::Archive {
            file,
            fingerprint,
            flaws,
        }) => match upload(run, &file, lineage.parent).await {
            Ok(id) => {
                debug!(id, "saved a checkpoint");
                run.ledger.write_fingerprint(&id, &fingerprint);
                lock(&run.state).lineage = Some(Lineage {
                    parent: Some(id),
                    fingerprint: Some(fingerprint),
                });
                warnings.extend(flaws);
            }
            Err(failure) => warnings.push(explain(run, &failure)),
        },
        Err(error) => warnings.push(Warning::caused(warning::UNSAVED, NOT_SAVED, &error)),
    }
    warnings
}

/// Returns the new checkpoint's id.
async fn upload(run: &Run, file: &File, parent: Option<String>) -> Result<String, Failure> {
    let remote = remote::connect(&run.endpoint, None);
    let send = async |parent: Option<String>| {
        let file = file.try_clone().map_err(Failure::File)?;
        let describe = |size| NewUpload::checkpoint(size, parent);
        Ok(remote.upload(file, &names::id(), describe).await?.id)
    };
    let first: Result<String, Failure> = send(parent.clone()).await;
    if !first.as_ref().is_err_and(is_stale) {
        return first;
    }
    // An earlier save of this run may have become whole after it was given up.
    let newest = remote::list(&remote)
        .await
        .unwrap_or_default()
        .into_iter()
        .next();
    match newest.filter(|newest| newest.run_id.as_str() == run.id) {
        Some(own) if Some(&own.checkpoint_id) != parent.as_ref() => {
            send(Some(own.checkpoint_id)).await
        }
        _ => first,
    }
}

fn is_stale(failure: &Failure) -> bool {
    failure.code() == Some(ErrorCode::StaleCheckpoint)
}

/// After a refusal that will not pass, the run stops saving.
fn explain(run: &Run, failure: &Failure) -> Warning {
    let why = match failure.code() {
        Some(ErrorCode::StaleCheckpoint) => "a later run has taken over the thread's checkpoints",
        Some(ErrorCode::Closed | ErrorCode::NotConfigured) => "the coordinator takes none",
        Some(ErrorCode::TooLarge) => {
            return Warning::new(warning::TOO_LARGE, format!("{NOT_SAVED}: {failure}"));
        }
        _ => return Warning::new(warning::UNSAVED, format!("{NOT_SAVED}: {failure}")),
    };
    lock(&run.state).lineage = None;
    let message = format!("this run saves no more checkpoints, because {why}: {failure}");
    Warning::new(warning::REFUSED, message)
}
