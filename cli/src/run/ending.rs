//! How a run's outcome follows from the way in which the work ended. There is no I/O here.

use runwarden::protocol::{Exit, Json, Signal};

use crate::{
    OWN_FAILURE,
    output::{Format, Verdict},
    process::{Status, signal_name},
};

/// The exit code where a limit of the supervisor's ended the run.
pub const LIMIT_REACHED: u8 = 124;

pub enum Cause {
    /// The agent exited by itself.
    Exited,
    /// The agent gave this result and then did nothing for the grace.
    Idle(Verdict),
    /// The work was stopped from outside, with the agent's success if that came first.
    Halted(Halt, Option<Verdict>),
    Failed(Failure),
}

pub enum Halt {
    /// The coordinator asked. The code is that of the error in the run's record.
    Stop {
        code: String,
        reason: String,
    },
    Signal(i32),
}

/// A failure of a stage, or of the supervisor.
pub struct Failure {
    pub code: String,
    pub message: String,
    pub exit_code: u8,
}

impl Failure {
    pub fn own(code: &str, message: impl Into<String>) -> Self {
        Self {
            code: code.to_owned(),
            message: message.into(),
            exit_code: OWN_FAILURE,
        }
    }
}

/// What is known of the agent once it has been stopped.
#[derive(Default)]
pub struct Remains<'a> {
    pub format: Format,
    /// `None` if it never started, or cannot be killed.
    pub status: Option<Status>,
    pub verdict: Option<&'a Verdict>,
    pub usage: Option<Json>,
    pub stderr: &'a str,
}

pub struct Outcome {
    pub verdict: Verdict,
    pub exit: Exit,
    pub exit_code: u8,
}

pub fn outcome(cause: Cause, agent: &Remains<'_>) -> Outcome {
    let failure = Verdict::failure;
    let child_code = |signal| agent.status.unwrap_or(Status::Signal(signal)).shell_code();
    let (verdict, exit_code) = match cause {
        Cause::Exited => {
            let status = agent.status.unwrap_or(Status::SUCCESS);
            let excused = agent.verdict.and_then(|verdict| verdict.excused_exit_code);
            let status = if excused.map(Status::Code) == Some(status) {
                Status::SUCCESS
            } else {
                status
            };
            let exited = |how| {
                failure(
                    "agent_exited",
                    &quote(format!("the agent {status}{how}"), agent.stderr),
                )
            };
            let verdict = match agent.verdict {
                Some(verdict) if verdict.error.is_some() || status == Status::SUCCESS => {
                    verdict.clone()
                }
                None if agent.format != Format::Lines => exited(" before its final event"),
                None if status == Status::SUCCESS => Verdict::default(),
                _ => exited(""),
            };
            (verdict, status.shell_code())
        }
        Cause::Idle(verdict) | Cause::Halted(_, Some(verdict)) => {
            let exit_code = u8::from(verdict.error.is_some());
            (verdict, exit_code)
        }
        Cause::Halted(Halt::Stop { code, reason }, None) => {
            let message = format!("the agent was stopped: {reason}");
            (failure(&code, &message), child_code(libc::SIGTERM))
        }
        Cause::Halted(Halt::Signal(number), None) => {
            let message = format!("the supervisor got {}", signal_name(number));
            (failure("interrupted", &message), child_code(number))
        }
        Cause::Failed(Failure {
            code,
            message,
            exit_code,
        }) => (failure(&code, &message), exit_code),
    };
    let mut exit = Exit::default();
    // It stands in for a terminal event that could not be stored.
    exit.error.clone_from(&verdict.error);
    match agent.status {
        Some(Status::Code(code)) => exit.code = Some(code.into()),
        Some(Status::Signal(number)) => exit.signal = Some(Signal::Name(signal_name(number))),
        None => {}
    }
    Outcome {
        verdict: verdict.with_usage(agent.usage.clone()),
        exit,
        exit_code,
    }
}

/// A message followed by the end of a process's output, if it had any.
pub fn quote(message: String, output: &str) -> String {
    if output.is_empty() {
        message
    } else {
        format!("{message}:\n{output}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exit_code_that_the_agent_has_excused_is_a_success() {
        let mut verdict = Verdict::default();
        verdict.excused_exit_code = Some(1);
        for (code, has_failed) in [(0, false), (1, false), (2, true)] {
            let remains = Remains {
                status: Some(Status::Code(code)),
                verdict: Some(&verdict),
                ..Remains::default()
            };
            assert_eq!(
                outcome(Cause::Exited, &remains).verdict.error.is_some(),
                has_failed
            );
        }
    }

    #[test]
    fn the_outcome_combines_the_exit_with_the_final_event() {
        let (success, failure) = (Verdict::default(), Verdict::failure("refused", "no"));
        let stop = || Halt::Stop {
            code: "aborted".to_owned(),
            reason: "cancelled".to_owned(),
        };
        let (zero, three, killed) = (Status::SUCCESS, Status::Code(3), Status::Signal(9));
        for (cause, format, status, verdict, expected) in [
            (Cause::Exited, Format::Lines, zero, None, (None, 0)),
            (
                Cause::Exited,
                Format::Lines,
                three,
                None,
                (Some("agent_exited"), 3),
            ),
            (
                Cause::Exited,
                Format::Codex,
                zero,
                None,
                (Some("agent_exited"), 0),
            ),
            (
                Cause::Exited,
                Format::Codex,
                zero,
                Some(&success),
                (None, 0),
            ),
            (
                Cause::Exited,
                Format::Codex,
                killed,
                Some(&success),
                (Some("agent_exited"), 137),
            ),
            (
                Cause::Exited,
                Format::Claude,
                zero,
                Some(&failure),
                (Some("refused"), 0),
            ),
            (
                Cause::Idle(success.clone()),
                Format::Claude,
                killed,
                Some(&failure),
                (None, 0),
            ),
            (
                Cause::Idle(failure.clone()),
                Format::Claude,
                zero,
                None,
                (Some("refused"), 1),
            ),
            (
                Cause::Halted(stop(), None),
                Format::AgUi,
                zero,
                Some(&success),
                (Some("aborted"), 0),
            ),
            (
                Cause::Halted(stop(), Some(success.clone())),
                Format::AgUi,
                killed,
                None,
                (None, 0),
            ),
        ] {
            let status = Some(status);
            let outcome = outcome(
                cause,
                &Remains {
                    format,
                    status,
                    verdict,
                    usage: None,
                    stderr: "",
                },
            );
            let code = outcome.verdict.error.as_ref().map(|error| &*error.code);
            assert_eq!((code, outcome.exit_code), expected, "{format:?} {status:?}");
        }
    }
}
