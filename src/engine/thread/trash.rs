//! Removes discarded files from the bucket. A file's row stays in the trash until the bucket has
//! confirmed, so that no outage or restart can leave an object that nothing knows of.

use std::time::Duration;

use super::{Effect, Thread};
use crate::engine::{
    fault::Result,
    files::StoredFile,
    report::Report,
    retry::Retry,
    store::{FileFilter, Shelf, Store, Write},
};

/// How long the bucket has for one batch.
pub(crate) const REMOVAL_LIMIT: Duration = Duration::from_secs(60);
/// Each unfinished upload in a batch takes a request of its own.
const BATCH: usize = 100;
/// A removal is never given up, since the bytes would be billed for ever.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

impl<S: Store> Thread<S> {
    pub(super) fn load_trash(&mut self) -> Result<()> {
        let first = self.store.files(Shelf::Trash, FileFilter::First(1))?.pop();
        self.trash = first.map(|file| file.removal.unwrap_or(Retry::new(self.now)));
        Ok(())
    }

    /// Call this after a transaction that may have put files in the trash.
    pub(super) fn note_discarded(&mut self) {
        self.trash.get_or_insert(Retry::new(self.now));
        // If the trash cannot be read now, it stays due.
        let _ = self.empty_trash();
    }

    /// Starts on the next batch, if that is due. One that has never reported back is due again.
    pub(super) fn empty_trash(&mut self) -> Result<()> {
        let Some(retry) = self.trash.as_mut().filter(|retry| retry.due <= self.now) else {
            return Ok(());
        };
        let files = self.store.files(Shelf::Trash, FileFilter::First(BATCH))?;
        if files.is_empty() {
            self.trash = None;
            self.notice_if_empty();
        } else {
            retry.begin(self.now + 2 * REMOVAL_LIMIT);
            self.effects.push(Effect::RemoveFiles(files));
        }
        Ok(())
    }

    pub(super) fn note_removal(
        &mut self,
        files: Vec<StoredFile>,
        result: Result<(), String>,
    ) -> Result<()> {
        let retry = self.trash.get_or_insert(Retry::new(self.now));
        retry.fail(self.now, LONGEST_WAIT);
        let Err(error) = result else {
            let deletions = (files.iter()).map(|file| Write::DeleteFile(Shelf::Trash, &file.id));
            self.store.commit(&deletions.collect::<Vec<_>>())?;
            *retry = Retry::new(self.now);
            return self.empty_trash();
        };
        let Some(mut first) = files.into_iter().next() else {
            return Ok(());
        };
        self.effects.push(Effect::Report(Report::DeliveryFailed {
            run_id: first.run_id.clone(),
            target: "files",
            attempt: Some(retry.attempts),
            error,
            retrying: Some(true),
        }));
        // The first row keeps the count, or every hibernation would start the backoff afresh.
        first.removal = Some(retry.clone());
        self.store.commit(&[Write::PutFile(Shelf::Trash, &first)])
    }
}
