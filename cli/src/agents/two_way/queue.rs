//! The messages that the agent has not consumed yet, in order, and their receipts.

use std::collections::VecDeque;

use runwarden::protocol::{Json, RECEIPT_EVENT};
use serde_json::json;
use sha2::{Digest, Sha256};
use uuid::Builder;

use super::{
    content::{Content, Part},
    interface::{TwoWay, UserInput},
};
use crate::{agents::opening::PARTS_DROPPED, events::Events};

/// A message that was sent to the run after it was created.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub id: String,
    /// A string, or an array of AG-UI content parts.
    pub content: Json,
    pub interrupt: bool,
}

#[derive(Default)]
pub struct Queue {
    /// Written to the agent, but not consumed. These all come before `waiting`.
    unread: VecDeque<Batch>,
    waiting: VecDeque<Entry>,
    /// The ids of the messages that have had a receipt.
    delivered: Vec<String>,
}

struct Entry {
    /// `None` for the opening and for the supervisor's own words, which get no receipt.
    message: Option<Message>,
    content: Content,
}

/// The entries that were written as one input.
struct Batch {
    input_id: String,
    entries: Vec<Entry>,
    starts_turn: bool,
}

impl Queue {
    pub fn push(&mut self, message: Message) {
        self.waiting.push_back(Entry {
            content: Content::read(message.content.as_str()),
            message: Some(message),
        });
    }

    /// Puts something that needs no receipt before the messages that wait.
    pub fn push_front(&mut self, content: Content) {
        if !content.is_empty() {
            self.waiting.push_front(Entry {
                message: None,
                content,
            });
        }
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    /// Makes one input of all that waits, so that an agent that cannot be steered hears it all in
    /// its next turn.
    pub fn take_input(
        &mut self,
        driver: &dyn TwoWay,
        starts_turn: bool,
        events: &mut Events,
    ) -> UserInput {
        let mut entries = Vec::from(std::mem::take(&mut self.waiting));
        let mut parts = Vec::new();
        for entry in &mut entries {
            entry.adapt(driver, events);
            for part in &entry.content.parts {
                match (parts.last_mut(), part) {
                    // Some agents join texts with nothing between them.
                    (Some(Part::Text(earlier)), Part::Text(text)) => earlier.extend(["\n\n", text]),
                    _ => parts.push(part.clone()),
                }
            }
        }
        let id = uuid(&events.new_id());
        self.unread.push_back(Batch {
            input_id: id.clone(),
            entries,
            starts_turn,
        });
        UserInput { id, parts }
    }

    /// Writes the receipts for an input.
    pub fn consume(&mut self, input_id: &str, events: &mut Events) {
        let mut batches = self.unread.iter();
        let Some(mut index) = batches.position(|batch| batch.input_id == input_id) else {
            return;
        };
        // An agent that reads a later input has read the one that started its turn.
        if index > 0 && self.unread[0].starts_turn {
            self.consume_at(0, events);
            index -= 1;
        }
        self.consume_at(index, events);
    }

    fn consume_at(&mut self, index: usize, events: &mut Events) {
        let batch = self.unread.remove(index);
        let entries = batch.into_iter().flat_map(|batch| batch.entries);
        for message in entries.filter_map(|entry| entry.message) {
            events.custom(RECEIPT_EVENT, json!({"messageId": message.id}));
            self.delivered.push(message.id);
        }
    }

    /// Forgets an input without a receipt, so its messages end as undelivered.
    pub fn reject(&mut self, input_id: &str, events: &mut Events) {
        let before = self.unread.len();
        self.unread.retain(|batch| batch.input_id != input_id);
        if self.unread.len() < before {
            events.warn(
                "message.rejected",
                "the agent has refused to read a message",
            );
        }
    }

    /// The id of the input that started the turn, if the agent has not said that it consumed it.
    pub fn unread_start(&self) -> Option<String> {
        let batch = self.unread.front().filter(|batch| batch.starts_turn)?;
        Some(batch.input_id.clone())
    }

    /// A turn has ended. The unread inputs that the agent has dropped must be written again.
    pub fn take_back_dropped(&mut self, driver: &dyn TwoWay) {
        for batch in std::mem::take(&mut self.unread).into_iter().rev() {
            if driver.holds(&batch.input_id) {
                self.unread.push_front(batch);
            } else {
                for entry in batch.entries.into_iter().rev() {
                    self.waiting.push_front(entry);
                }
            }
        }
    }

    pub fn delivered(&self) -> &[String] {
        &self.delivered
    }

    pub fn take_undelivered(&mut self) -> Vec<Message> {
        let unread = self.unread.drain(..).flat_map(|batch| batch.entries);
        let entries = unread.chain(self.waiting.drain(..));
        entries.filter_map(|entry| entry.message).collect()
    }
}

impl Entry {
    /// Escapes commands, and leaves out what the agent cannot take, with one warning however often
    /// it is written.
    fn adapt(&mut self, driver: &dyn TwoWay, events: &mut Events) {
        let content = &mut self.content;
        if self.message.is_some() || !driver.may_open_with_command() {
            content.escape_commands(driver.command_marks());
        }
        content.restrict(driver.takes_images(), driver.takes_image_urls());
        let dropped = Vec::from_iter(std::mem::take(&mut content.dropped)).join(", ");
        if !dropped.is_empty() {
            let message = format!("the agent cannot take all of a message; left out: {dropped}");
            events.warn(PARTS_DROPPED, &message);
        }
        if content.parts.is_empty() {
            let text = "[This message has nothing that could be passed on to you.]";
            content.parts.push(Part::Text(text.to_owned()));
        }
    }
}

/// A version 4 UUID that is as unique as `seed`.
fn uuid(seed: &str) -> String {
    let digest = Sha256::digest(seed);
    let bytes = std::array::from_fn(|index| digest[index]);
    Builder::from_random_bytes(bytes).into_uuid().to_string()
}
