//! Deletes runs, on request or by age, in steps that keep the object responsive.

use std::time::Duration;

use super::{Effect, Thread, commit::Transaction};
use crate::{
    engine::{
        fault::Result,
        run::Run,
        store::{Expiring, RunKey, Settled, Store},
    },
    protocol::{ErrorCode, RunId, Timestamp},
};

/// Each step forgets one run, or removes a bounded part of one.
const STEPS_AT_ONCE: usize = 8;
/// Removing a row is billed as writing one, and erasing all storage is not. So the rows of a thread's
/// last run wait this long for the index and the bucket to be told, after which all of it can go.
const ERASE_PATIENCE: Duration = Duration::from_secs(8);

impl<S: Store> Thread<S> {
    pub(super) fn delete(&mut self, id: &RunId) -> Result<()> {
        let run = self.run(id)?;
        let unfinished = if run.ending().is_none() {
            "the run has not ended; cancel it first"
        } else if run.settling().closure().is_none() {
            "the run's bridge is still open; cancel the run to close it"
        } else if !run.settling().is_cleaned_up() {
            "the run's clean-up has not succeeded yet"
        } else {
            self.forget(id)?;
            // The run is gone for every reader. The alarm removes whatever this leaves of it.
            let _ = self.expire();
            return Ok(());
        };
        Err(ErrorCode::NotSettled.because(unfinished))
    }

    pub(super) fn expiry(&self) -> Option<Timestamp> {
        match self.expiring.as_ref()? {
            Expiring::Forgotten(_) => Some(self.erase_by.unwrap_or(self.now)),
            Expiring::Settled { closed_at, .. } => self.app.config.retention.deadline(*closed_at),
        }
    }

    pub(super) fn expire(&mut self) -> Result<()> {
        for _ in 0..STEPS_AT_ONCE {
            match self
                .expiring
                .clone()
                .filter(|_| self.expiry().is_some_and(|at| at <= self.now))
            {
                None => break,
                Some(Expiring::Settled { id, .. }) => self.forget(&id)?,
                Some(Expiring::Forgotten(key)) => {
                    self.store.purge(key)?;
                    self.expiring = self.store.next_to_expire()?;
                    self.notice_if_empty();
                }
            }
        }
        Ok(())
    }

    pub(super) fn note_settled(&mut self, run: &Run) {
        let Some(Settled { closed_at, .. }) = run.settled() else {
            return;
        };
        let is_first = match &self.expiring {
            Some(Expiring::Settled {
                closed_at: first, ..
            }) => closed_at < *first,
            Some(Expiring::Forgotten(_)) => false,
            None => true,
        };
        if is_first {
            self.expiring = Some(Expiring::Settled {
                id: run.id().clone(),
                closed_at,
            });
        }
    }

    pub(super) fn notice_if_empty(&mut self) {
        if self.runs.is_empty()
            && (self.expiring.is_none() || self.erase_by.is_some())
            && self.trash.is_none()
            && self.outbox.deadline(self.now).is_none()
        {
            self.expiring = None;
            self.erase_by = None;
            self.effects.push(Effect::Emptied);
        }
    }

    fn forget(&mut self, id: &RunId) -> Result<()> {
        let mut transaction = Transaction::default();
        let key = self.load(id, &mut transaction)?;
        transaction.forgotten = Some(key);
        self.commit(transaction)?;
        self.catalogs.remove(&key);
        self.expiring = Some(Expiring::Forgotten(key));
        let newest = self.store.settled_runs(RunKey(u32::MAX), None, 1);
        let was_last = self.runs.is_empty() && newest.is_ok_and(|ids| ids.is_empty());
        self.erase_by = was_last.then(|| self.now + ERASE_PATIENCE);
        self.note_discarded();
        Ok(())
    }
}
