//! One run's state machine.
//!
//! A [`Run`] is made of [`parts`], each with one concern. The files here hold the rules that join
//! them: `handle.rs` takes each input to its parts, `agent.rs` and `runner.rs` do so for those two
//! senders, `talk.rs` for messages and prompts, `watching.rs` acts on the watchdog, `ending.rs` gives
//! the run its outcome, `collect.rs` and `retry.rs` save its work, `record.rs` shows it, and
//! `explain.rs` gives its verdict and extends it.

mod agent;
mod collect;
mod ending;
mod explain;
mod handle;
mod input;
mod parts;
mod record;
mod retry;
mod runner;
mod step;
mod stored;
mod talk;
mod watching;

use std::rc::Rc;

pub(crate) use input::{AgentRequest, Introduction, RunInput, RunnerAnswer};
use parts::{
    Calls, Collecting, Inbox, Launcher, Lifecycle, Lingering, Meter, Presence, RunLog, Settling,
    Watcher,
};
pub(crate) use parts::{LAUNCH_LIMIT, NewCall};
pub(crate) use step::{Change, Output, Step, Task};

use crate::{
    engine::{
        alarm::earliest,
        config::{Config, OwnLimits},
        store::{
            RunKey, Settled,
            format::{Ending, Spec},
        },
    },
    protocol::{Phase, RunId, Seq, Timeout, Timestamp},
};

#[derive(Clone)]
pub(crate) struct Run {
    key: RunKey,
    spec: Rc<Spec>,
    limits: OwnLimits,
    lifecycle: Lifecycle,
    presence: Presence,
    log: RunLog,
    calls: Calls,
    inbox: Inbox,
    launcher: Launcher,
    watcher: Watcher,
    meter: Meter,
    collecting: Collecting,
    settling: Settling,
    retried_as: Option<RunId>,
    /// The `RUN_FINISHED` that a runner's stream sent last, if nothing has followed it.
    streamed_finish: Option<(Seq, Rc<str>)>,
    /// Orders what the index and webhooks are told. It only grows, and never lags the clock.
    revision: u64,
    /// The earliest of the parts' deadlines, as of the last input.
    due: Option<Timestamp>,
}

impl Run {
    pub fn key(&self) -> RunKey {
        self.key
    }

    pub fn id(&self) -> &RunId {
        &self.spec.id
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    pub fn presence(&self) -> &Presence {
        &self.presence
    }

    pub fn log(&self) -> &RunLog {
        &self.log
    }

    pub fn calls(&self) -> &Calls {
        &self.calls
    }

    pub fn inbox(&self) -> &Inbox {
        &self.inbox
    }

    pub fn launcher(&self) -> &Launcher {
        &self.launcher
    }

    pub fn settling(&self) -> &Settling {
        &self.settling
    }

    pub fn phase(&self) -> Phase {
        self.lifecycle.phase()
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.lifecycle.ending()
    }

    /// When the run left the queue, also after its end.
    pub fn turn(&self) -> Option<Timestamp> {
        self.lifecycle.turn()
    }

    /// When the run next needs the alarm.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.due
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn next_revision(&mut self, now: Timestamp) -> u64 {
        self.revision = now.0.max(self.revision + 1);
        self.revision
    }

    /// Whether the bridge has closed and its last call has an answer, so that the coordinator
    /// will write no more events.
    pub fn is_drained(&self) -> bool {
        self.settling.closure().is_some() && self.calls.unanswered() == 0
    }

    /// Set once the run will never need the alarm again.
    pub fn settled(&self) -> Option<Settled> {
        let closed_at = self.settling.closure()?.at;
        (self.settling.is_cleaned_up() && !self.holds_thread()).then(|| Settled {
            closed_at,
            status: self.status(),
        })
    }

    /// Whether the thread's next run must wait for this one. After the end it must for as long as
    /// an agent may still be using the workspace.
    pub fn holds_thread(&self) -> bool {
        self.may_be_working() || self.is_collecting()
    }

    fn may_be_working(&self) -> bool {
        match self.phase() {
            Phase::Queued => false,
            Phase::Ended => {
                let had_agent = self.presence.last_seen_at().is_some()
                    || self.launcher.may_have_started_agent();
                let has_gone = self.lifecycle.is_released() || self.presence.is_lost();
                // A stopped agent is waited for until its stop window ends, and any other until the
                // bridge closes.
                let is_awaited =
                    self.lifecycle.stop().is_some() || self.settling.closure().is_none();
                had_agent && !has_gone && is_awaited
            }
            _ => true,
        }
    }

    /// Whether its agent was given up for lost, and would be allowed to finish if it came back.
    pub fn may_resume(&self) -> bool {
        self.lifecycle.is_given_up()
            && self.lifecycle.stop().is_none()
            && self.presence.exit().is_none()
    }

    /// Whether a request to a runner in stream mode should be kept open.
    pub fn wants_stream(&self) -> bool {
        self.lifecycle.stop().is_none() && self.settling.closure().is_none() && !self.log.is_shut()
    }

    /// Whether the object must not hibernate, because waking up would start one of the run's waits afresh.
    ///
    /// An object that wakes cannot tell hibernation from a restart, unless the agent's link is
    /// still open. So it stays awake while it listens for an agent that has no link.
    pub fn must_stay_awake(&self, config: &Config, now: Timestamp) -> bool {
        let is_listening = self.watcher.is_counting_down()
            || self.is_collecting()
            || (self.lingering(config, now))
                .is_some_and(|lingering| self.settling.listens_from(lingering) <= now);
        self.calls.has_unattended() || (is_listening && !self.presence.is_linked())
    }

    /// Set while the run has ended and its bridge is still open.
    fn lingering(&self, config: &Config, now: Timestamp) -> Option<Lingering> {
        let limits = self.limits.over(config);
        let ended_at = self
            .ending()
            .filter(|_| self.settling.closure().is_none())?
            .at;
        // A parked call renews nothing, or an agent that died while it waited would keep its bridge.
        let is_in_use =
            self.calls.unparked() > 0 || self.launcher.is_streaming() || self.is_collecting();
        let renewals = [
            is_in_use.then_some(now),
            self.presence.unheard_since(),
            self.calls.last_answer_at(),
        ];
        Some(Lingering {
            ended_at,
            renewed_at: renewals
                .into_iter()
                .flatten()
                .fold(ended_at, Timestamp::max),
            audible_from: self.presence.audible_from(),
            linger: limits.duration(Timeout::Linger),
            warning: limits.duration(Timeout::Warning),
        })
    }

    fn earliest_deadline(&self, config: &Config, now: Timestamp) -> Option<Timestamp> {
        let limits = self.limits.over(config);
        let linger = self.lingering(config, now).map(|lingering| {
            match self.settling.listens_from(lingering) {
                from if from > now && !self.presence.is_linked() => from,
                _ => self.settling.closes_at(lingering),
            }
        });
        earliest([
            self.watcher.deadline(limits),
            self.calls.deadline(limits, self.settling.closure()),
            self.launcher.deadline(now),
            self.stop_window_deadline(),
            self.collect_deadline(limits),
            self.settling.deadline(),
            linger,
        ])
    }

    /// The end of the stop window matters while it can still close the bridge or free the thread.
    fn stop_window_deadline(&self) -> Option<Timestamp> {
        let closes_bridge = self.lifecycle.is_cancelled()
            && self.settling.closure().is_none()
            && !self.is_collecting();
        self.lifecycle
            .deadline()
            .filter(|_| closes_bridge || self.may_be_working())
    }
}
