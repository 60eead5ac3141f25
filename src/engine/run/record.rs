//! A run as the wire and the watchdog see it.

use super::Run;
use crate::{
    engine::{
        bridge::{Outcome, StoredCall},
        config::{Config, Limits},
        text::cut,
        watchdog::{Facts, RunView},
    },
    protocol::{
        Ack, Bridge, BridgeState, Call, Created, Record, RunError, Seq, Status, Summary, Timeout,
        Timestamp, Watch, ag_ui::UNWATCHED_INTERVAL,
    },
};

/// Keeps a page of summaries, and a batch for the index, well inside a request.
const SUMMARY_MESSAGE_BYTES: usize = 512;

impl Run {
    pub fn status(&self) -> Status {
        self.ending()
            .map_or(Status::Running, |ending| ending.status)
    }

    /// The last event that a viewer gets, with or without late events.
    pub fn last_seq(&self, late: bool) -> Seq {
        self.ending()
            .filter(|_| !late)
            .map_or(self.log.last_seq(), |ending| ending.last_seq)
    }

    /// Whether a tail that has sent everything is over.
    pub fn ends_tails(&self, late: bool) -> bool {
        if late {
            self.is_drained()
        } else {
            self.ending().is_some()
        }
    }

    /// Whether the run has changed in a way that its link and its tails must be told of.
    pub fn looks_different_from(&self, before: &Self) -> bool {
        let shown = |run: &Self| (run.phase(), run.is_drained(), run.wants_stream());
        shown(self) != shown(before)
            || self.lifecycle.stop() != before.lifecycle.stop()
            || self.limits.timeouts != before.limits.timeouts
            || self.inbox.last() != before.inbox.last()
            || self.calls.wakeups() != before.calls.wakeups()
            || self.takes_files() != before.takes_files()
    }

    /// Whether its events may be held back while it has no tail. Under a very short `stall` limit
    /// that could be taken for a silence.
    pub fn may_be_slowed(&self, config: &Config) -> bool {
        let stall = self.limits.over(config).get(Timeout::Stall).duration();
        stall.is_none_or(|stall| stall >= 10 * UNWATCHED_INTERVAL)
    }

    pub fn is_warned(&self) -> bool {
        self.watcher.is_counting_down() || self.watcher.noted().is_some()
    }

    /// The record as anyone who has access to the run may see it.
    pub fn record(&self, config: &Config, now: Timestamp) -> Record {
        let ending = self.ending();
        let limits = self.limits.over(config);
        Record {
            run_id: self.id().clone(),
            thread_id: self.spec.thread_id.clone(),
            owner: self.spec.owner.clone(),
            title: (self.spec.title.clone()).filter(|_| !self.spec.title_is_private),
            status: self.status(),
            phase: self.phase(),
            started_at: self.spec.started_at,
            updated_at: self.lifecycle.updated_at(),
            finished_at: ending.map(|ending| ending.at),
            last_seq: self.last_seq(false),
            error: ending.and_then(|ending| ending.error.clone()),
            result: ending.and_then(|ending| ending.result.clone()),
            usage: self
                .meter
                .usage()
                .or(ending.and_then(|ending| ending.usage.as_ref()))
                .cloned(),
            cost_usd: self.meter.cost_usd(),
            metadata: self.spec.metadata.clone(),
            timeouts: limits.all(),
            on_stall: limits.on_stall(),
            nudges: limits.nudges(),
            nudges_used: self.watcher.nudges_used(),
            on_loop: limits.on_loop(),
            repetition: self.log.repeats().repetition(),
            budget: limits.budget(),
            retries: limits.retries(),
            retry_of: self.spec.retry.as_ref().map(|retry| retry.of.clone()),
            retried_as: self.retried_as.clone(),
            collecting: self.is_collecting(),
            late_events: self.log.late_events(),
            waiting_calls: self.calls.waiting(),
            agent: self.presence.describe(
                self.launcher.is_streaming().then_some(now),
                self.is_missing(limits, now),
                self.inbox.can(),
            ),
            bridge: self.bridge(config, now),
            watchdog: self.watchdog(config),
            launch: self.launcher.describe(),
            verdict: None,
        }
    }

    /// The record with its title, even if that is made from messages that viewers may not see.
    pub fn apps_record(&self, config: &Config, now: Timestamp) -> Record {
        Record {
            title: self.spec.title.clone(),
            ..self.record(config, now)
        }
    }

    pub fn summary(&self) -> Summary {
        let error = self.ending().and_then(|ending| ending.error.as_ref());
        Summary {
            run_id: self.id().clone(),
            thread_id: self.spec.thread_id.clone(),
            owner: self.spec.owner.clone(),
            title: self.spec.title.clone(),
            status: self.status(),
            phase: self.phase(),
            started_at: self.spec.started_at,
            updated_at: self.lifecycle.updated_at(),
            finished_at: self.ending().map(|ending| ending.at),
            error: error.map(|error| {
                RunError::new(&error.code, cut(&error.message, SUMMARY_MESSAGE_BYTES))
            }),
            cost_usd: self.meter.cost_usd(),
            warned: self.is_warned(),
            waiting_calls: self.calls.waiting(),
        }
    }

    pub fn ack(&self, config: &Config) -> Ack {
        let heartbeat = self.limits.over(config).get(Timeout::Heartbeat).duration();
        let takes_messages = self.inbox.takes_messages();
        let wakeups = self.calls.wakeups();
        Ack {
            offset: self.log.offset(),
            last_seq: self.last_seq(false),
            status: self.status(),
            phase: self.phase(),
            stop: self.lifecycle.stop().cloned(),
            heartbeat_ms: heartbeat.map(|limit| limit.as_millis() as u64),
            messages: takes_messages.then(|| self.inbox.last().0),
            wakeups: (takes_messages || wakeups > 0).then_some(wakeups),
            forced: self.can_collect() && !self.takes_files(),
            unwatched: false,
        }
    }

    pub fn created(&self, config: &Config) -> Created {
        let tokens = self.spec.tokens.clone();
        Created {
            run_id: self.id().clone(),
            thread_id: self.spec.thread_id.clone(),
            agent_url: self.url(config, "_agent"),
            bridge_url: self.url(config, "_bridge"),
            agent_token: tokens.agent,
            bridge_token: tokens.bridge,
            viewer_token: tokens.viewer,
        }
    }

    pub fn url(&self, config: &Config, route: &str) -> String {
        format!(
            "{}/{route}/{}",
            config.public_url.as_ref().unwrap_or(&self.spec.origin),
            self.id()
        )
    }

    pub fn call(&self, call: StoredCall, config: &Config) -> Call {
        let (result, structured_content, error) = match call.outcome.map(Outcome::into_result) {
            Some(Ok((result, structured))) => (Some(result), structured, None),
            Some(Err(error)) => (None, None, Some(error)),
            None => (None, None, None),
        };
        Call {
            call_id: self.calls.id(call.number),
            name: call.name,
            args: call.args,
            state: call.state,
            origin: call.origin,
            created_at: call.created_at,
            deadline: self
                .calls
                .deadline_of(call.number, self.limits.over(config)),
            result,
            structured_content,
            error,
        }
    }

    /// The run as a watchdog sees it.
    pub(super) fn view<'a>(&'a self, config: &'a Config) -> RunView<'a> {
        let facts = Facts {
            id: &self.spec.id,
            thread_id: &self.spec.thread_id,
            metadata: &self.spec.metadata,
            limits: self.limits.over(config),
            phase: self.phase(),
            started_at: self.spec.started_at,
            left_queue_at: self.lifecycle.left_queue_at(),
            first_contact_at: self.lifecycle.first_contact_at(),
            updated_at: self.lifecycle.updated_at(),
            last_seen_at: self.presence.last_seen_at(),
            heartbeat_missed_since: self.heartbeat_missed_since(),
            last_seq: self.log.last_seq(),
            open: self.log.work().listed(),
            has_open_work: self.log.work().is_open(),
            has_unheard_output: self.log.is_behind(),
            unanswered_calls: self.calls.unanswered(),
            launch_error: self.launcher.error(),
            warned: self.watcher.warned(),
            is_silence_noted: self.watcher.noted().is_some(),
            extensions: self.watcher.extensions(),
            rule_extensions: self.watcher.rule_extensions(),
            usage: self.meter.usage(),
            tokens: self.meter.tokens(),
            cost_usd: self.meter.cost_usd(),
            repetition: self.log.repeats().repetition(),
            processes: self.presence.processes(),
            nudges_used: self.watcher.nudges_used(),
        };
        RunView { facts }
    }

    fn heartbeat_missed_since(&self) -> Option<Timestamp> {
        // An open stream is contact in itself.
        let expects_heartbeats = self.presence.sends_heartbeats() && !self.launcher.is_streaming();
        self.presence.unheard_since().filter(|_| expects_heartbeats)
    }

    /// Whether the `heartbeat` limit has passed where that gets no warning of its own, because
    /// another warning stands or has already failed the run.
    fn is_missing(&self, limits: Limits<'_>, now: Timestamp) -> bool {
        let since = self.heartbeat_missed_since();
        let Some(missed_at) =
            since.and_then(|since| limits.get(Timeout::Heartbeat).deadline(since))
        else {
            return false;
        };
        let Some(ending) = self.ending() else {
            return self.watcher.warned().is_some() && missed_at <= now;
        };
        let listened_until = self.settling.closure().map_or(now, |closure| closure.at);
        ending.status == Status::Failed
            && (missed_at <= ending.at
                || self
                    .given_up_at(limits)
                    .is_some_and(|at| at <= listened_until))
    }

    /// Whether the index must be told. A live run's activity and cost change too often for that.
    pub fn looks_different_in_lists(&self, before: &Self) -> bool {
        let listed = |run: &Self| {
            let final_cost = run.ending().and(run.meter.cost_usd());
            (
                run.phase(),
                run.is_warned(),
                run.calls.waiting(),
                final_cost,
            )
        };
        listed(self) != listed(before)
    }

    fn bridge(&self, config: &Config, now: Timestamp) -> Bridge {
        let closes_at = self.lingering(config, now).map(|lingering| {
            let closes_at = self.settling.closes_at(lingering);
            let cancelled_at = self
                .lifecycle
                .deadline()
                .filter(|_| self.lifecycle.is_cancelled());
            let collected_at = self.collect_deadline(self.limits.over(config));
            let closes_at = cancelled_at.map_or(closes_at, |at| at.min(closes_at));
            closes_at.max(collected_at.unwrap_or_default())
        });
        let state = match closes_at {
            Some(_) => BridgeState::Lingering,
            None if self.settling.closure().is_some() => BridgeState::Closed,
            None => BridgeState::Open,
        };
        Bridge { state, closes_at }
    }

    fn watchdog(&self, config: &Config) -> Watch {
        let view = self.view(config);
        let mut clocks: Vec<_> = view.clocks().collect();
        clocks.sort_by_key(|running| running.deadline);
        let limits = self.limits.over(config);
        let first_due = clocks.first().map(|first| (first.clock, first.deadline));
        let (clock, deadline) = match (self.watcher.first_warning(limits), self.watcher.noted()) {
            (None, Some(noted)) => (Some(noted), None),
            (warning, _) => warning.or(first_due).unzip(),
        };
        Watch {
            clock,
            deadline,
            warned: self.is_warned(),
            open: view.open().to_vec(),
            clocks,
            rules: self.watcher.rule_warnings(limits),
        }
    }
}
