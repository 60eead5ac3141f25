//! How a run ends, given why its work stopped and what is known of its agent.

use std::time::Duration;

use runwarden::protocol::{Exit, Signal};

use crate::{
    OWN_FAILURE,
    agents::Session,
    events::Conclusion,
    process::{Status, signal_name},
};

/// Why the work stopped.
pub enum Cause {
    /// The agent exited by itself.
    Exited,
    /// The agent reported this and had nothing open, and was then stopped. How it exits is no matter.
    Reported(Conclusion),
    Stopped(Stop),
    /// The supervisor got this signal.
    Signalled(i32),
    Failed(Failure),
}

/// The coordinator wants the agent stopped.
pub struct Stop {
    /// The code of the error in the run's record. `None` if only the record itself can tell.
    pub code: Option<String>,
    pub reason: String,
    /// The run's present `grace`, if the coordinator has named it.
    pub grace: Option<Duration>,
}

impl Stop {
    /// The code to use until the record has given a better one.
    pub fn code(&self) -> &str {
        self.code.as_deref().unwrap_or("stopped")
    }
}

/// A failure of a stage, or of the supervisor.
pub struct Failure {
    pub code: String,
    pub message: String,
    /// The supervisor's own exit code.
    pub exit_code: u8,
}

impl Failure {
    pub fn of_supervisor(code: &str, message: impl Into<String>) -> Self {
        Self {
            code: code.to_owned(),
            message: message.into(),
            exit_code: OWN_FAILURE,
        }
    }

    pub fn unstarted(what: &str, why: &str) -> Self {
        Self::of_supervisor("spawn_failed", format!("cannot start {what}: {why}"))
    }
}

#[derive(Debug)]
pub struct Ending {
    pub conclusion: Conclusion,
    /// The supervisor's own exit code.
    pub exit_code: u8,
    /// `None` if the agent never started, or could not be killed.
    status: Option<Status>,
}

impl Ending {
    pub fn of(cause: Cause, agent: Option<&Session>, status: Option<Status>) -> Self {
        // With no exit of the agent's to pass on, the supervisor exits as if it had got the signal.
        let code_after = |signal| status.unwrap_or(Status::Signal(signal)).shell_code();
        let (conclusion, exit_code) = match cause {
            Cause::Exited => agent
                .zip(status)
                .map(|(agent, status)| judge_exit(agent, status))
                .unwrap_or_default(),
            Cause::Reported(conclusion) => {
                let exit_code = u8::from(!conclusion.is_success());
                (conclusion, exit_code)
            }
            Cause::Stopped(stop) => {
                let message = format!("the agent was stopped: {}", stop.reason);
                (
                    Conclusion::failure(stop.code(), &message),
                    code_after(libc::SIGTERM),
                )
            }
            Cause::Signalled(number) => {
                let message = format!("the supervisor got {}", signal_name(number));
                (
                    Conclusion::failure("interrupted", &message),
                    code_after(number),
                )
            }
            Cause::Failed(failure) => (
                Conclusion::failure(&failure.code, &failure.message),
                failure.exit_code,
            ),
        };
        Self {
            conclusion,
            exit_code,
            status,
        }
    }

    /// The same exit of the agent's, but with this failure as the outcome.
    pub fn overruled_by(self, failure: Failure) -> Self {
        Self::of(Cause::Failed(failure), None, self.status)
    }

    /// The status that the coordinator will give the run, unless it has already ended it.
    pub fn outcome(&self) -> &'static str {
        match self.conclusion.error() {
            None => "completed",
            Some(error) if error.code == "aborted" => "aborted",
            Some(_) => "failed",
        }
    }

    /// What the coordinator is told last.
    pub fn exit(&self) -> Exit {
        let mut exit = Exit::default();
        // The error is repeated here in case the terminal event could not be stored.
        exit.error = self.conclusion.error().cloned();
        match self.status {
            Some(Status::Code(code)) => exit.code = Some(code.into()),
            Some(Status::Signal(number)) => exit.signal = Some(Signal::Name(signal_name(number))),
            None => {}
        }
        exit
    }
}

/// A success needs both a clean exit and, in a format that has results, a result that says so.
fn judge_exit(agent: &Session, status: Status) -> (Conclusion, u8) {
    let is_clean = agent.is_clean_exit(status);
    let exited = |when: &str| {
        let message = quote(format!("the agent {status}{when}"), agent.tail());
        Conclusion::failure("agent_exited", &message)
    };
    let conclusion = match agent.turn_end() {
        Some(result) if is_clean || !result.is_success() => result.clone(),
        None if agent.is_structured() => exited(" before its final event"),
        None if is_clean => Conclusion::default(),
        _ => exited(""),
    };
    let exit_code = if conclusion.is_success() {
        0
    } else if is_clean && agent.is_two_way() {
        // Such an agent exits 0 at the end of its stdin, however its last turn went.
        1
    } else {
        status.shell_code()
    };
    (conclusion, exit_code)
}

/// A message followed by the end of a process's output, if it had any.
pub fn quote(message: String, output: &str) -> String {
    if output.is_empty() {
        message
    } else {
        format!("{message}:\n{output}")
    }
}
