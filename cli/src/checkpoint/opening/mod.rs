//! The start of a run: finds out where the folder stands, and restores a checkpoint if it should.

mod restoring;

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use tracing::debug;

use super::{
    Briefing, Lineage, Opened, Run,
    briefing::Workspace,
    decision::{Decision, Found, decide},
    manifest::Remembered,
    remote,
    warning::{self, Warning},
};
use crate::{agents::Conversation, state::STALE, sync::lock, transfer::Remote};

/// How long an outage may last before the run starts without its checkpoint.
const PATIENCE: Duration = Duration::from_secs(600);
const NO_SAVING: &str = "This run saves no checkpoint, so that the thread's own are kept";

/// What the run starts from.
struct Start {
    /// `None` if it may not save.
    lineage: Option<Lineage>,
    remembered: Option<Remembered>,
    workspace: Workspace,
    /// Whether an earlier run of this chain of retries has worked on these files.
    has_lost_work: bool,
}

impl Start {
    /// The folder is used as it is, and nothing is known of it.
    const UNKNOWN: Self = Self {
        lineage: None,
        remembered: None,
        workspace: Workspace::Lost,
        has_lost_work: false,
    };
}

struct Opening<'a> {
    run: &'a Arc<Run>,
    remote: Remote,
    warnings: Vec<Warning>,
}

pub(super) async fn open(run: &Arc<Run>, recalled: Option<Conversation>) -> Opened {
    let mut opening = Opening {
        run,
        remote: remote::connect(&run.endpoint, Some(PATIENCE)),
        warnings: Vec::new(),
    };
    let start = opening.start().await.unwrap_or_else(|error| {
        let warning = if run.is_enabled {
            let message = format!("cannot restore a checkpoint: {error:#}. {NO_SAVING}");
            Warning::new(warning::UNRESTORED, message)
        } else {
            Warning::caused(warning::UNNOTED, "cannot keep a note", &error)
        };
        opening.warnings.push(warning);
        Start::UNKNOWN
    });

    let is_restored = matches!(start.workspace, Workspace::Restored { .. });
    let own = start.remembered.as_ref();
    let own = own.filter(|own| Some(&own.agent) == run.agent.as_ref());
    let found = own.map(|own| own.conversation.clone());
    let resume = match (run.owns_folder, is_restored) {
        // What `serve` recalls is older than a checkpoint that it had to restore.
        (true, true) => found,
        (true, false) => recalled,
        (false, _) => recalled.or(found),
    };
    let resumed = own.filter(|own| {
        resume
            .as_ref()
            .is_some_and(|it| it.id == own.conversation.id)
    });
    let held = resumed.and_then(|own| own.messages_of(&run.first_id));
    let briefing = run.is_retry.then(|| Briefing {
        workspace: start.workspace,
        carried: run.carried.len(),
        held: held.map(<[_]>::to_vec),
    });
    let mut state = lock(&run.state);
    state.lineage = start.lineage;
    state.remembered = start.remembered;
    Opened {
        resume,
        is_restored,
        has_lost_work: start.has_lost_work,
        briefing,
        warnings: opening.warnings,
    }
}

impl Opening<'_> {
    async fn start(&mut self) -> anyhow::Result<Start> {
        let run = self.run;
        let _turn = run.ledger.take_turn().await?;
        let (presence, is_in_use) = run.ledger.join()?;
        lock(&run.state).presence = Some(presence);
        let checkpoints = if run.is_enabled {
            remote::list(&self.remote).await?
        } else {
            Vec::new()
        };
        // A folder that cannot be read to its end may hold anything.
        let is_empty = run.places.is_empty().unwrap_or(false);
        let Some(newest) = checkpoints.first() else {
            return Ok(self.go_on(None, is_empty));
        };
        let position = run.ledger.position();
        let found = Found {
            is_empty,
            is_current: position.continues(&newest.checkpoint_id, newest.run_id.as_str()),
            is_in_use,
            is_ours: run.owns_folder,
        };
        let decision = decide(found);
        debug!(
            ?found,
            ?decision,
            "compared the folder with the newest checkpoint"
        );
        match decision {
            Decision::Continue => Ok(self.go_on(Some(&newest.checkpoint_id), is_empty)),
            Decision::Restore => self.restore(&checkpoints, None).await,
            Decision::Replace => self.restore(&checkpoints, Some(self.aside())).await,
            Decision::LeaveAlone => {
                let obstacle = if is_in_use {
                    "another run is using it"
                } else {
                    "it is not empty"
                };
                let message = format!(
                    "the folder does not continue the thread's newest checkpoint, which {} saved, \
                     and that cannot be restored because {obstacle}. {NO_SAVING}. Start in an empty \
                     folder to go on from it, or use another thread",
                    newest.run_id
                );
                self.warn(warning::STALE_FOLDER, message);
                Ok(Start::UNKNOWN)
            }
        }
    }

    /// The run works on in the folder as it is, and its first checkpoint follows `parent`.
    fn go_on(&mut self, parent: Option<&str>, is_empty: bool) -> Start {
        let run = self.run;
        let position = run.ledger.position();
        let is_kept = run
            .retry_of
            .as_ref()
            .is_some_and(|earlier| position.has_seen(earlier));
        let has_lost_work = is_kept && !is_empty;
        self.enter(parent);
        Start {
            lineage: run.is_enabled.then(|| Lineage {
                parent: parent.map(str::to_owned),
                fingerprint: parent.and_then(|id| run.ledger.fingerprint(id)),
            }),
            // Without checkpoints, only a retry continues the conversation of the run before it.
            remembered: run
                .ledger
                .conversation()
                .filter(|_| run.is_enabled || is_kept),
            has_lost_work,
            workspace: if has_lost_work {
                Workspace::Kept
            } else {
                Workspace::Lost
            },
        }
    }

    fn enter(&mut self, base: Option<&str>) {
        let ledger = &self.run.ledger;
        let mut position = ledger.position();
        position.enter(&self.run.id, base.map(str::to_owned));
        self.keep_note(ledger.write_position(&position));
    }

    /// Where a stale folder's contents go: a name that says which folder they came from, and when.
    fn aside(&self) -> PathBuf {
        let places = &self.run.places;
        let name = places.folder.file_name().unwrap_or_default().display();
        let name = format!("{name}-{}", now().as_millis());
        places.state.join(STALE).join(name)
    }

    fn keep_note(&mut self, written: anyhow::Result<()>) {
        if let Err(error) = written {
            let warning = Warning::caused(warning::UNNOTED, "cannot keep a note", &error);
            self.warnings.push(warning);
        }
    }

    fn warn(&mut self, code: &'static str, message: String) {
        self.warnings.push(Warning::new(code, message));
    }
}

fn now() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
}
