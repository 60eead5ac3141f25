//! The messages that are sent to a live run, on their way from the coordinator to the agent.
//!
//! Acks only count them. They are fetched one page at a time, so each comes once and in order.

use std::time::Duration;

use runwarden::protocol;
use tokio::time::Instant;

use super::{io::Output, outbox::Outbox};
use crate::agents::Message;

/// The code of the warning that a message could not be fetched.
const UNFETCHED: &str = "message.unfetched";
/// How long the agent is kept waiting for a message that an ack has announced.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long it is kept waiting for a look at an inbox that is probably empty.
const SHORT_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Inbox {
    /// How many messages the run has been sent, as far as the acks have said.
    announced: u32,
    /// The number up to which they have been fetched.
    through: u32,
    /// While a fetch is under way, how many had been announced when it began.
    fetching: Option<u32>,
    wait: Wait,
    fetched: Vec<Message>,
}

/// Whether the agent is kept waiting for the inbox.
#[derive(Clone, Copy, Default, PartialEq)]
enum Wait {
    #[default]
    No,
    Since(Instant),
    /// Nothing came, and the agent has not moved on since.
    Over,
}

impl Inbox {
    pub fn handle_count(&mut self, messages: u32) {
        self.announced = self.announced.max(messages);
    }

    pub fn handle_page(&mut self, page: Result<protocol::Inbox, String>, outbox: &mut Outbox) {
        let expected = self.fetching.take().unwrap_or(0);
        let page = match page {
            // Asking again would go on for ever.
            Ok(page) if page.through <= self.through && self.through < expected => {
                return self.give_up("the coordinator does not have it", outbox);
            }
            Ok(page) => page,
            Err(why) => return self.give_up(&why, outbox),
        };
        let new = page.messages.into_iter();
        let new = new.filter(|message| message.number > self.through);
        self.fetched.extend(new.map(|message| Message {
            id: message.message_id,
            content: message.content,
            interrupt: message.interrupt,
        }));
        self.through = self.through.max(page.through);
    }

    /// Takes back what an agent that has gone did not take in. The next one gets it first.
    pub fn put_back(&mut self, messages: Vec<Message>) {
        self.fetched.splice(..0, messages);
    }

    /// The messages that have arrived. It also asks for those that are still to come.
    pub fn take(&mut self, outbox: &mut Outbox) -> Vec<Message> {
        if self.is_behind() {
            self.fetch(outbox);
        }
        std::mem::take(&mut self.fetched)
    }

    /// Whether to keep the agent waiting, because a message may be on its way. A wait starts with a
    /// look at the inbox, since without a WebSocket the last ack can be a heartbeat old.
    pub fn wait(&mut self, now: Instant, outbox: &mut Outbox) -> bool {
        if self.wait == Wait::No || (self.wait == Wait::Over && self.is_behind()) {
            self.wait = Wait::Since(now);
            self.fetch(outbox);
        }
        if self.fetching.is_some() && self.poll_timeout().is_some_and(|until| now < until) {
            return true;
        }
        self.give_up("the coordinator does not answer", outbox);
        self.wait = Wait::Over;
        false
    }

    pub fn end_wait(&mut self) {
        self.wait = Wait::No;
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        let Wait::Since(since) = self.wait else {
            return None;
        };
        let patience = if self.is_behind() {
            PATIENCE
        } else {
            SHORT_PATIENCE
        };
        Some(since + patience)
    }

    fn is_behind(&self) -> bool {
        self.through < self.announced
    }

    fn fetch(&mut self, outbox: &mut Outbox) {
        if self.fetching.is_none() {
            self.fetching = Some(self.announced);
            outbox.push(Output::FetchMessages {
                after: self.through,
            });
        }
    }

    /// Stops expecting the announced messages. A later fetch may still bring them.
    fn give_up(&mut self, why: &str, outbox: &mut Outbox) {
        if self.is_behind() {
            self.announced = self.through;
            outbox.warn(UNFETCHED, format!("cannot fetch a message: {why}"));
        }
    }
}
