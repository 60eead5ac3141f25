//! Launching a run, and reading a runner's stream.

use std::time::Duration;

use super::{Change, Launch, Run, Stage, Step, Task};
use crate::{
    engine::{
        config::RunnerMode,
        fault::Fault,
        json::Object,
        log::{Event, Kind, Line, parse_batch},
        retry::Retry,
        text::cut,
    },
    protocol::{AgentExit, LaunchTrouble, RunError, Timestamp, limits},
};

/// How long a runner has to answer. Cloudflare gives up on a reply's headers at about 120 s.
pub(crate) const LAUNCH_LIMIT: Duration = Duration::from_secs(100);
const LAUNCH_SLACK: Duration = Duration::from_secs(5);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(10);
const UNPARSED_BYTES: usize = 64 * 1024;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LaunchResult {
    /// In stream mode, the stream is now open.
    Accepted,
    /// Nothing started, and it is worth trying again, no sooner than the runner asked.
    Busy(String, Option<Duration>),
    /// Nothing started, and nothing will.
    Refused(String),
    /// An agent may have started.
    Unclear(String),
}

impl Launch {
    /// What was wrong with the last attempt, while there will be more.
    pub fn trouble(&self) -> Option<LaunchTrouble> {
        let Self::Trying { retry, trouble, .. } = self else {
            return None;
        };
        Some(LaunchTrouble {
            attempts: retry.attempts,
            error: trouble.clone()?,
        })
    }
}

impl Run {
    pub fn is_streaming(&self) -> bool {
        self.state.launch == Launch::Streaming
    }

    /// Whether a request to a runner in stream mode should be kept open.
    pub fn wants_stream(&self) -> bool {
        self.state.stop.is_none() && self.state.closure.is_none() && !self.state.log_shut
    }

    pub fn handle_launched(&mut self, attempt: u32, result: LaunchResult, step: &mut Step<'_>) {
        let streams = step.config.runner_mode == RunnerMode::Stream;
        let is_starting = matches!(self.state.stage, Stage::Starting { .. });
        let Launch::Trying {
            retry,
            unclear,
            trouble,
        } = &mut self.state.launch
        else {
            return;
        };
        if !retry.is_making(attempt) {
            return;
        }
        let (why, wait) = match result {
            LaunchResult::Accepted if streams => {
                self.state.launch = Launch::Streaming;
                return self.note_contact(step.now);
            }
            LaunchResult::Accepted => return self.state.launch = Launch::Sent,
            LaunchResult::Unclear(why) if streams => {
                self.state.launch = Launch::Sent;
                return self.fail_launch(why, step);
            }
            LaunchResult::Refused(why) => {
                self.state.launch = if *unclear {
                    Launch::Sent
                } else {
                    Launch::Unsent
                };
                // An agent that has made contact shows that an earlier attempt worked.
                if is_starting {
                    self.fail_launch(why, step);
                }
                return;
            }
            LaunchResult::Unclear(why) => {
                *unclear = true;
                (why, None)
            }
            LaunchResult::Busy(why, wait) => (why, wait),
        };
        retry.fail(step.now, LONGEST_RETRY_WAIT);
        retry.due = retry
            .due
            .max(step.now + wait.unwrap_or_default().min(6 * LONGEST_RETRY_WAIT));
        *trouble = Some(why.clone());
        step.effects.changes.push(Change::Trouble("launch", why));
    }

    /// What has been read from the runner's stream.
    pub fn handle_lines(&mut self, lines: &[Line], step: &mut Step<'_>) {
        for line in lines {
            if self.state.log_shut {
                return;
            }
            self.note_contact(step.now);
            let events = if line.is_cut {
                Err(Fault::too_large("the line", limits::EVENT_BYTES))
            } else {
                parse_batch(&line.bytes)
            };
            // Either fails only at the log's limit, which has then ended the run.
            let _ = match events {
                Ok(events) => self.record_events(&events, true, step),
                Err(fault) => self.record_unparsed(line, &fault.message, step),
            };
        }
    }

    /// `broken` says why, if the stream did not end cleanly.
    pub fn handle_stream_end(&mut self, broken: Option<String>, step: &mut Step<'_>) {
        if !self.is_streaming() {
            return;
        }
        self.state.launch = Launch::Sent;
        self.note_contact(step.now);
        let lost = |why: &str| RunError::new("stream_lost", format!("the runner's stream {why}"));
        if let Some(why) = broken {
            return self.fail_and_stop(lost(&format!("broke: {why}")), step);
        }
        match self
            .memory
            .finished
            .take()
            .filter(|_| self.ending().is_none())
        {
            Some((seq, text)) => {
                // The terminal event must be the last, and the coordinator has written since.
                if seq != self.progress.last_seq {
                    self.write(&text, 0, step);
                }
                self.end_with_event(
                    &Event {
                        text: &text,
                        kind: Kind::RunFinished,
                    },
                    step,
                );
            }
            None => self.end_for_agent(Some(lost("ended without RUN_FINISHED")), step),
        }
        if self.state.agent.exit.is_none() {
            self.agent_gone(
                AgentExit {
                    code: None,
                    signal: None,
                    error: None,
                    at: step.now,
                },
                step,
            );
        }
    }

    pub(super) fn plan_launch(&mut self, step: &Step<'_>) {
        if self.spec.launch && step.config.runner.is_some() {
            self.state.launch = Launch::Trying {
                retry: Retry::new(step.now),
                unclear: false,
                trouble: None,
            };
        }
    }

    /// Gives up a launch that is no longer needed, once no attempt is under way.
    pub(super) fn review_launch(&mut self) {
        if let Launch::Trying { retry, unclear, .. } = &self.state.launch
            && !retry.in_flight
            && !matches!(self.state.stage, Stage::Starting { .. })
        {
            self.state.launch = if *unclear {
                Launch::Sent
            } else {
                Launch::Unsent
            };
        }
    }

    pub fn wants_launch(&self, now: Timestamp) -> bool {
        matches!(&self.state.launch, Launch::Trying { retry, .. } if retry.is_ready(now))
    }

    pub fn is_launching(&self) -> bool {
        matches!(&self.state.launch, Launch::Trying { retry, .. } if retry.in_flight)
    }

    pub fn begin_launch(&mut self, step: &mut Step<'_>) {
        if let Launch::Trying { retry, .. } = &mut self.state.launch {
            let attempt = retry.begin(step.now + LAUNCH_LIMIT + LAUNCH_SLACK);
            step.effects.tasks.push(Task::Launch { attempt });
        }
    }

    /// An attempt that is ready needs no alarm: the thread starts it as soon as there is room.
    pub(super) fn launch_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        match &self.state.launch {
            Launch::Trying { retry, .. } if !retry.is_ready(now) => Some(retry.due),
            _ => None,
        }
    }

    pub(super) fn expire_launch(&mut self, step: &mut Step<'_>) {
        if let Launch::Trying { retry, .. } = &self.state.launch
            && retry.is_overrun(step.now)
        {
            self.handle_launched(
                retry.attempts,
                LaunchResult::Unclear("no answer came".to_owned()),
                step,
            );
        }
    }

    pub(super) fn recover_launch(&mut self, step: &mut Step<'_>) {
        let why = "the coordinator restarted".to_owned();
        match &self.state.launch {
            Launch::Trying { retry, .. } if step.config.runner_mode == RunnerMode::Push => {
                self.handle_launched(retry.attempts, LaunchResult::Unclear(why), step);
            }
            Launch::Streaming
            | Launch::Trying {
                retry: Retry {
                    in_flight: true, ..
                },
                ..
            } => {
                self.state.launch = Launch::Streaming;
                self.handle_stream_end(Some(why), step);
            }
            _ => {}
        }
    }

    fn fail_launch(&mut self, why: String, step: &mut Step<'_>) {
        self.fail_and_stop(
            RunError::new("launch_failed", format!("the launch failed: {why}")),
            step,
        );
    }

    fn record_unparsed(
        &mut self,
        line: &Line,
        error: &str,
        step: &mut Step<'_>,
    ) -> crate::engine::fault::Result<()> {
        let start =
            String::from_utf8_lossy(line.bytes.get(..UNPARSED_BYTES).unwrap_or(&line.bytes));
        let value = Object::new()
            .with("line", cut(&start, UNPARSED_BYTES))
            .with("error", error)
            .finish();
        self.check_room(value.len(), step)?;
        self.memory.finished = None;
        self.write_custom("runwarden.unparsed", &value, step);
        Ok(())
    }
}
