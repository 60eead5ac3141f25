//! Turns what an input did to the runs in memory into one transaction, or undoes it.

use std::collections::BTreeMap;

use super::{Mail, Signal, Thread, reports};
use crate::{
    engine::{
        fault::Result,
        run::{Change, Effects, Run, RunKey, Step},
        store::{Document, Store, Write},
    },
    protocol::Timestamp,
};

#[derive(Default)]
pub(super) struct Transaction {
    touched: BTreeMap<RunKey, Touched>,
    pub documents: Vec<(RunKey, Document, String)>,
    pub forgotten: Option<RunKey>,
}

struct Touched {
    /// `None` for a new run.
    before: Option<Run>,
    effects: Effects,
}

impl<S: Store> Thread<S> {
    pub(super) fn begin(&mut self, now: Timestamp) -> Transaction {
        self.now = self.now.max(now);
        Transaction::default()
    }

    pub(super) fn insert(&mut self, transaction: &mut Transaction, run: Run) {
        transaction.touched.insert(
            run.key,
            Touched {
                before: None,
                effects: Effects::default(),
            },
        );
        self.runs.insert(run.key, run);
    }

    /// The only way in which a run changes.
    pub(super) fn touch<T>(
        &mut self,
        transaction: &mut Transaction,
        key: RunKey,
        input: impl FnOnce(&mut Run, &mut Step<'_>) -> T,
    ) -> Option<T> {
        let (run, mut step) = self.prepare(transaction, key)?;
        let result = input(run, &mut step);
        run.review(&mut step);
        Some(result)
    }

    fn prepare<'a>(
        &'a mut self,
        transaction: &'a mut Transaction,
        key: RunKey,
    ) -> Option<(&'a mut Run, Step<'a>)> {
        let run = self.runs.get_mut(&key)?;
        let touched = transaction.touched.entry(key).or_insert_with(|| Touched {
            before: Some(run.clone()),
            effects: Effects::default(),
        });
        let step = Step {
            now: self.now,
            config: &self.app.config,
            judge: &*self.app.judge,
            effects: &mut touched.effects,
        };
        Some((run, step))
    }

    pub(super) fn commit(&mut self, mut transaction: Transaction) -> Result<()> {
        let forgotten = transaction.forgotten.and_then(|key| self.runs.remove(&key));
        self.advance(&mut transaction);
        self.start_requests(&mut transaction);
        let mut news = reports::News::new(&self.app.config, self.now);
        let stored = self.gather(&transaction, &mut news).and_then(|()| {
            forgotten.iter().for_each(|run| news.deleted(run));
            self.write(&transaction, &news.mail)
        });
        let reports::News { mail, lines, .. } = news;
        if stored.is_ok() {
            self.outbox.posted(&mail);
            self.signals.extend(lines.into_iter().map(Signal::Report));
            self.signals
                .extend(forgotten.map(|run| Signal::Changed(run.id().clone())));
            for (key, touched) in transaction.touched {
                self.announce(key, touched);
            }
        } else {
            self.runs.extend(forgotten.map(|run| (run.key, run)));
            for (key, touched) in transaction.touched {
                self.runs.remove(&key);
                if let Some(mut run) = touched.before {
                    run.handle_deafness(self.now);
                    self.runs.insert(key, run);
                }
            }
        }
        self.evict_settled();
        stored?;
        // The input is stored, so it has succeeded. Mail that cannot be read now stays due.
        let _ = self.dispatch();
        Ok(())
    }

    fn gather(&mut self, transaction: &Transaction, news: &mut reports::News) -> Result<()> {
        for (key, touched) in &transaction.touched {
            if let Some(run) = self.runs.get_mut(key) {
                if touched
                    .before
                    .as_ref()
                    .is_some_and(|before| before.state != run.state)
                {
                    run.keep_last_ping();
                }
                news.gather(touched.before.as_ref(), run, &touched.effects, &self.store)?;
            }
        }
        Ok(())
    }

    fn write(&self, transaction: &Transaction, mail: &[Mail]) -> Result<()> {
        let mut writes = Vec::new();
        for (&key, Touched { before, effects }) in &transaction.touched {
            let Some(run) = self.runs.get(&key) else {
                continue;
            };
            let rides = effects
                .rows
                .last()
                .is_some_and(|row| run.progress.fits_on(row));
            match before {
                None => writes.push(Write::InsertRun(run)),
                Some(before) if before.state != run.state => writes.push(Write::UpdateRun(run)),
                Some(before) if !rides && before.progress != run.progress => {
                    writes.push(Write::UpdateRun(run));
                }
                Some(_) => {}
            }
            let last = effects.rows.len().saturating_sub(1);
            let rows = effects.rows.iter().enumerate();
            writes.extend(rows.map(|(index, row)| {
                Write::Log(key, row, (rides && index == last).then_some(&run.progress))
            }));
            writes.extend(effects.changes.iter().filter_map(|change| match change {
                Change::CallMade(call) => Some(Write::InsertCall(key, call)),
                Change::CallMoved(number, state, outcome) => {
                    Some(Write::UpdateCall(key, *number, *state, outcome.as_ref()))
                }
                Change::Warned(_) | Change::Trouble(..) => None,
            }));
        }
        writes.extend(
            transaction
                .documents
                .iter()
                .map(|(key, name, text)| Write::Document(*key, *name, text)),
        );
        writes.extend(transaction.forgotten.map(Write::ForgetRun));
        writes.extend(mail.iter().map(Write::InsertMail));
        if writes.is_empty() {
            Ok(())
        } else {
            self.store.commit(&writes)
        }
    }

    fn announce(&mut self, key: RunKey, Touched { before, effects }: Touched) {
        let Some(run) = self.runs.get(&key) else {
            return;
        };
        let id = || run.id().clone();
        if !effects.rows.is_empty() {
            self.signals.push(Signal::Logged(id(), effects.rows));
        }
        for change in effects.changes {
            if let Change::CallMoved(number, _, Some(outcome)) = change {
                self.signals.push(Signal::Answered(id(), number, outcome));
            }
        }
        let shown = |run: &Run| (run.phase(), run.is_closed(), run.wants_stream());
        let has_changed = before.is_some_and(|before| {
            shown(&before) != shown(run)
                || before.state.stop != run.state.stop
                || before.state.timeouts != run.state.timeouts
        });
        if has_changed {
            self.signals.push(Signal::Changed(id()));
        }
        self.signals.extend(
            effects
                .tasks
                .into_iter()
                .map(|task| Signal::Start(id(), task)),
        );
    }

    fn evict_settled(&mut self) {
        for key in self.keys(&|run| run.settled_at().is_some()) {
            self.catalogs.remove(&key);
            if let Some(run) = self.runs.remove(&key) {
                self.note_settled(&run);
            }
        }
    }
}
