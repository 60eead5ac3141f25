//! What the machine knows of the process in the foreground.

use tokio::time::Instant;

use super::{
    io::{Input, Output},
    outbox::Outbox,
};
use crate::{
    agents::{Conversation, Opening, Session},
    checkpoint::Progress,
    events::Events,
    process::Status,
};

/// A hook, a command or the agent. It passes from one state to the next, so that its output is still read
/// while it is being stopped.
pub struct Running {
    session: Box<Session>,
    /// Only the agent has one.
    trail: Option<Box<Trail>>,
    status: Option<Status>,
}

/// What the checkpoints have been told of the agent's conversation.
struct Trail {
    /// The conversation that the agent was asked to continue.
    resumed: Option<Conversation>,
    /// The agent's progress, as it was last noted.
    noted: Option<Progress>,
}

impl Running {
    pub fn stage() -> Self {
        Self {
            session: Box::new(Session::for_stage()),
            trail: None,
            status: None,
        }
    }

    pub fn agent(session: Session, resumed: Option<Conversation>) -> Self {
        Self {
            session: Box::new(session),
            trail: Some(Box::new(Trail {
                resumed,
                noted: None,
            })),
            status: None,
        }
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn is_agent(&self) -> bool {
        self.trail.is_some()
    }

    /// `None` until it has exited.
    pub fn status(&self) -> Option<Status> {
        self.status
    }

    /// Lets the driver open the conversation. What it has for stdin waits for [`Self::pass_stdin`].
    pub fn open(&mut self, now: Instant, opening: &Opening<'_>, outbox: &mut Outbox) {
        self.session.handle_start(opening, now, outbox.events());
    }

    /// Takes the inputs that are about this process. Returns whether that made any events.
    pub fn handle(&mut self, now: Instant, input: &Input<'_>, outbox: &mut Outbox) -> bool {
        match *input {
            Input::Wrote(stream, bytes) => {
                self.session
                    .handle_output(stream, bytes, now, outbox.events())
            }
            Input::Timeout => self.session.handle_timeout(now, outbox.events()),
            Input::StdinClosed => self.session.handle_stdin_closed(now, outbox.events()),
            Input::Exited(status) => self.status = Some(status),
            _ => {}
        }
        let has_made_events = outbox.record();
        self.pass_stdin(outbox);
        has_made_events
    }

    /// Does something with the session, and passes on what that has for stdin.
    pub fn act<T>(
        &mut self,
        outbox: &mut Outbox,
        action: impl FnOnce(&mut Session, &mut Events) -> T,
    ) -> T {
        let result = action(&mut self.session, outbox.events());
        self.pass_stdin(outbox);
        result
    }

    pub fn stop(&mut self, outbox: &mut Outbox) {
        self.act(outbox, Session::handle_stop);
    }

    pub fn pass_stdin(&mut self, outbox: &mut Outbox) {
        while let Some(action) = self.session.poll_stdin() {
            outbox.push(Output::Stdin(action));
        }
    }

    /// Tells the checkpoints how far the agent's conversation has come, if that has changed.
    pub fn note_progress(&mut self, outbox: &mut Outbox) {
        let Some(trail) = &mut self.trail else {
            return;
        };
        let conversation = self.session.conversation().or(trail.resumed.as_ref());
        let has_answered = self.session.has_answered();
        let delivered = self.session.delivered();
        let is_noted = trail.noted.as_ref().is_some_and(|noted| {
            noted.conversation.as_ref() == conversation
                && noted.has_answered == has_answered
                && noted.delivered.len() == delivered.len()
        });
        if !is_noted {
            let progress = trail.noted.insert(Progress {
                conversation: conversation.cloned(),
                has_answered,
                delivered: delivered.to_vec(),
            });
            outbox.push(Output::NoteProgress(progress.clone()));
        }
    }

    /// No more of its output will be read.
    pub fn end(&mut self, outbox: &mut Outbox) {
        self.session.handle_end(outbox.events());
    }
}
