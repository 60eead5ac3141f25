//! Takes in artifacts and checkpoints: who may hand one in, the limits, and what each replaces.

use super::Thread;
use crate::{
    engine::{
        fault::{Fault, Result},
        files::{StoredFile, UploadInput, UploadStep},
        run::Run,
        store::{FileFilter, Shelf, Store, Write},
        text,
    },
    protocol::{ErrorCode, NewUpload, RunId, Timestamp, limits},
};

impl<S: Store> Thread<S> {
    pub(super) fn upload(
        &mut self,
        id: &RunId,
        instance: Option<&str>,
        input: UploadInput<'_>,
    ) -> Result<StoredFile> {
        let run = self.run_with_files(id, instance)?.into_owned();
        match input {
            UploadInput::Start {
                request,
                key,
                fresh_id,
            } => self.start_upload(&run, request, key, fresh_id),
            UploadInput::Step(upload_id, step) => {
                let file = self.find_upload(&run, FileFilter::Id(upload_id))?;
                self.advance_upload(&run, file.ok_or_else(no_upload)?, step)
            }
        }
    }

    fn start_upload(
        &mut self,
        run: &Run,
        request: NewUpload,
        key: Option<String>,
        fresh_id: String,
    ) -> Result<StoredFile> {
        let key = key.ok_or_else(|| Fault::invalid("Idempotency-Key: it is required"))?;
        let file = StoredFile::start(fresh_id, run.id().clone(), key, request, self.now)?;
        let earlier = self.find_upload(run, FileFilter::Key(&file.key))?;
        if (earlier.as_ref()).is_some_and(|earlier| earlier.request != file.request) {
            return Err(ErrorCode::IdempotencyConflict
                .because("this Idempotency-Key was used with another upload"));
        }
        if file.name().is_none() && !earlier.as_ref().is_some_and(StoredFile::is_whole) {
            self.check_checkpoint(run, &file)?;
        }
        if let Some(earlier) = earlier.filter(|earlier| !earlier.is_too_old_to_resume(self.now)) {
            return Ok(earlier);
        }
        self.check_artifact_limits(run, &file)?;
        // A run has one unfinished upload for each name, and one for a checkpoint. That bounds them.
        let shelf = Shelf::Run(run.key());
        let mut abandoned = self.store.files(shelf, FileFilter::Name(file.name()))?;
        abandoned.retain(|other| !other.is_whole());
        self.shelve(&[Write::PutFile(shelf, &file)], shelf, &abandoned)?;
        Ok(file)
    }

    fn advance_upload(
        &mut self,
        run: &Run,
        mut file: StoredFile,
        step: UploadStep,
    ) -> Result<StoredFile> {
        let before = file.clone();
        match step {
            UploadStep::Opened(multipart) => {
                if file.needs_opening() {
                    file.multipart = Some(multipart);
                }
            }
            UploadStep::SendingPart { number, bytes } => file.check_part(number, bytes)?,
            UploadStep::PartStored { number, tag } => file.set_part(number, tag),
            UploadStep::Finishing(sha256) => self.check_finish(run, &file, &sha256)?,
            UploadStep::Finished(sha256) => {
                self.check_finish(run, &file, &sha256)?;
                if !file.is_whole() {
                    return self.finish_upload(run, file, &sha256);
                }
            }
            UploadStep::Lost if file.is_whole() => {}
            UploadStep::Lost => {
                self.shelve(&[], Shelf::Run(run.key()), &[file])?;
                return Err(no_upload());
            }
        }
        if file != before {
            (self.store).commit(&[Write::PutFile(Shelf::Run(run.key()), &file)])?;
        }
        Ok(file)
    }

    /// A checkpoint that is stale can never be finished, so its parts are discarded.
    fn check_finish(&mut self, run: &Run, file: &StoredFile, sha256: &str) -> Result<()> {
        if file.name().is_none()
            && !file.is_whole()
            && let Err(fault) = self.check_checkpoint(run, file)
        {
            if fault.code == ErrorCode::StaleCheckpoint {
                self.shelve(&[], Shelf::Run(run.key()), std::slice::from_ref(file))?;
            }
            return Err(fault);
        }
        file.check_finish(sha256)
    }

    fn finish_upload(
        &mut self,
        run: &Run,
        mut file: StoredFile,
        sha256: &str,
    ) -> Result<StoredFile> {
        let own = Shelf::Run(run.key());
        if file.name().is_some() {
            let mut replaced = self.store.files(own, FileFilter::Name(file.name()))?;
            replaced.retain(|other| other.id != file.id);
            file.finish(sha256, self.now);
            self.shelve(&[Write::PutFile(own, &file)], own, &replaced)?;
            return Ok(file);
        }
        let earlier = self.whole_checkpoints()?;
        // Checkpoints are ordered by their times, so no two may have the same.
        let soonest = earlier.first().map_or(0, |parent| parent.at.0 + 1);
        file.finish(sha256, self.now.max(Timestamp(soonest)));
        let writes = [
            Write::DeleteFile(own, &file.id),
            Write::PutFile(Shelf::Checkpoints, &file),
        ];
        let dropped = earlier.get(1..).unwrap_or_default();
        self.shelve(&writes, Shelf::Checkpoints, dropped)?;
        Ok(file)
    }

    /// One of the run's uploads, finished or not.
    fn find_upload(&self, run: &Run, filter: FileFilter<'_>) -> Result<Option<StoredFile>> {
        if let Some(file) = self.store.files(Shelf::Run(run.key()), filter)?.pop() {
            return Ok(Some(file));
        }
        let mut checkpoints = self.store.files(Shelf::Checkpoints, filter)?.into_iter();
        Ok(checkpoints.find(|file| file.run_id == *run.id()))
    }

    /// An artifact takes the place of any other with its name, so those do not count against it.
    fn check_artifact_limits(&self, run: &Run, file: &StoredFile) -> Result<()> {
        let Some(name) = file.name() else {
            return Ok(());
        };
        let others = self.store.artifacts_except(run.key(), name)?;
        let limit = if others.count >= limits::ARTIFACTS {
            format!("{} files", limits::ARTIFACTS)
        } else if others.bytes + file.size() > limits::ARTIFACT_BYTES {
            text::size(limits::ARTIFACT_BYTES)
        } else {
            return Ok(());
        };
        Err(ErrorCode::TooLarge.because(format!(
            "the run's artifacts would be over the limit of {limit}"
        )))
    }

    /// Refuses a checkpoint that could take the place of newer work.
    fn check_checkpoint(&self, run: &Run, file: &StoredFile) -> Result<()> {
        let stale = |why: &str| Err(ErrorCode::StaleCheckpoint.because(why));
        let Some(turn) = run.turn() else {
            return stale("the run has not left its thread's queue");
        };
        let unsettled = self.runs.values();
        let mut turns = (unsettled.filter_map(|other| Some((other.turn()?, other.key()))))
            .chain(self.store.last_settled_turn(turn)?);
        if turns.any(|other| other > (turn, run.key())) {
            return stale("a later run has started on the thread");
        }
        let checkpoints = self.whole_checkpoints()?;
        if checkpoints.first().map(|newest| &newest.id) != file.request.parent.as_ref() {
            return stale("parent: it is not the thread's newest checkpoint");
        }
        Ok(())
    }

    /// Makes the writes and discards some files of a shelf, in one transaction.
    fn shelve(
        &mut self,
        writes: &[Write<'_>],
        shelf: Shelf,
        unwanted: &[StoredFile],
    ) -> Result<()> {
        let discards = (unwanted.iter()).map(|file| Write::DiscardFile(shelf, &file.id));
        let writes: Vec<_> = writes.iter().copied().chain(discards).collect();
        self.store.commit(&writes)?;
        if !unwanted.is_empty() {
            self.note_discarded();
        }
        Ok(())
    }
}

fn no_upload() -> Fault {
    ErrorCode::NotFound.because("there is no such upload, or it was given up; start it again")
}
