//! The state after the terminal event, in which the run's work is handed in.
//!
//! First `finish` runs, then the artifacts and the last checkpoint are uploaded side by side, and
//! then the relay closes. The outcome is already decided, so all trouble here is only a warning.

use std::{ops::ControlFlow, time::Duration};

use runwarden::protocol::{Limit, Status as Outcome};
use tokio::time::Instant;
use tracing::debug;

use super::{
    ending::{Ending, quote},
    halt::Halt,
    io::{Input, Output, RecordedEnd},
    outbox::Outbox,
    plan::{Handover, Plan},
    running::Running,
    teardown,
};
use crate::{
    checkpoint::Moment,
    process::{CommandLine, Status, signal_name},
    variables,
};

const FINISH: &str = "finish";
/// The code of the warning that collecting was given up.
const CUT_SHORT: &str = "collect.cut_short";
const DISMISSED: &str = "the run was cancelled by force, or is gone";
const STILL_COLLECTING: &str = "handing in the run's work first; another signal cuts that short";
/// The longest wait for the coordinator to record the end, so that an outage does not hold up `finish`.
const RECORD_PATIENCE: Duration = Duration::from_secs(5);
/// One part in this many of the time for collecting is kept for copying unsent artifacts.
const COPYING_SHARE: u32 = 10;

pub struct Collection {
    ending: Ending,
    handover: Handover,
    /// Whether the last checkpoint has yet to be asked for.
    owes_checkpoint: bool,
    is_saving: bool,
    phase: Phase,
    /// When the present phase runs out.
    deadline: Option<Instant>,
    began: Instant,
    /// When the coordinator ended the run, which is before `began` if it stopped the agent.
    ended_at: Instant,
    teardown_timeout: Duration,
    has_had_signal: bool,
    is_cut_short: bool,
}

enum Phase {
    /// The terminal event is on its way. After a forced cancel it is refused, and nothing may start.
    AwaitingRecord,
    Finishing(Running),
    /// What `finish` or an abandoned upload has left running is being killed.
    Killing(Option<Running>),
    Uploading {
        awaits_artifacts: bool,
    },
    ClosingRelay,
}

/// What the states before this one leave to it.
pub struct Remains {
    pub ending: Ending,
    /// If it has not, the folder holds nothing new, and may hold a setup that is half done.
    pub has_agent_started: bool,
    /// Whether a periodic checkpoint is still being saved.
    pub is_saving: bool,
    pub ended_at: Instant,
    pub haste: Haste,
}

/// The calls to hurry that were heard before collecting began.
#[derive(Clone, Copy, Default)]
pub struct Haste {
    pub has_had_signal: bool,
    pub is_dismissed: bool,
}

impl Collection {
    pub fn start(now: Instant, remains: Remains, plan: &Plan<'_>, outbox: &mut Outbox) -> Self {
        debug!("collecting");
        let handover = plan.handover.clone();
        let patience = handover.limit.duration().map(|limit| limit / 4);
        outbox.push(Output::AwaitRecordedEnd);
        let mut collection = Self {
            ending: remains.ending,
            owes_checkpoint: remains.has_agent_started && handover.checkpoint.is_some(),
            is_saving: remains.is_saving,
            handover,
            phase: Phase::AwaitingRecord,
            deadline: Some(now + patience.unwrap_or(Duration::MAX).min(RECORD_PATIENCE)),
            began: now,
            ended_at: remains.ended_at,
            teardown_timeout: plan.teardown_timeout,
            has_had_signal: remains.haste.has_had_signal,
            is_cut_short: false,
        };
        if remains.haste.is_dismissed {
            collection.cut_short(now, CUT_SHORT, DISMISSED, outbox);
        } else if collection.has_had_signal {
            outbox.push(Output::Say(STILL_COLLECTING.to_owned()));
        }
        collection
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        let output = match &self.phase {
            Phase::Finishing(running) | Phase::Killing(Some(running)) => {
                running.session().deadline()
            }
            _ => None,
        };
        self.deadline.into_iter().chain(output).min()
    }

    /// Breaks when the relay has closed.
    pub fn handle(
        &mut self,
        now: Instant,
        input: Input<'_>,
        outbox: &mut Outbox,
    ) -> ControlFlow<()> {
        if let Phase::Finishing(running) | Phase::Killing(Some(running)) = &mut self.phase {
            running.handle(now, &input, outbox);
        }
        self.is_saving &= !matches!(input, Input::CheckpointSaved);
        let is_due = self.deadline.is_some_and(|deadline| deadline <= now);
        match (&mut self.phase, input) {
            (_, Input::Dismissed) => self.cut_short(now, CUT_SHORT, DISMISSED, outbox),
            (_, Input::Halt(Halt::Signal(number))) if self.has_had_signal => {
                let why = format!("the supervisor got {}", signal_name(number));
                self.cut_short(now, CUT_SHORT, &why, outbox);
            }
            // A machine that shuts down sends one signal, and that must not cost the work.
            (_, Input::Halt(Halt::Signal(_))) => {
                self.has_had_signal = true;
                outbox.push(Output::Say(STILL_COLLECTING.to_owned()));
            }
            (Phase::AwaitingRecord, Input::EndRecorded(end)) => self.run_finish(now, end, outbox),
            (Phase::AwaitingRecord, Input::Timeout) if is_due => {
                outbox.push(Output::AbandonErrand);
                // Otherwise a person would see minutes of silence after the run's end.
                if self.has_uploads() {
                    let limit = self.handover.limit;
                    let text = format!(
                        "the coordinator is slow or away; the uploads wait for it within the `collect` limit of {limit}"
                    );
                    outbox.push(Output::Say(text));
                }
                self.run_finish(now, None, outbox);
            }
            (Phase::Finishing(_), Input::StartFailed(why)) => {
                outbox.events().end_step(FINISH);
                outbox.warn("finish.failed", format!("cannot start {FINISH}: {why}"));
                self.upload(outbox);
            }
            (Phase::Finishing(running), Input::Exited(status)) => {
                if status != Status::SUCCESS {
                    running.end(outbox);
                    let message = quote(format!("{FINISH} {status}"), running.session().tail());
                    outbox.warn("finish.failed", message);
                }
                self.kill(now, Output::KillStage, outbox);
            }
            (Phase::Finishing(_), Input::Timeout) if is_due => {
                let share = if self.has_uploads() { "half of " } else { "" };
                let limit = self.handover.limit;
                let message =
                    format!("{FINISH} was killed: it had {share}the `collect` limit of {limit}");
                outbox.warn("finish.timeout", message);
                self.kill(now, Output::KillStage, outbox);
            }
            (Phase::Killing(_), Input::StageKilled | Input::AllGone) => self.end_killing(outbox),
            (Phase::Killing(_), Input::Timeout) if is_due => {
                outbox.push(Output::AbandonErrand);
                self.end_killing(outbox);
            }
            (Phase::Uploading { awaits_artifacts }, Input::ArtifactsUploaded) => {
                *awaits_artifacts = false;
                self.deadline = self.limit_end();
                self.follow_uploads(outbox);
            }
            (Phase::Uploading { .. }, Input::CheckpointSaved) => self.follow_uploads(outbox),
            (Phase::Uploading { awaits_artifacts }, Input::Timeout) if is_due => {
                let nearly = if *awaits_artifacts { "nearly " } else { "" };
                let limit = self.handover.limit;
                let why = format!("the `collect` limit of {limit} has {nearly}run out");
                self.cut_short(now, "collect.timeout", &why, outbox);
            }
            (Phase::ClosingRelay, Input::RelayClosed { open_calls }) => {
                teardown::warn_of_calls(open_calls, outbox);
                return ControlFlow::Break(());
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// Gives up whatever is left to do, with a warning that names it.
    fn cut_short(&mut self, now: Instant, code: &str, why: &str, outbox: &mut Outbox) {
        if self.is_cut_short || matches!(self.phase, Phase::ClosingRelay) {
            return;
        }
        self.is_cut_short = true;
        let unfinished = self.unfinished();
        if !unfinished.is_empty() {
            outbox.warn(code, format!("{why}; not finished: {unfinished}"));
        }
        outbox.push(Output::AbandonCheckpoint);
        self.kill(now, Output::KillAll, outbox);
    }

    pub fn into_ending(self) -> Ending {
        self.ending
    }

    fn unfinished(&self) -> String {
        let finish = match self.phase {
            Phase::AwaitingRecord => self.handover.finish.is_some(),
            Phase::Finishing(_) => true,
            _ => false,
        };
        let artifacts = match self.phase {
            Phase::Uploading { awaits_artifacts } => awaits_artifacts,
            _ => self.handover.has_artifacts(),
        };
        let checkpoint = self.owes_checkpoint || self.is_saving;
        let parts = [
            finish.then_some("the `finish` hook"),
            artifacts.then_some("the artifacts"),
            checkpoint.then_some("the last checkpoint"),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }

    fn has_uploads(&self) -> bool {
        self.handover.has_artifacts() || self.owes_checkpoint
    }

    /// When the `collect` limit runs out. An agent that was slow to stop may have used it all up,
    /// and the work then still gets as long as the other last steps do.
    fn limit_end(&self) -> Option<Instant> {
        let limit = self.handover.limit.duration()?;
        Some((self.ended_at + limit).max(self.began + limit.min(self.teardown_timeout)))
    }

    fn run_finish(&mut self, now: Instant, end: Option<RecordedEnd>, outbox: &mut Outbox) {
        self.handover.limit = end.map_or(self.handover.limit, |end| end.collect);
        let Some(line) = &self.handover.finish else {
            return self.upload(outbox);
        };
        let outcome = match end.map(|end| end.outcome) {
            Some(Outcome::Completed) => "completed",
            Some(Outcome::Failed) => "failed",
            Some(Outcome::Aborted) => "aborted",
            _ => self.ending.outcome(),
        };
        let line = CommandLine::shell(line).with_variable(variables::OUTCOME, outcome.to_owned());
        outbox.events().start_step(FINISH);
        outbox.push(Output::StartFinish(line));
        // A hook that hangs must leave time for the uploads.
        let share = if self.has_uploads() { 2 } else { 1 };
        self.deadline = self.limit_end().map(|end| now + (end - now) / share);
        self.phase = Phase::Finishing(Running::stage());
    }

    fn kill(&mut self, now: Instant, order: Output, outbox: &mut Outbox) {
        outbox.push(order);
        let patience = Limit::After(self.teardown_timeout).min(self.handover.limit);
        self.deadline = patience.duration().map(|patience| now + patience / 4);
        self.phase = match std::mem::replace(&mut self.phase, Phase::ClosingRelay) {
            Phase::Finishing(running) | Phase::Killing(Some(running)) => {
                Phase::Killing(Some(running))
            }
            _ => Phase::Killing(None),
        };
    }

    fn end_killing(&mut self, outbox: &mut Outbox) {
        if let Phase::Killing(Some(running)) = &mut self.phase {
            running.end(outbox);
            outbox.push(Output::ReleaseStage { log: FINISH });
            outbox.events().end_step(FINISH);
        }
        if self.is_cut_short {
            self.close_relay(outbox);
        } else {
            self.upload(outbox);
        }
    }

    fn upload(&mut self, outbox: &mut Outbox) {
        let awaits_artifacts = self.handover.has_artifacts();
        if awaits_artifacts {
            outbox.push(Output::UploadArtifacts);
        }
        self.phase = Phase::Uploading { awaits_artifacts };
        self.deadline = self.limit_end();
        if awaits_artifacts {
            // At the limit the thread's next run may start, and change the files that are unsent.
            self.deadline = self
                .deadline
                .map(|end| end - (end - self.began) / COPYING_SHARE);
        }
        self.follow_uploads(outbox);
    }

    /// The last checkpoint waits for a periodic one, because it has to name that as its parent.
    fn follow_uploads(&mut self, outbox: &mut Outbox) {
        if !self.is_saving && std::mem::take(&mut self.owes_checkpoint) {
            outbox.push(Output::SaveCheckpoint(Moment::End));
            self.is_saving = true;
        }
        if let Phase::Uploading { awaits_artifacts } = self.phase
            && !awaits_artifacts
            && !self.is_saving
        {
            self.close_relay(outbox);
        }
    }

    fn close_relay(&mut self, outbox: &mut Outbox) {
        teardown::close_relay(self.teardown_timeout, outbox);
        self.phase = Phase::ClosingRelay;
        self.deadline = None;
    }
}
