//! The state in which the agent runs.
//!
//! A result does not end it, because an agent may go on working after one. It ends when the agent
//! exits, or when the agent has given a result and then been idle for the whole grace.

use std::time::Duration;

use runwarden::protocol::PROCESSES_EVENT;
use serde_json::json;
use tokio::time::Instant;
use tracing::debug;

use super::{
    ending::{Cause, Failure},
    io::{Input, Output},
    outbox::{Outbox, SHORT_WAIT},
    plan::{Plan, Storage},
    running::Running,
    talk::Talk,
};
use crate::{
    agents::{Conversation, Opening, PromptSource},
    events::Conclusion,
};

pub struct Work {
    agent: Running,
    name: String,
    grace: Duration,
    remembers_conversation: bool,
    /// The conversation as it was last saved.
    saved: Option<Conversation>,
    last_active: Instant,
    /// `None` while a call through the relay is open.
    relay_idle_since: Option<Instant>,
    /// Whether the agent waits for a person's answer or for a message.
    is_kept_waiting: bool,
}

pub enum Worked {
    Continues(Work),
    /// The agent has exited because it could not find the thread's conversation.
    LostConversation,
    /// The agent is `None` if it could not be started.
    Done(Cause, Option<Running>),
}

impl Work {
    pub fn start(
        now: Instant,
        plan: &Plan<'_>,
        resume: Option<Conversation>,
        talk: &mut Talk,
        outbox: &mut Outbox,
    ) -> Result<Self, Failure> {
        let name = plan.agent.name();
        let conversation = resume.as_ref().map(|conversation| &*conversation.id);
        debug!(agent = name, conversation, "starting the agent");
        let prepared = plan.agent.prepare(&plan.wiring, resume.clone());
        let (line, session) =
            prepared.map_err(|error| Failure::unstarted(&name, &format!("{error:#}")))?;

        let briefed = plan
            .briefing
            .as_ref()
            .map(|briefing| briefing.apply(plan.task, plan.messages, resume.is_some()));
        let (source, messages) = match &briefed {
            Some((source, messages)) => (source, messages.as_str()),
            None => (plan.task, plan.messages),
        };
        let mut agent = Running::agent(session, resume);
        let opening = Opening {
            agent: &name,
            source,
            messages,
        };
        agent.open(now, &opening, outbox);
        outbox.push(Output::StartAgent {
            line,
            inherits_stdin: matches!(plan.task, PromptSource::Inherited),
        });
        // An old coordinator would take a sample for activity, which would hide a hung agent.
        if plan.storage != Storage::TooOld {
            outbox.push(Output::WatchProcesses);
        }
        agent.pass_stdin(outbox);
        talk.exchange(now, &mut agent, outbox);
        Ok(Self {
            agent,
            name,
            grace: plan.grace,
            remembers_conversation: plan.remembers_conversation,
            saved: None,
            last_active: now,
            relay_idle_since: Some(now),
            is_kept_waiting: talk.keeps_waiting(),
        })
    }

    pub fn poll_timeout(&self, outbox: &Outbox) -> Option<Instant> {
        let idle_since = self.idle_since(outbox);
        let wait_begins = idle_since.filter(|_| outbox.can_begin_wait());
        let deadlines = [
            self.agent.session().deadline(),
            wait_begins.map(|_| self.last_active + SHORT_WAIT),
            idle_since.map(|since| since + self.grace),
        ];
        deadlines.into_iter().flatten().min()
    }

    pub fn handle(
        mut self,
        now: Instant,
        input: Input<'_>,
        talk: &mut Talk,
        outbox: &mut Outbox,
    ) -> Worked {
        let had_result = self.agent.session().turn_end().is_some();
        let has_made_events = self.agent.handle(now, &input, outbox);
        if self.agent.status().is_none() {
            talk.exchange(now, &mut self.agent, outbox);
        }
        let was_kept_waiting = std::mem::replace(&mut self.is_kept_waiting, talk.keeps_waiting());
        let has_result = self.agent.session().turn_end().is_some();
        // The line that ends a turn may make no event, since the terminal event is held back.
        if has_made_events || was_kept_waiting || (has_result && !had_result) {
            self.last_active = now;
        }
        if !has_result {
            outbox.end_wait();
        }
        self.save_conversation(outbox);
        self.agent.note_progress(outbox);
        match input {
            Input::StartFailed(why) => {
                return Worked::Done(Cause::Failed(Failure::unstarted(&self.name, &why)), None);
            }
            Input::Exited(status) => {
                debug!("the agent {status}");
                return self.exited(talk, outbox);
            }
            Input::RelayChanged { idle_since } => self.relay_idle_since = idle_since,
            Input::ProcessesChanged { busy } => {
                outbox
                    .events()
                    .custom(PROCESSES_EVENT, json!({"busy": busy}));
                // Recorded here, it does not pass for something that the agent has done.
                outbox.record();
            }
            Input::Timeout => self.check_idle(now, outbox),
            Input::Drained => return self.end_if_idle(now, outbox),
            _ => {}
        }
        Worked::Continues(self)
    }

    /// The agent's success, if it has reported one and has no work open.
    pub fn success(&self, outbox: &Outbox) -> Option<Conclusion> {
        self.result(outbox)
            .filter(|result| result.is_success())
            .cloned()
    }

    pub fn into_running(self) -> Running {
        self.agent
    }

    /// How the agent's last turn ended, unless it still has work open.
    fn result(&self, outbox: &Outbox) -> Option<&Conclusion> {
        self.agent
            .session()
            .turn_end()
            .filter(|_| !outbox.is_busy())
    }

    /// Since when an agent that has given its result has done nothing.
    fn idle_since(&self, outbox: &Outbox) -> Option<Instant> {
        self.result(outbox).filter(|_| !self.is_kept_waiting)?;
        Some(self.relay_idle_since?.max(self.last_active))
    }

    fn check_idle(&self, now: Instant, outbox: &mut Outbox) {
        let Some(since) = self.idle_since(outbox) else {
            return;
        };
        if since + self.grace <= now {
            // Reading pauses while the disk is full, so the agent's next turn may wait in its pipe.
            outbox.push(Output::Drain);
        } else if self.last_active + SHORT_WAIT <= now {
            outbox.begin_wait();
        }
    }

    fn end_if_idle(self, now: Instant, outbox: &Outbox) -> Worked {
        match (self.idle_since(outbox), self.result(outbox)) {
            (Some(since), Some(result)) if since + self.grace <= now => {
                debug!("the agent has given its result, but does not exit");
                Worked::Done(Cause::Reported(result.clone()), Some(self.agent))
            }
            _ => Worked::Continues(self),
        }
    }

    fn exited(mut self, talk: &mut Talk, outbox: &mut Outbox) -> Worked {
        if !(self.remembers_conversation && self.agent.session().has_lost_conversation()) {
            return Worked::Done(Cause::Exited, Some(self.agent));
        }
        self.agent.end(outbox);
        talk.start_over(&mut self.agent, outbox);
        outbox.end_wait();
        Worked::LostConversation
    }

    /// Saves it as soon as it is known, so that even a run that is killed can be continued.
    fn save_conversation(&mut self, outbox: &mut Outbox) {
        if self.remembers_conversation
            && let Some(latest) = self.agent.session().conversation()
            && self.saved.as_ref() != Some(latest)
        {
            self.saved = Some(latest.clone());
            outbox.push(Output::SaveConversation(latest.clone()));
        }
    }
}
