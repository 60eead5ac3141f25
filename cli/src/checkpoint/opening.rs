//! The start of a run: finds out where the folder stands, and restores a checkpoint if it should.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use runwarden::protocol::Checkpoint;
use tracing::debug;

use super::{
    Briefing, Lineage, Opened, Run,
    archive::unpack::Failure,
    blocking,
    briefing::Workspace,
    conversation,
    decision::{Decision, Found, decide},
    manifest::Remembered,
    places::STALE,
    remote,
    restore::Staged,
    scan::Scan,
    warning::{self, Warning},
};
use crate::{agents::Conversation, sync::lock, transfer::Remote};

/// How long an outage may last before the run starts without its checkpoint.
const PATIENCE: Duration = Duration::from_secs(600);
const NO_SAVING: &str = "This run saves no checkpoint, so that the thread's own are kept";

/// What the run starts from.
struct Start {
    /// `None` if it may not save.
    lineage: Option<Lineage>,
    remembered: Option<Remembered>,
    workspace: Workspace,
}

impl Start {
    /// The folder is used as it is, and nothing is known of it.
    const UNKNOWN: Self = Self {
        lineage: None,
        remembered: None,
        workspace: Workspace::Lost,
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
            workspace: if is_kept && !is_empty {
                Workspace::Kept
            } else {
                Workspace::Lost
            },
        }
    }

    /// Restores the newest checkpoint that is not damaged. Any other trouble ends the attempt,
    /// because going on from an older checkpoint would then throw a sound one away.
    async fn restore(
        &mut self,
        checkpoints: &[Checkpoint],
        aside: Option<PathBuf>,
    ) -> anyhow::Result<Start> {
        let newest = &*checkpoints[0].checkpoint_id;
        for (rank, checkpoint) in checkpoints.iter().enumerate() {
            let why = match self.stage(checkpoint).await {
                Ok(staged) => {
                    return self
                        .install(staged, checkpoint, newest, aside.as_deref())
                        .await;
                }
                Err(Failure::Passing(error)) => return Err(error),
                Err(Failure::Damaged(why)) => why,
            };
            let next = if rank + 1 < checkpoints.len() {
                "Going back to the one before it"
            } else {
                "There is none before it, so the run starts with the folder as it is"
            };
            let Checkpoint {
                checkpoint_id,
                run_id,
                ..
            } = checkpoint;
            let message =
                format!("the checkpoint {checkpoint_id} of {run_id} is damaged: {why}. {next}");
            self.warn(warning::DAMAGED, message);
        }
        // Nothing is left that a new checkpoint could destroy.
        let mut start = self.go_on(Some(newest), aside.is_none());
        if let Some(lineage) = &mut start.lineage {
            lineage.fingerprint = None;
        }
        Ok(start)
    }

    async fn stage(&self, checkpoint: &Checkpoint) -> Result<Staged, Failure> {
        let archive =
            remote::download(&self.remote, checkpoint, self.run.ledger.scratch()?).await?;
        let run = Arc::clone(self.run);
        blocking::run(move |token| Staged::new(&run.places, archive, token)).await
    }

    async fn install(
        &mut self,
        staged: Staged,
        checkpoint: &Checkpoint,
        newest: &str,
        aside: Option<&Path>,
    ) -> anyhow::Result<Start> {
        let run = self.run;
        // This is done on the supervisor's own thread, so that its exit cannot cut the moves short.
        run.ledger.clear()?;
        staged.move_in(&run.places, aside)?;
        self.enter(Some(newest));
        let manifest = staged.manifest().clone();
        let remembered = self.install_conversation(&staged).await;
        if let Some(aside) = aside {
            let message = format!(
                "the thread's folder did not continue its newest checkpoint, which {} saved. That is \
                 restored, and what the folder held is now in {}",
                checkpoint.run_id,
                aside.display()
            );
            self.warn(warning::STALE_FOLDER, message);
        }

        let is_same_chain = manifest.first_run_id == run.first_id;
        let places = run.places.clone();
        let baseline =
            blocking::run(move |_| is_same_chain.then(|| staged.install_baseline(&places)));
        if let Some(Err(error)) = baseline.await {
            let message = format!(
                "cannot restore the diff's baseline, so the diff will start here: {error:#}"
            );
            self.warn(warning::SKIPPED, message);
        }

        // After a fallback the newest checkpoint is of no use, so even an unchanged folder is saved.
        let mut fingerprint = None;
        if checkpoint.checkpoint_id == newest {
            fingerprint = self.fingerprint(remembered.as_ref()).await.ok();
        }
        if let Some(fingerprint) = &fingerprint {
            run.ledger.write_fingerprint(newest, fingerprint);
        }
        let here = run.places.folder.to_string_lossy().into_owned();
        Ok(Start {
            lineage: Some(Lineage {
                parent: Some(newest.to_owned()),
                fingerprint,
            }),
            remembered,
            workspace: Workspace::Restored {
                age: now().saturating_sub(Duration::from_millis(checkpoint.at.0)),
                moved: (manifest.folder != here).then_some([manifest.folder, here]),
            },
        })
    }

    /// Another agent's conversation is installed too, so that the next checkpoint still has it.
    async fn install_conversation(&mut self, staged: &Staged) -> Option<Remembered> {
        let run = self.run;
        let remembered = staged.manifest().remembered.clone()?;
        if let Err(error) = conversation::install(run, &remembered, &staged.conversation()).await {
            let message = format!("the folder is restored, but not the conversation: {error:#}");
            self.warn(warning::NO_CONVERSATION, message);
            return None;
        }
        if let Some(agent) = run
            .agent
            .as_ref()
            .filter(|agent| **agent != remembered.agent)
        {
            let message = format!(
                "the checkpoint's conversation is with {}, so {agent} starts a new one",
                remembered.agent
            );
            self.warn(warning::NO_CONVERSATION, message);
        }
        self.keep_note(run.ledger.write_conversation(&remembered));
        Some(remembered)
    }

    async fn fingerprint(&self, remembered: Option<&Remembered>) -> anyhow::Result<String> {
        let seed = match remembered {
            Some(remembered) => conversation::gather(self.run, remembered).await?.seed,
            None => Vec::new(),
        };
        let places = self.run.places.clone();
        blocking::run(move |_| {
            let scan = Scan::of(&places)?;
            scan.settle();
            Ok(scan.fingerprint(&seed))
        })
        .await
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
