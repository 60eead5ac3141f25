//! The messages sent to a live run, from being queued to their receipt. Each change of one is
//! written to the log.

use std::rc::Rc;

use super::log::RunLog;
use crate::{
    engine::{
        fault::Result,
        message::{Abilities, MessageNumber, NewMessage, StoredMessage},
        run::step::{Change, Step},
        store::format::{OpenMessage, StoredInbox, StoredProgress, StoredState},
    },
    protocol::{
        ErrorCode, Json, MessageChange, MessageState, Notice, Sender, limits::QUEUED_MESSAGES,
    },
};

#[derive(Clone)]
pub(crate) struct Inbox {
    /// The run's nonce, which makes message ids unique.
    nonce: Rc<str>,
    /// What the agent can do. It is `None` until an agent has claimed the run.
    can: Option<Abilities>,
    last: MessageNumber,
    /// Those that a receipt would make `delivered`, oldest first. They are `queued` while the run
    /// is live, and `undelivered` once it has ended.
    open: Vec<OpenMessage>,
}

impl Inbox {
    pub fn restore(nonce: &str, state: &StoredState, progress: &StoredProgress) -> Self {
        // The first release stored no abilities, and its agents had none.
        let is_claimed = state.agent.instance.is_some() || state.agent.beats || progress.offset > 0;
        Self {
            nonce: nonce.into(),
            can: (state.inbox.can).or(is_claimed.then(Abilities::default)),
            last: state.inbox.last,
            open: state.inbox.open.clone(),
        }
    }

    pub fn save(&self, state: &mut StoredState) {
        state.inbox = StoredInbox {
            can: self.can,
            last: self.last,
            open: self.open.clone(),
        };
    }

    pub fn id(&self, number: MessageNumber) -> String {
        format!("message_{}_{}", self.nonce, number.0)
    }

    pub fn can(&self) -> Option<Abilities> {
        self.can
    }

    pub fn takes_messages(&self) -> bool {
        self.can.is_some_and(|can| can.message)
    }

    pub fn last(&self) -> MessageNumber {
        self.last
    }

    pub fn awaiting_receipt(&self) -> impl Iterator<Item = MessageNumber> {
        self.open.iter().map(|message| message.number)
    }

    /// Notes what the agent can do. Its first request settles the messages that waited for it, and
    /// later ones can only add to its abilities.
    pub fn declare(
        &mut self,
        can: Abilities,
        has_ended: bool,
        log: &mut RunLog,
        step: &mut Step<'_>,
    ) {
        let can = self.can.unwrap_or_default().and(can);
        self.can = Some(can);
        let refused: Vec<_> = (self.open)
            .extract_if(.., |message| can.refusal(message.interrupt).is_some())
            .collect();
        // The run's end has already reported them.
        if !has_ended {
            for message in refused {
                self.report(message, MessageState::Undelivered, log, step);
            }
        }
    }

    pub fn queue(
        &mut self,
        new: NewMessage,
        log: &mut RunLog,
        step: &mut Step<'_>,
    ) -> Result<MessageNumber> {
        if let Some(why) = self.can.and_then(|can| can.refusal(new.interrupt)) {
            return Err(ErrorCode::NotSupported.because(why));
        }
        if self.open.len() >= QUEUED_MESSAGES {
            let why = format!("the run is at its limit of {QUEUED_MESSAGES} queued messages");
            return Err(ErrorCode::QueueFull.because(why));
        }
        log.check_room(new.content.as_str().len(), step.config)?;
        self.last = MessageNumber(self.last.0 + 1);
        let message = OpenMessage {
            number: self.last,
            interrupt: new.interrupt,
            from_watchdog: new.from == Sender::Watchdog,
        };
        self.open.push(message);
        let change = self.change(message, MessageState::Queued, Some(new.content));
        log.write_notice(Notice::Message(&change), step);
        if message.from_watchdog && message.interrupt {
            step.note(Change::Nudged(change));
        }
        step.note(Change::MessageQueued(StoredMessage {
            number: self.last,
            key: new.key,
            state: MessageState::Queued,
            seq: log.last_seq(),
        }));
        Ok(self.last)
    }

    /// Gives the message that is now delivered. A repeated receipt, or one that names no message of
    /// this run, changes nothing.
    pub fn hear_receipt(
        &mut self,
        id: &str,
        log: &mut RunLog,
        step: &mut Step<'_>,
    ) -> Option<MessageNumber> {
        let position = self
            .open
            .iter()
            .position(|message| self.id(message.number) == id)?;
        let message = self.open.remove(position);
        self.report(message, MessageState::Delivered, log, step);
        Some(message.number)
    }

    /// The run is ending. Call this once, before its terminal event, since tails stop there.
    pub fn give_up(&self, log: &mut RunLog, step: &mut Step<'_>) {
        for message in &self.open {
            self.report(*message, MessageState::Undelivered, log, step);
        }
    }

    fn report(
        &self,
        message: OpenMessage,
        state: MessageState,
        log: &mut RunLog,
        step: &mut Step<'_>,
    ) {
        let change = self.change(message, state, None);
        log.write_notice(Notice::Message(&change), step);
        step.note(Change::MessageMoved(message.number, change));
    }

    fn change(
        &self,
        message: OpenMessage,
        state: MessageState,
        content: Option<Json>,
    ) -> MessageChange {
        MessageChange {
            message_id: self.id(message.number),
            state,
            from: if message.from_watchdog {
                Sender::Watchdog
            } else {
                Sender::App
            },
            interrupt: message.interrupt,
            content,
        }
    }
}
