//! Decides when a clean-up executes and when the next run starts.

use super::{Thread, commit::Transaction};
use crate::{
    engine::{run::Run, store::Store},
    protocol::Phase,
};

impl<S: Store> Thread<S> {
    /// Clean-ups go first: one may remove the very sandbox that the next run would start in.
    pub(super) fn advance_queue(&mut self, transaction: &mut Transaction) {
        let now = self.now;
        for key in self.keys(&|run| run.settling().wants_clean_up(now)) {
            let is_idle = self
                .runs
                .values()
                .all(|run| run.key() == key || run.is_drained());
            self.touch(transaction, key, |run, step| {
                run.handle_room_to_clean_up(is_idle, step)
            });
        }
        if self
            .runs
            .values()
            .any(|run| run.settling().is_cleaning_up())
        {
            return;
        }
        let mut is_held = self.runs.values().any(Run::holds_thread);
        // A retry goes on with work that was begun before any of the others was due.
        let is_retry = |run: &Run| run.spec().retry.is_some();
        let retries = self.keys(&|run| is_queued(run) && is_retry(run));
        let others = self.keys(&|run| is_queued(run) && !is_retry(run));
        for key in retries.into_iter().chain(others) {
            if is_held
                && !self
                    .runs
                    .get(&key)
                    .is_some_and(|run| self.may_start_beside(run))
            {
                continue;
            }
            is_held = true;
            self.touch(transaction, key, Run::handle_turn);
            for lost in self.keys(&Run::may_resume) {
                self.touch(transaction, lost, Run::handle_superseded);
            }
        }
    }

    /// A retry needs the last checkpoint of the run before it, so it never starts beside that one.
    fn may_start_beside(&self, run: &Run) -> bool {
        let retry = run.spec().retry.as_ref();
        let lost = retry.and_then(|retry| self.in_memory(&retry.of));
        run.spec().parallel && !lost.is_some_and(Run::holds_thread)
    }
}

pub(super) fn is_queued(run: &Run) -> bool {
    run.phase() == Phase::Queued
}

/// Whether a new run would have to wait for this one.
pub(super) fn is_in_the_way(run: &Run) -> bool {
    is_queued(run) || run.holds_thread()
}
