//! Sends a run to its runner, until the runner takes it or it is no longer wanted.

use std::time::Duration;

use crate::{
    engine::{
        access::Tokens,
        config::{Config, RunnerMode, Target},
        json,
        retry::Retry,
        run::{
            input::RunnerAnswer,
            step::{Change, Step, Task},
        },
        store::format::{LaunchState, StoredState},
        text::cut,
    },
    protocol::{LaunchTrouble, Timestamp},
};

/// How long a runner has to answer. Cloudflare gives up on a reply's headers at about 120 s.
pub(crate) const LAUNCH_LIMIT: Duration = Duration::from_secs(100);
/// Lets the request's own time limit report first.
const LAUNCH_SLACK: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Launcher(LaunchState);

/// What an answer to a launch means for the rest of the run.
pub(crate) enum LaunchNews {
    StreamOpened,
    /// This attempt started nothing, and there will be no other.
    Refused(String),
    /// A stream may have been started, and cannot be had again.
    Broken(String),
}

/// What an answer says about the agent.
enum Meaning {
    Started,
    /// Nothing started, and it is worth trying again, no sooner than the runner asked.
    Busy(String, Option<Duration>),
    /// Nothing started, and nothing will.
    Refused(String),
    /// An agent may have started.
    Unclear(String),
}

impl Launcher {
    pub fn restore(state: &StoredState) -> Self {
        Self(state.launch.clone())
    }

    pub fn save(&self, state: &mut StoredState) {
        state.launch = self.0.clone();
    }

    pub fn is_streaming(&self) -> bool {
        self.0 == LaunchState::Streaming
    }

    pub fn is_trying(&self) -> bool {
        self.retry().is_some()
    }

    pub fn may_have_started_agent(&self) -> bool {
        self.0 != LaunchState::Unsent
    }

    /// Whether an attempt is due. The thread starts it when it has a request to spare.
    pub fn is_ready(&self, now: Timestamp) -> bool {
        self.retry().is_some_and(|retry| retry.is_ready(now))
    }

    /// The number of the attempt that is waiting for its answer.
    pub fn in_flight(&self) -> Option<u32> {
        self.retry()
            .filter(|retry| retry.in_flight)
            .map(|retry| retry.attempts)
    }

    /// An attempt that is ready needs no alarm, since the thread looks for those after every input.
    pub fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        self.retry()
            .filter(|retry| !retry.is_ready(now))
            .map(|retry| retry.due)
    }

    /// What was wrong with the last attempt, while there will be more.
    pub fn error(&self) -> Option<&str> {
        match &self.0 {
            LaunchState::Trying { trouble, .. } => trouble.as_deref(),
            _ => None,
        }
    }

    pub fn describe(&self) -> Option<LaunchTrouble> {
        Some(LaunchTrouble {
            attempts: self.retry()?.attempts,
            error: self.error()?.to_owned(),
        })
    }

    pub fn plan(&mut self, now: Timestamp) {
        self.0 = LaunchState::Trying {
            retry: Retry::new(now),
            unclear: false,
            trouble: None,
        };
    }

    pub fn begin(&mut self, step: &mut Step<'_>) {
        if let LaunchState::Trying { retry, .. } = &mut self.0 {
            let attempt = retry.begin(step.now + LAUNCH_LIMIT + LAUNCH_SLACK);
            step.start(Task::Launch { attempt });
        }
    }

    /// Makes no more attempts. One that is under way is left to report.
    pub fn abandon(&mut self) {
        if self.in_flight().is_none() {
            self.stop_trying();
        }
    }

    pub fn end_stream(&mut self) {
        self.0 = LaunchState::Sent;
    }

    pub fn hear(
        &mut self,
        attempt: u32,
        answer: RunnerAnswer,
        tokens: &Tokens,
        step: &mut Step<'_>,
    ) -> Option<LaunchNews> {
        let streams = step.config.runner_mode == RunnerMode::Stream;
        let LaunchState::Trying {
            retry,
            unclear,
            trouble,
        } = &mut self.0
        else {
            return None;
        };
        if !retry.is_making(attempt) {
            return None;
        }
        let (why, wait) = match meaning(answer, tokens, step.config) {
            Meaning::Started => {
                self.0 = if streams {
                    LaunchState::Streaming
                } else {
                    LaunchState::Sent
                };
                return streams.then_some(LaunchNews::StreamOpened);
            }
            Meaning::Unclear(why) if streams => {
                self.0 = LaunchState::Sent;
                return Some(LaunchNews::Broken(why));
            }
            Meaning::Refused(why) => {
                self.stop_trying();
                return Some(LaunchNews::Refused(why));
            }
            Meaning::Unclear(why) => {
                *unclear = true;
                (why, None)
            }
            Meaning::Busy(why, wait) => (why, wait),
        };
        retry.fail(step.now, LONGEST_BACKOFF);
        retry.due = retry
            .due
            .max(step.now + wait.unwrap_or_default().min(LONGEST_RETRY_AFTER));
        *trouble = Some(why.clone());
        step.note(Change::Trouble("launch", why));
        None
    }

    fn stop_trying(&mut self) {
        if let LaunchState::Trying { unclear, .. } = self.0 {
            self.0 = if unclear {
                LaunchState::Sent
            } else {
                LaunchState::Unsent
            };
        }
    }

    fn retry(&self) -> Option<&Retry> {
        match &self.0 {
            LaunchState::Trying { retry, .. } => Some(retry),
            _ => None,
        }
    }
}

fn meaning(answer: RunnerAnswer, tokens: &Tokens, config: &Config) -> Meaning {
    if let Some(Target::Broken(why)) = &config.runner {
        return Meaning::Refused(why.clone());
    }
    match answer {
        RunnerAnswer::Accepted => Meaning::Started,
        RunnerAnswer::NotSent(why) => Meaning::Busy(why, None),
        RunnerAnswer::NoAnswer(why) => Meaning::Unclear(why),
        RunnerAnswer::Declined {
            status,
            retry_after,
            body,
        } => {
            let body = without_secrets(body, tokens, config);
            let why = match cut(body.trim(), 512) {
                "" => format!("the runner answered HTTP {status}"),
                start => format!("the runner answered HTTP {status}: {start}"),
            };
            match status {
                429 | 503 => Meaning::Busy(why, retry_after),
                300..500 => Meaning::Refused(why),
                _ => Meaning::Unclear(why),
            }
        }
    }
}

/// Viewers see a runner's refusal, and a runner may echo the launch's tokens and `RUNNER_PARAMS`.
fn without_secrets(body: String, tokens: &Tokens, config: &Config) -> String {
    // Hiding shorter values would blank out ordinary words.
    const SHORTEST_SECRET: usize = 8;

    let params = (config.runner_params.values())
        .flat_map(|value| json::pieces(value.as_str()))
        .filter(|(_, is_string)| *is_string)
        .map(|(text, _)| text.trim_matches('"'));
    [&*tokens.agent, &*tokens.bridge]
        .into_iter()
        .chain(params)
        .filter(|secret| secret.len() >= SHORTEST_SECRET)
        .fold(body, |body, secret| body.replace(secret, "[hidden]"))
}
