//! Creates the successor of a run whose sandbox was lost, in the transaction that fails it.

use serde::Serialize;

use super::{Thread, commit::Transaction};
use crate::{
    engine::{
        fault::{Fault, Result},
        json,
        message::MessageNumber,
        run::{Run, RunInput},
        store::{Document, RunKey, Store},
    },
    protocol::{Ack, Cancel, Json, RunId, Sender, limits},
};

/// Stands for a message that would take a retry's messages past the size of a request.
const LEFT_OUT: &str =
    "[A message from the user was too large to be carried over. Ask for it again if you need it.]";

/// A later message, as an opening message of the retry.
#[derive(Serialize)]
struct Carried {
    id: String,
    role: String,
    content: Json,
}

impl<S: Store> Thread<S> {
    pub(super) fn start_retries(&mut self, transaction: &mut Transaction) -> Result<()> {
        let config = &self.app.config;
        let lost = transaction.earlier_states().filter(|before| {
            before.ending().is_none()
                && self
                    .runs
                    .get(&before.key())
                    .is_some_and(|run| run.wants_retry(config))
        });
        // Only the messages from before this transaction can be read from storage. Later ones are the watchdog's.
        let lost: Vec<_> = lost
            .map(|before| (before.key(), before.inbox().last()))
            .collect();
        for (key, last_message) in lost {
            self.retry(transaction, key, last_message)?;
        }
        Ok(())
    }

    /// Cancels a run, and the retry that is live in its place.
    pub(super) fn cancel(&mut self, id: &RunId, cancel: &Cancel) -> Result<Ack> {
        let mut transaction = Transaction::default();
        let key = self.load(id, &mut transaction)?;
        let first = self.run(id)?.first_id().clone();
        for key in self
            .keys(&|run| run.key() == key || (*run.first_id() == first && run.ending().is_none()))
        {
            self.touch(&mut transaction, key, |run, step| {
                run.handle(RunInput::Cancel(cancel.clone()), step)
            });
        }
        self.commit(transaction)?;
        Ok(self.run(id)?.ack(&self.app.config))
    }

    fn retry(
        &mut self,
        transaction: &mut Transaction,
        key: RunKey,
        last_message: MessageNumber,
    ) -> Result<()> {
        let run = self.runs.get(&key).ok_or_else(Fault::no_run)?;
        let next_key = self.next_key()?;

        let mut input = self.agent_input(run)?;
        let opening = json::items(input.messages.as_ref().map_or("[]", Json::as_str));
        let opening: Vec<_> = opening
            .map_err(Fault::unreadable)?
            .map(str::to_owned)
            .collect();
        let used = opening.iter().map(String::len).sum();
        let carried = self.carried_messages(run, last_message, used)?;
        let successor = run.successor(next_key, carried.len(), &self.app.config, self.now);
        input.messages = json::given(Some(&json::array(opening.into_iter().chain(carried))));

        transaction
            .documents
            .push((next_key, Document::AgentInput, json::to_string(&input)));
        for name in [Document::Tools, Document::Secrets] {
            let text = self.store.document(key, name)?;
            transaction
                .documents
                .extend(text.map(|text| (next_key, name, text)));
        }
        let id = successor.id().clone();
        self.insert(transaction, successor);
        self.touch(transaction, key, |run, step| run.handle_retried(id, step));
        Ok(())
    }

    /// The app's later messages as JSON text, delivered or not: only the next supervisor can know
    /// which of them its checkpoint holds. `used` is the size of the opening messages.
    fn carried_messages(
        &self,
        run: &Run,
        last: MessageNumber,
        mut used: usize,
    ) -> Result<Vec<String>> {
        let mut carried = Vec::new();
        for number in 1..=last.0 {
            let message = self.later_message(run, MessageNumber(number))?;
            if message.from != Sender::App {
                continue;
            }
            let fits = used + message.content.as_str().len() <= limits::BODY_BYTES;
            let text = json::to_string(&Carried {
                id: message.message_id,
                role: message.role,
                content: if fits {
                    message.content
                } else {
                    Json::of(LEFT_OUT)
                },
            });
            used += text.len();
            carried.push(text);
        }
        Ok(carried)
    }
}
