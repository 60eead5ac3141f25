//! Starts the agent, and follows it until it exits or has evidently finished.

use std::{io::Write, path::Path, process::Stdio, time::Duration};

use runwarden::protocol::Json;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    Input,
    ending::{Cause, Failure},
    prompt,
    work::{Progress, SHORT_WAIT, Work},
};
use crate::{
    config::Agent,
    files,
    output::{Conversation, Format, Reader},
    relay::Relay,
    sync::until,
};

/// What `serve` remembers of a thread.
#[derive(Serialize, Deserialize)]
pub struct Memory {
    agent: String,
    conversation: Conversation,
}

impl Memory {
    /// The conversation, if this agent can resume it.
    pub fn conversation_of(self, agent: &Agent) -> Option<Conversation> {
        let is_own = matches!(agent, Agent::Known { .. }) && self.agent == agent.name();
        is_own.then_some(self.conversation)
    }
}

pub fn start(
    work: &mut Work<'_>,
    relay: &Relay,
    messages: &Json,
    resume: Option<&Conversation>,
) -> Result<(), Failure> {
    let (job, name) = (work.job, work.job.agent.name());
    let mut spawn = || {
        let input = match &job.input {
            Input::Inherited => None,
            Input::Text(text) => Some(text.clone()),
            Input::Messages => {
                let prompt = prompt::from_messages(messages.as_str(), resume.is_some());
                if !prompt.dropped.is_empty() {
                    let kinds = Vec::from_iter(prompt.dropped).join(", ");
                    let message =
                        format!("{name} gets only the text of the messages; left out: {kinds}");
                    work.events.warn("prompt.parts_dropped", &message);
                }
                Some(prompt.text)
            }
        };
        let mut command = job.agent.command(
            &job.config,
            (&relay.url, &relay.token),
            resume.map(|resumed| &*resumed.id),
        )?;
        command.stdin(if input.is_some() {
            Stdio::piped()
        } else {
            Stdio::inherit()
        });
        // Plain text cannot say when work is open, so all of it is.
        if job.agent.format() == Format::Lines {
            work.events.start_step(&name);
        } else {
            work.events.custom("supervisor.starting", &name);
        }
        let agent = work.spawn(
            &mut command,
            Reader::for_agent(job.agent.format(), resume.cloned()),
            true,
        )?;
        if let Some((mut stdin, input)) = agent.process.child.stdin.take().zip(input) {
            std::thread::spawn(move || stdin.write_all(input.as_bytes()));
        }
        anyhow::Ok(())
    };
    spawn().map_err(|error| Failure::own("spawn_failed", format!("cannot start {name}: {error:#}")))
}

/// Safe to cancel.
pub async fn follow(work: &mut Work<'_>, relay: &mut Relay, grace: Duration) -> Cause {
    let (mut last_output, mut remembered) = (Instant::now(), None);
    loop {
        let reader = work.foreground.as_ref().map(|agent| &agent.reader);
        let has_result = reader.is_some_and(|reader| reader.verdict().is_some());
        let idle_since = relay
            .idle_since()
            .filter(|_| has_result && !work.events.is_busy());
        let mut exited = false;
        if !has_result {
            work.end_wait();
        }
        let wait_begins = idle_since
            .filter(|_| !work.is_waiting)
            .map(|_| last_output + SHORT_WAIT);
        tokio::select! {
            biased;
            () = until(idle_since.map(|since| since.max(last_output) + grace)) => {
                if let Some(verdict) = work.foreground.as_ref().and_then(|agent| agent.reader.verdict()) {
                    return Cause::Idle(verdict.clone());
                }
            }
            () = until(wait_begins) => work.begin_wait(),
            () = relay.changed() => {}
            progress = work.progress() => match progress {
                Progress::Output { made_events: true } => last_output = Instant::now(),
                Progress::Output { made_events: false } => {}
                Progress::Exited(_) => {
                    work.catch_up();
                    exited = true;
                }
            }
        }
        if let Some(file) = &work.job.conversation_file {
            remember(work, file, &mut remembered);
        }
        if exited {
            return Cause::Exited;
        }
    }
}

/// Stores the conversation as soon as it is known, so that even a killed run can be resumed.
fn remember(work: &Work<'_>, file: &Path, remembered: &mut Option<Conversation>) {
    let latest = work
        .foreground
        .as_ref()
        .and_then(|agent| agent.reader.conversation());
    let Some(latest) = latest.filter(|latest| remembered.as_ref() != Some(latest)) else {
        return;
    };
    let (agent, conversation) = (
        work.job.agent.name(),
        remembered.insert(latest.clone()).clone(),
    );
    if let Err(error) = files::save(
        file,
        &Memory {
            agent,
            conversation,
        },
    ) {
        work.journal
            .warn("conversation.unsaved", &format!("{error:#}"));
    }
}
