//! The seventh promise, and retries.

use super::{Known, Model};
use crate::{
    engine::run::Task,
    protocol::{AgentState, BridgeState, MessageState, Phase, Record, Status, Timeout},
};

impl Model {
    /// Checks that exactly the lost runs are retried, and lets the model play their successors too.
    pub(super) fn adopt_retries(&mut self) {
        let world = &self.world;
        let mut successors = Vec::new();
        for (id, known) in &self.runs {
            if known
                .seen
                .as_ref()
                .is_some_and(|seen| seen.status != Status::Running)
            {
                continue;
            }
            let record = world.record(id);
            let code = record.error.as_ref().map(|error| &*error.code);
            let budget = record.budget.and_then(|budget| budget.tokens);
            let left = budget.map(|budget| budget.saturating_sub(known.rescue.tokens));
            let is_due = matches!(code, Some("agent_lost" | "interrupted"))
                && record.retries > 0
                && left != Some(0)
                && world.app.config.runner.is_some();
            assert_eq!(
                record.retried_as.is_some(),
                is_due,
                "only a lost run is retried"
            );
            let Some(next) = record.retried_as else {
                continue;
            };
            let successor = world.record(&next);
            assert_eq!(successor.retry_of.as_ref(), Some(id));
            assert_eq!(
                successor.retries + 1,
                record.retries,
                "a retry has one retry fewer"
            );
            assert_eq!(
                successor.budget.and_then(|budget| budget.tokens),
                left,
                "a retry has what is left"
            );
            let carried = known.talk.carried + known.talk.sent.len();
            let messages = world.messages(&next, false);
            assert!(
                messages
                    .iter()
                    .all(|message| message.state == MessageState::Opening)
            );
            assert_eq!(messages.len(), carried, "a retry gets every message");
            let mut heir = Known {
                parallel: known.parallel,
                first: known.first.clone(),
                ..Known::default()
            };
            heir.talk.carried = carried;
            successors.push((next, heir));
        }
        self.runs.extend(successors);
    }

    /// Call this before the records are kept as seen.
    pub(super) fn work_is_not_stranded(&mut self, records: &[Record]) {
        const PROMISE: &str = "work is not stranded";
        let world = &self.world;
        let has_next_started = self.runs.values().zip(records).any(|(known, record)| {
            !known.parallel
                && known.left_queue_at.is_none()
                && matches!(record.phase, Phase::Starting | Phase::Active)
        });
        for (known, record) in self.runs.values_mut().zip(records) {
            let Some(ended_at) = record.finished_at else {
                continue;
            };
            let limit = |timeout| record.timeouts.get(timeout);
            if known
                .seen
                .as_ref()
                .is_some_and(|seen| !matches!(seen.phase, Phase::Queued | Phase::Ended))
            {
                let can_collect = record
                    .agent
                    .can
                    .iter()
                    .flatten()
                    .any(|word| word == "collect");
                let was_lost = record
                    .error
                    .as_ref()
                    .is_some_and(|error| error.code == "agent_lost");
                known.has_files =
                    can_collect && !was_lost && record.agent.state != AgentState::Lost;
            }
            if known.has_files && record.agent.state == AgentState::Lost {
                let overdue = limit(Timeout::Heartbeat).deadline(known.last_contact.unwrap());
                assert!(
                    limit(Timeout::Warning).deadline(overdue.unwrap()) <= Some(world.now),
                    "{PROMISE}: it is not lost"
                );
            }
            known.has_files &= record.agent.state == AgentState::Alive
                && !known.is_forced
                && limit(Timeout::Collect).deadline(ended_at) > Some(world.now);
            if known.has_files {
                let is_cleaned_up = (world.started.iter())
                    .any(|(id, task)| *id == record.run_id && matches!(task, Task::CleanUp { .. }));
                assert!(
                    record.bridge.state == BridgeState::Lingering && !is_cleaned_up,
                    "{PROMISE}: its sandbox stays"
                );
                assert!(
                    record.collecting && !has_next_started,
                    "{PROMISE}: the next run waits"
                );
            }
        }
    }
}
