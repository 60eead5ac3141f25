//! What passes between people and the agent while it works: their messages, and its prompts.

use tokio::time::Instant;

use super::{
    inbox::Inbox,
    io::{Heard, Output},
    outbox::Outbox,
    prompts::Prompts,
    running::Running,
};

pub struct Talk {
    /// `None` if the agent cannot take messages, or the coordinator cannot pass them.
    inbox: Option<Inbox>,
    prompts: Prompts,
}

impl Talk {
    pub fn new(has_inbox: bool) -> Self {
        Self {
            inbox: has_inbox.then(Inbox::default),
            prompts: Prompts::default(),
        }
    }

    pub fn handle(&mut self, heard: Heard, outbox: &mut Outbox) {
        let Some(inbox) = &mut self.inbox else {
            return;
        };
        match heard {
            Heard::Counts(counts) => {
                inbox.handle_count(counts.messages);
                self.prompts.handle_count(counts.wakeups, outbox);
            }
            Heard::Page(page) => inbox.handle_page(page, outbox),
            Heard::Reply(number, reply) => self.prompts.handle_reply(number, *reply, outbox),
        }
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        self.inbox.as_ref()?.poll_timeout()
    }

    /// Whether the agent is waiting for a person or for the inbox, and so is not idle.
    pub fn keeps_waiting(&self) -> bool {
        self.prompts.is_open() || self.poll_timeout().is_some()
    }

    /// Gives the agent what has come for it and takes its prompts. Once its last turn is over and
    /// nothing more is on its way, this lets it finish.
    pub fn exchange(&mut self, now: Instant, agent: &mut Running, outbox: &mut Outbox) {
        self.pass_messages(now, agent, outbox);
        self.take_prompts(agent, outbox);
        if self.waits_for_inbox(now, agent, outbox) {
            return;
        }
        for (id, answer) in self.prompts.take_answers() {
            agent.act(outbox, |session, events| {
                session.handle_answer(&id, answer, events);
            });
        }
        self.take_prompts(agent, outbox);
        if !self.prompts.is_open() {
            agent.act(outbox, |session, events| session.finish(events));
        }
    }

    /// The agent has gone or is being stopped, so nobody should answer it any more.
    pub fn withdraw_prompts(&mut self, outbox: &mut Outbox) {
        self.prompts.withdraw(|_| true, outbox);
    }

    /// The agent has gone, and another is about to take its place.
    pub fn start_over(&mut self, agent: &mut Running, outbox: &mut Outbox) {
        self.withdraw_prompts(outbox);
        if let Some(inbox) = &mut self.inbox {
            inbox.end_wait();
            inbox.put_back(agent.act(outbox, |session, _| session.take_undelivered()));
        }
    }

    fn pass_messages(&mut self, now: Instant, agent: &mut Running, outbox: &mut Outbox) {
        let Some(inbox) = &mut self.inbox else {
            return;
        };
        for message in inbox.take(outbox) {
            let interrupts = message.interrupt;
            agent.act(outbox, |session, events| {
                session.handle_message(message, now, events);
            });
            // An agent may wait for its call's answer even after it has been interrupted.
            if interrupts {
                outbox.push(Output::CancelCalls);
            }
        }
    }

    fn take_prompts(&mut self, agent: &mut Running, outbox: &mut Outbox) {
        while let Some(change) = agent.act(outbox, |session, _| session.poll_prompt()) {
            self.prompts.handle_change(change, outbox);
        }
    }

    /// Two things must not overtake a message. One is the end of the agent's stdin. The other is a
    /// denial, because an interrupt fails the open prompts, and the agent should hear the real reason.
    fn waits_for_inbox(&mut self, now: Instant, agent: &Running, outbox: &mut Outbox) -> bool {
        let Some(inbox) = &mut self.inbox else {
            return false;
        };
        let is_at_rest = !outbox.is_busy() && !self.prompts.is_open();
        let could_finish = is_at_rest && agent.session().is_awaiting_more();
        if could_finish || self.prompts.has_denial() {
            return inbox.wait(now, outbox);
        }
        inbox.end_wait();
        false
    }
}
