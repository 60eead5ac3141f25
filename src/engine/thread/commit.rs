//! Turns what an input did to the runs in memory into one transaction, or undoes it.

use std::collections::BTreeMap;

use super::{Effect, Thread, news::News};
use crate::engine::{
    fault::Result,
    mail::Mail,
    run::{Change, Output, Run, Step},
    store::{Document, RunKey, Store, StoredRun, Write},
};

#[derive(Default)]
pub(super) struct Transaction {
    touched: BTreeMap<RunKey, Touched>,
    pub documents: Vec<(RunKey, Document, String)>,
    pub forgotten: Option<RunKey>,
}

impl Transaction {
    /// How the runs that it has changed were before.
    pub fn earlier_states(&self) -> impl Iterator<Item = &Run> {
        self.touched
            .values()
            .filter_map(|touched| touched.before.as_ref())
    }
}

#[derive(Default)]
struct Touched {
    /// `None` for a new run.
    before: Option<Run>,
    output: Output,
}

/// A touched run's row, as it was and as it is to be.
struct Rows {
    before: Option<StoredRun>,
    after: StoredRun,
}

impl<S: Store> Thread<S> {
    pub(super) fn insert(&mut self, transaction: &mut Transaction, run: Run) {
        self.erase_by = None;
        transaction.touched.insert(run.key(), Touched::default());
        self.runs.insert(run.key(), run);
    }

    /// The only way in which a run changes.
    pub(super) fn touch<T>(
        &mut self,
        transaction: &mut Transaction,
        key: RunKey,
        change: impl FnOnce(&mut Run, &mut Step<'_>) -> T,
    ) -> Option<T> {
        let (run, mut step) = self.prepare(transaction, key)?;
        let result = change(run, &mut step);
        run.review(&mut step);
        Some(result)
    }

    /// This is apart from `touch` so that it is compiled once, and not for each closure.
    fn prepare<'a>(
        &'a mut self,
        transaction: &'a mut Transaction,
        key: RunKey,
    ) -> Option<(&'a mut Run, Step<'a>)> {
        let run = self.runs.get_mut(&key)?;
        let touched = transaction.touched.entry(key).or_insert_with(|| Touched {
            before: Some(run.clone()),
            output: Output::default(),
        });
        let step = Step {
            now: self.now,
            config: &self.app.config,
            judge: &*self.app.judge,
            output: &mut touched.output,
        };
        Some((run, step))
    }

    pub(super) fn commit(&mut self, mut transaction: Transaction) -> Result<()> {
        let forgotten = transaction.forgotten.and_then(|key| self.runs.remove(&key));
        let retried = self.start_retries(&mut transaction);
        self.advance_queue(&mut transaction);
        self.start_requests(&mut transaction);
        let mut news = News::new(&self.app.config, self.now);
        if let Some(run) = &forgotten {
            news.note_deleted(run.clone());
        }
        let stored = retried
            .and_then(|()| self.gather(&transaction, &mut news))
            .and_then(|rows| self.write(&transaction, &rows, &news.mail));
        if stored.is_ok() {
            news.mail
                .iter()
                .for_each(|mail| self.outbox.note_posted(mail));
            self.effects
                .extend(news.reports.into_iter().map(Effect::Report));
            self.effects
                .extend(forgotten.map(|run| Effect::Changed(run.id().clone())));
            for (key, touched) in transaction.touched {
                self.announce(key, touched);
            }
        } else {
            self.roll_back(transaction, forgotten);
        }
        self.evict_settled();
        stored?;
        // The input is stored, so it has succeeded. Mail that cannot be read now stays due.
        let _ = self.dispatch();
        Ok(())
    }

    /// Compares each touched run with how it was.
    fn gather(&mut self, transaction: &Transaction, news: &mut News) -> Result<Vec<Rows>> {
        let mut rows = Vec::new();
        for (key, touched) in &transaction.touched {
            let Some(run) = self.runs.get_mut(key) else {
                continue;
            };
            news.gather(touched.before.as_ref(), run, &touched.output, &self.store)?;
            let before = touched.before.as_ref().map(Run::stored);
            let mut after = run.stored();
            if before
                .as_ref()
                .is_some_and(|before| before.state != after.state)
            {
                run.keep_last_ping();
                after = run.stored();
            }
            rows.push(Rows { before, after });
        }
        Ok(rows)
    }

    fn write(&self, transaction: &Transaction, rows: &[Rows], mail: &[Mail]) -> Result<()> {
        let mut writes = Vec::new();
        for Rows { before, after } in rows {
            let key = after.key;
            let Some((run, Touched { output, .. })) =
                self.runs.get(&key).zip(transaction.touched.get(&key))
            else {
                continue;
            };
            let log_has_progress = output
                .rows
                .last()
                .is_some_and(|row| after.progress.fits_on(row));
            match before {
                None => writes.push(Write::InsertRun(after)),
                Some(before)
                    if before.state != after.state
                        || (!log_has_progress && before.progress != after.progress) =>
                {
                    writes.push(Write::UpdateRun(after, run.settled()));
                }
                Some(_) => {}
            }
            for (index, row) in output.rows.iter().enumerate() {
                let has_progress = log_has_progress && index + 1 == output.rows.len();
                writes.push(Write::Log(
                    key,
                    row,
                    has_progress.then_some(&after.progress),
                ));
            }
            writes.extend(output.changes.iter().filter_map(|change| match change {
                Change::CallMade(call) => Some(Write::InsertCall(key, call)),
                Change::CallMoved(number, state, outcome) => {
                    Some(Write::UpdateCall(key, *number, *state, outcome.as_ref()))
                }
                Change::MessageQueued(message) => Some(Write::InsertMessage(key, message)),
                Change::MessageMoved(number, change) => {
                    Some(Write::UpdateMessage(key, *number, change.state))
                }
                Change::Warned(_) | Change::Nudged(_) | Change::Trouble(..) => None,
            }));
            let was_open = before
                .as_ref()
                .is_some_and(|before| before.state.closure.is_none());
            if was_open && after.state.closure.is_some() && !after.spec.secrets.is_empty() {
                writes.push(Write::EraseDocument(key, Document::Secrets));
            }
        }
        let documents = transaction.documents.iter();
        writes.extend(documents.map(|(key, name, text)| Write::Document(*key, *name, text)));
        writes.extend(transaction.forgotten.map(Write::ForgetRun));
        writes.extend(mail.iter().map(Write::InsertMail));
        if writes.is_empty() {
            Ok(())
        } else {
            self.store.commit(&writes)
        }
    }

    fn roll_back(&mut self, transaction: Transaction, forgotten: Option<Run>) {
        self.runs.extend(forgotten.map(|run| (run.key(), run)));
        for (key, touched) in transaction.touched {
            self.runs.remove(&key);
            if let Some(mut run) = touched.before {
                run.handle_storage_failure(self.now);
                self.runs.insert(key, run);
            }
        }
    }

    fn announce(&mut self, key: RunKey, Touched { before, output }: Touched) {
        let Some(run) = self.runs.get(&key) else {
            return;
        };
        let id = || run.id().clone();
        if !output.rows.is_empty() {
            self.effects.push(Effect::Logged(id(), output.rows));
        }
        for change in output.changes {
            if let Change::CallMoved(number, _, Some(outcome)) = change {
                self.effects.push(Effect::Answered(id(), number, outcome));
            }
        }
        if before.is_some_and(|before| run.looks_different_from(&before)) {
            self.effects.push(Effect::Changed(id()));
            self.effects
                .extend((!run.wants_stream()).then(|| Effect::AbortStream(id())));
        }
        self.effects.extend(
            output
                .tasks
                .into_iter()
                .map(|task| Effect::Start(id(), task)),
        );
    }

    fn evict_settled(&mut self) {
        for key in self.keys(&|run| run.settled().is_some()) {
            self.catalogs.remove(&key);
            if let Some(run) = self.runs.remove(&key) {
                self.note_settled(&run);
            }
        }
    }
}
