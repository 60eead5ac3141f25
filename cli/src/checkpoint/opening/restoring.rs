//! Chooses the checkpoint to restore, and puts its folder, conversation and baseline in place.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use runwarden::protocol::Checkpoint;

use super::{Opening, Start, now};
use crate::checkpoint::{
    Lineage, archive::unpack::Failure, blocking, briefing::Workspace, conversation,
    manifest::Remembered, remote, scan::Scan, staging::Staged, warning,
};

impl Opening<'_> {
    /// Restores the newest checkpoint that is not damaged. Any other trouble ends the attempt,
    /// because going on from an older checkpoint would then throw a sound one away.
    pub(super) async fn restore(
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
        // This follows the last await, so that a restore that is cut short does not count as whole.
        self.enter(Some(newest));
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
            has_lost_work: is_same_chain,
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
}
