//! Delivers webhooks and index entries at least once, without making any run wait for them.

use super::{Effect, Thread};
use crate::engine::{
    fault::Result,
    mail::{Mail, MailId, Recipient, Undelivered},
    report::Report,
    store::{Store, Write},
};

impl<S: Store> Thread<S> {
    pub(super) fn load_outbox(&mut self) -> Result<()> {
        for recipient in Recipient::ALL {
            for (_, soonest) in self.store.mail(recipient, 1)? {
                self.outbox.note_posted(&soonest);
            }
        }
        Ok(())
    }

    pub(super) fn note_delivery(
        &mut self,
        recipient: Recipient,
        mut mail: Vec<(MailId, Mail)>,
        result: Result<(), Undelivered>,
    ) -> Result<()> {
        let failure = result.err();
        self.outbox
            .note_returned(recipient, failure.as_ref(), self.now);
        let mut writes = Vec::new();
        for (id, mail) in &mut mail {
            let Some(failure) = &failure else {
                writes.push(Write::DeleteMail(*id));
                continue;
            };
            let retrying = mail.retry(failure, self.now);
            self.effects.push(Effect::Report(Report::DeliveryFailed {
                run_id: mail.run_id.clone(),
                target: recipient.name(),
                attempt: Some(mail.attempts),
                error: failure.why.clone(),
                retrying: Some(retrying),
            }));
            writes.push(if retrying {
                Write::RetryMail(*id, mail)
            } else {
                Write::DeleteMail(*id)
            });
        }
        self.store
            .commit(&writes)
            .inspect_err(|_| self.outbox.note_storage_failure(recipient, self.now))?;
        self.dispatch()?;
        self.notice_if_empty();
        Ok(())
    }

    /// Sends the mail that is due to each recipient that has none in flight.
    pub(super) fn dispatch(&mut self) -> Result<()> {
        for recipient in Recipient::ALL {
            if self.outbox.is_ready(recipient, self.now) {
                let soonest = self.store.mail(recipient, recipient.batch())?;
                let mail = self.outbox.choose(recipient, soonest, self.now);
                if !mail.is_empty() {
                    self.effects.push(Effect::Deliver(recipient, mail));
                }
            }
        }
        Ok(())
    }
}
