//! Lists and finds a run's artifacts and the thread's checkpoints. Only whole ones are shown.

use std::borrow::Cow;

use super::Thread;
use crate::{
    engine::{
        fault::Result,
        files::StoredFile,
        run::Run,
        store::{FileFilter, Shelf, Store},
        text::quote,
    },
    protocol::{Artifacts, Checkpoints, ErrorCode, RunId},
};

impl<S: Store> Thread<S> {
    pub fn artifacts(&self, id: &RunId) -> Result<Artifacts> {
        let shelf = Shelf::Run(self.run(id)?.key());
        let files = self.store.files(shelf, FileFilter::All)?;
        Ok(Artifacts {
            artifacts: files.iter().filter_map(StoredFile::as_artifact).collect(),
        })
    }

    pub fn artifact(&self, id: &RunId, name: &str) -> Result<StoredFile> {
        let shelf = Shelf::Run(self.run(id)?.key());
        let files = self.store.files(shelf, FileFilter::Name(Some(name)))?;
        files.into_iter().find(StoredFile::is_whole).ok_or_else(|| {
            ErrorCode::NotFound.because(format!("the run has no artifact {}", quote(name)))
        })
    }

    pub fn checkpoints(&self, id: &RunId, instance: Option<&str>) -> Result<Checkpoints> {
        self.run_with_files(id, instance)?;
        let files = self.whole_checkpoints()?;
        Ok(Checkpoints {
            checkpoints: files.iter().filter_map(StoredFile::as_checkpoint).collect(),
        })
    }

    pub fn checkpoint(
        &self,
        id: &RunId,
        instance: Option<&str>,
        checkpoint_id: &str,
    ) -> Result<StoredFile> {
        self.run_with_files(id, instance)?;
        let filter = FileFilter::Id(checkpoint_id);
        (self.store.files(Shelf::Checkpoints, filter)?.pop())
            .ok_or_else(|| ErrorCode::NotFound.because("the thread has no such checkpoint"))
    }

    /// The run, if this agent may hand in its files and read the thread's checkpoints.
    pub(super) fn run_with_files(
        &self,
        id: &RunId,
        instance: Option<&str>,
    ) -> Result<Cow<'_, Run>> {
        let run = self.run(id)?;
        run.presence().check_claim(instance)?;
        if !run.takes_files() {
            return Err(ErrorCode::Closed.because("the run was cancelled by force"));
        }
        Ok(run)
    }

    /// The newest comes first. There are two at most.
    pub(super) fn whole_checkpoints(&self) -> Result<Vec<StoredFile>> {
        let mut files = self.store.files(Shelf::Checkpoints, FileFilter::All)?;
        if matches!(files.as_slice(), [first, second] if first.at < second.at) {
            files.reverse();
        }
        Ok(files)
    }
}
