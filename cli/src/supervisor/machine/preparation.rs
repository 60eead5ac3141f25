//! The state in which the stages before the agent run, one after another.

use std::{time::Duration, vec};

use runwarden::protocol::Limit;
use tokio::time::Instant;
use tracing::debug;

use super::{
    ending::{Failure, quote},
    io::{Input, Output},
    outbox::Outbox,
    plan::{Action, Stage},
    running::Running,
};
use crate::{process::Status, variables};

/// The supervisor's exit code when a stage has run past its limit, as with `timeout(1)`.
const LIMIT_REACHED: u8 = 124;

pub struct Preparation {
    stage: Box<Stage>,
    later: vec::IntoIter<Stage>,
    phase: Phase,
    /// When the present phase runs out.
    deadline: Option<Instant>,
    /// How long a stage gets to die after SIGKILL.
    kill_patience: Duration,
}

enum Phase {
    InForeground(Running),
    /// It has run past its limit.
    BeingKilled(Running),
    StartingInBackground,
    AwaitingPort,
}

pub enum Prepared {
    Continues(Preparation),
    /// All stages are done.
    Ready,
    Failed(Failure),
}

impl Preparation {
    pub fn start(
        now: Instant,
        stages: Vec<Stage>,
        kill_patience: Duration,
        outbox: &mut Outbox,
    ) -> Prepared {
        Self::start_next(now, stages.into_iter(), kill_patience, outbox)
    }

    fn start_next(
        now: Instant,
        mut later: vec::IntoIter<Stage>,
        kill_patience: Duration,
        outbox: &mut Outbox,
    ) -> Prepared {
        let Some(mut stage) = later.next() else {
            return Prepared::Ready;
        };
        debug!(stage = stage.title, "starting a stage");
        if let Some(warning) = stage.bad_variable.take() {
            outbox.warn(variables::INVALID, warning);
        }
        outbox.events().start_step(&stage.title);
        let (phase, limit) = match &stage.action {
            Action::Foreground(foreground) => {
                outbox.push(Output::StartStage(foreground.command.clone()));
                (Phase::InForeground(Running::stage()), foreground.limit)
            }
            Action::Background(background) => {
                outbox.push(Output::StartBackground(background.clone()));
                (Phase::StartingInBackground, Limit::Never)
            }
        };
        Prepared::Continues(Self {
            stage: Box::new(stage),
            later,
            phase,
            deadline: limit.duration().map(|limit| now + limit),
            kill_patience,
        })
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        let output = match &self.phase {
            Phase::InForeground(running) | Phase::BeingKilled(running) => {
                running.session().deadline()
            }
            Phase::StartingInBackground | Phase::AwaitingPort => None,
        };
        self.deadline.into_iter().chain(output).min()
    }

    pub fn into_running(self) -> Option<Running> {
        match self.phase {
            Phase::InForeground(running) | Phase::BeingKilled(running) => Some(running),
            Phase::StartingInBackground | Phase::AwaitingPort => None,
        }
    }

    pub fn handle(mut self, now: Instant, input: Input<'_>, outbox: &mut Outbox) -> Prepared {
        if let Phase::InForeground(running) | Phase::BeingKilled(running) = &mut self.phase {
            running.handle(now, &input, outbox);
        }
        let is_due = self.deadline.is_some_and(|deadline| deadline <= now);
        self.phase = match (
            std::mem::replace(&mut self.phase, Phase::AwaitingPort),
            input,
        ) {
            (Phase::InForeground(_) | Phase::StartingInBackground, Input::StartFailed(why)) => {
                let failure = Failure::unstarted(&self.stage.title, &why);
                return self.fail(now, "failed", failure, outbox);
            }
            (Phase::InForeground(running), Input::Exited(status)) => {
                return self.end_process(now, running, Some(status), outbox);
            }
            (Phase::InForeground(running), Input::Timeout) if is_due => {
                debug!(
                    stage = self.stage.title,
                    "killing a stage that is past its limit"
                );
                outbox.push(Output::KillStage);
                self.deadline = Some(now + self.kill_patience);
                Phase::BeingKilled(running)
            }
            (Phase::BeingKilled(running), Input::StageKilled) => {
                return self.end_process(now, running, None, outbox);
            }
            (Phase::BeingKilled(running), Input::Timeout) if is_due => {
                outbox.push(Output::AbandonErrand);
                return self.end_process(now, running, None, outbox);
            }
            (Phase::StartingInBackground, Input::BackgroundStarted(started)) => {
                outbox.events().custom("supervisor.background", started);
                return self.await_port(now, outbox);
            }
            (Phase::AwaitingPort, Input::PortOpen) => {
                return self.go_on(now, outbox);
            }
            (Phase::AwaitingPort, Input::Timeout) if is_due => {
                self.give_up_on_port(outbox);
                return self.go_on(now, outbox);
            }
            (phase, _) => phase,
        };
        Prepared::Continues(self)
    }

    /// A stage in the foreground is over. `status` is `None` if it was killed at its limit.
    fn end_process(
        self,
        now: Instant,
        mut running: Running,
        status: Option<Status>,
        outbox: &mut Outbox,
    ) -> Prepared {
        let Action::Foreground(stage) = &self.stage.action else {
            return self.await_port(now, outbox);
        };
        running.end(outbox);
        outbox.push(Output::ReleaseStage { log: stage.kind });
        let title = &self.stage.title;
        let (how, message, exit_code) = match status {
            Some(Status::SUCCESS) => return self.await_port(now, outbox),
            Some(status) => ("failed", format!("{title} {status}"), status.shell_code()),
            None => (
                "timeout",
                format!(
                    "{title} was killed after {}, the limit that {} sets",
                    stage.limit, stage.setting
                ),
                LIMIT_REACHED,
            ),
        };
        let failure = Failure {
            code: format!("{}_{how}", stage.kind),
            message: quote(message, running.session().tail()),
            exit_code,
        };
        self.fail(now, how, failure, outbox)
    }

    /// Fails the run, or only warns if it can go on without the stage. `how` ends the warning's code.
    fn fail(self, now: Instant, how: &str, failure: Failure, outbox: &mut Outbox) -> Prepared {
        outbox.events().end_step(&self.stage.title);
        let warning_code = match &self.stage.action {
            Action::Foreground(stage) => stage.warning_code,
            Action::Background(_) => None,
        };
        let Some(code) = warning_code else {
            return Prepared::Failed(failure);
        };
        outbox.warn(format!("{code}_{how}"), failure.message);
        self.go_on(now, outbox)
    }

    fn await_port(mut self, now: Instant, outbox: &mut Outbox) -> Prepared {
        let Some(port) = self.stage.port else {
            return self.go_on(now, outbox);
        };
        outbox.push(Output::AwaitPort(port.number));
        self.phase = Phase::AwaitingPort;
        self.deadline = Some(now + port.limit);
        Prepared::Continues(self)
    }

    fn give_up_on_port(&self, outbox: &mut Outbox) {
        outbox.push(Output::AbandonErrand);
        if let Some(port) = self.stage.port {
            let limit = Limit::After(port.limit);
            let message = format!(
                "port {} was not open {limit} after {}",
                port.number, self.stage.title
            );
            outbox.warn("port_readiness.timeout", message);
        }
    }

    fn go_on(self, now: Instant, outbox: &mut Outbox) -> Prepared {
        outbox.events().end_step(&self.stage.title);
        Self::start_next(now, self.later, self.kill_patience, outbox)
    }
}
