//! What the runner says: its answer to a launch and, in stream mode, the agent's events.

use super::{Run, RunnerAnswer, Step, agent::Source, parts::LaunchNews};
use crate::{
    engine::{
        config::RunnerMode,
        fault::{Fault, Result},
        json,
        log::{AgentEvent, EventKind, Line, parse_batch},
        message::Abilities,
        text::cut,
    },
    protocol::{AgentExit, Notice, Phase, RunError, limits},
};

const UNPARSED_BYTES: usize = 64 * 1024;

impl Run {
    pub(super) fn hear_runner(&mut self, attempt: u32, answer: RunnerAnswer, step: &mut Step<'_>) {
        match self.launcher.hear(attempt, answer, &self.spec.tokens, step) {
            None => {}
            Some(LaunchNews::StreamOpened) => self.note_contact(step.now),
            // An agent that has made contact shows that an earlier attempt worked.
            Some(LaunchNews::Refused(_)) if self.phase() != Phase::Starting => {}
            Some(LaunchNews::Refused(why) | LaunchNews::Broken(why)) => {
                let error = RunError::new("launch_failed", format!("the launch failed: {why}"));
                self.fail_and_stop(error, step);
            }
        }
    }

    pub(super) fn expire_launch(&mut self, step: &mut Step<'_>) {
        if let Some(attempt) = self.launcher.in_flight()
            && self
                .launcher
                .deadline(step.now)
                .is_some_and(|at| at <= step.now)
        {
            self.hear_runner(
                attempt,
                RunnerAnswer::NoAnswer("no answer came".to_owned()),
                step,
            );
        }
    }

    /// A restart has cut off any request to the runner.
    pub(super) fn recover_launch(&mut self, step: &mut Step<'_>) {
        let why = "the coordinator restarted".to_owned();
        match self.launcher.in_flight() {
            Some(attempt) if step.config.runner_mode == RunnerMode::Push => {
                self.hear_runner(attempt, RunnerAnswer::NoAnswer(why), step);
            }
            Some(_) => self.lose_stream(&format!("broke: {why}"), step),
            None => self.end_stream(Some(why), step),
        }
    }

    pub(super) fn read_stream(&mut self, lines: &[Line], step: &mut Step<'_>) {
        for line in lines {
            if self.log.is_shut() {
                return;
            }
            self.note_contact(step.now);
            // A stream goes one way, and has no place in which to declare anything.
            self.declare(Abilities::default(), step);
            let events = if line.is_cut {
                Err(Fault::too_large("the line", limits::EVENT_BYTES))
            } else {
                parse_batch(&line.bytes)
            };
            // Either fails only at the log's limit, which has then ended the run.
            let _ = match events {
                Ok(events) => self.append(&events, Source::Stream, step),
                Err(fault) => self.keep_unparsed(line, &fault.message, step),
            };
        }
    }

    /// A clean end counts as the agent's exit. `broken` says why, if the end was not clean.
    pub(super) fn end_stream(&mut self, broken: Option<String>, step: &mut Step<'_>) {
        if !self.launcher.is_streaming() {
            return;
        }
        if let Some(why) = broken {
            return self.lose_stream(&format!("broke: {why}"), step);
        }
        self.launcher.end_stream();
        self.note_contact(step.now);
        match self
            .streamed_finish
            .take()
            .filter(|_| self.ending().is_none())
        {
            Some((seq, text)) => {
                self.inbox.give_up(&mut self.log, step);
                // The terminal event must be the last, so it is repeated if others have followed it.
                if seq != self.log.last_seq() {
                    self.log.write(&text, 0, step);
                }
                self.end_with_event(
                    &AgentEvent {
                        text: &text,
                        kind: EventKind::RunFinished,
                    },
                    step,
                );
            }
            None => self.end_for_agent(Some(stream_lost("ended without RUN_FINISHED")), step),
        }
        if self.presence.exit().is_none() {
            self.note_exit(AgentExit {
                code: None,
                signal: None,
                error: None,
                at: step.now,
            });
        }
    }

    fn lose_stream(&mut self, how: &str, step: &mut Step<'_>) {
        self.launcher.end_stream();
        self.note_contact(step.now);
        self.fail_and_stop(stream_lost(how), step);
    }

    fn keep_unparsed(&mut self, line: &Line, error: &str, step: &mut Step<'_>) -> Result<()> {
        let start =
            String::from_utf8_lossy(line.bytes.get(..UNPARSED_BYTES).unwrap_or(&line.bytes));
        let notice = Notice::Unparsed {
            line: cut(&start, UNPARSED_BYTES),
            error,
        };
        self.check_room(json::to_string(&notice).len(), step)?;
        self.streamed_finish = None;
        self.log.write_notice(notice, step);
        Ok(())
    }
}

fn stream_lost(how: &str) -> RunError {
    RunError::new("stream_lost", format!("the runner's stream {how}"))
}
