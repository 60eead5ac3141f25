//! Delivers webhooks and index entries at least once, off every run's critical path.

use std::time::Duration;

use super::{Signal, Thread, reports::line};
use crate::{
    engine::{
        fault::Result,
        retry::{RETRY_WINDOW, backoff},
        run::earliest,
        store::{Store, Write},
    },
    protocol::{RunId, Timestamp},
};

/// How long a recipient has to answer.
pub(crate) const DELIVERY_LIMIT: Duration = Duration::from_secs(15);
/// When the alarm looks at mail in flight, in case a restart has cut its delivery off.
const RECHECK: Duration = Duration::from_secs(20);
const AFTER_FAILED_WRITE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MailId(pub u64);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mail {
    pub recipient: Recipient,
    pub run_id: RunId,
    /// The `webhook-id`: the same on every attempt.
    pub name: String,
    pub body: String,
    pub posted_at: Timestamp,
    pub attempts: u32,
    pub due: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recipient {
    Webhook,
    Index,
}

/// Why a recipient did not take its mail.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Undelivered {
    pub why: String,
    /// How long it asked to be left alone for.
    pub retry_after: Option<Duration>,
}

impl From<String> for Undelivered {
    fn from(why: String) -> Self {
        Self {
            why,
            retry_after: None,
        }
    }
}

impl Recipient {
    const ALL: [Self; 2] = [Self::Webhook, Self::Index];

    /// Its name in storage and in the operator's log.
    pub fn name(self) -> &'static str {
        match self {
            Self::Webhook => "webhook",
            Self::Index => "index",
        }
    }

    /// Webhooks have one of the object's six outgoing requests. The index takes its whole batch
    /// in one request.
    fn batch(self) -> usize {
        match self {
            Self::Webhook => 1,
            Self::Index => 100,
        }
    }

    fn longest_wait(self) -> Duration {
        Duration::from_secs(match self {
            Self::Webhook => 3600,
            Self::Index => 60,
        })
    }
}

/// What memory knows of the mail in storage.
#[derive(Default)]
pub(super) struct Outbox {
    webhook: Mailbox,
    index: Mailbox,
}

#[derive(Default)]
struct Mailbox {
    /// No mail is due before this.
    due: Option<Timestamp>,
    in_flight: bool,
    /// `Retry-After` holds back all of a recipient's mail, and not only what it refused.
    paused_until: Timestamp,
}

impl Mailbox {
    fn next_delivery(&self) -> Option<Timestamp> {
        self.due.map(|due| due.max(self.paused_until))
    }
}

impl Outbox {
    pub fn load(store: &impl Store) -> Result<Self> {
        let mut outbox = Self::default();
        for recipient in Recipient::ALL {
            outbox.mailbox(recipient).due =
                store.mail(recipient, 1)?.first().map(|(_, mail)| mail.due);
        }
        Ok(outbox)
    }

    pub fn posted(&mut self, mail: &[Mail]) {
        for mail in mail {
            let mailbox = self.mailbox(mail.recipient);
            mailbox.due = earliest([mailbox.due, Some(mail.due)]);
        }
    }

    pub fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        earliest([&self.webhook, &self.index].map(|mailbox| {
            if mailbox.in_flight {
                Some(now + RECHECK)
            } else {
                mailbox.next_delivery()
            }
        }))
    }

    fn mailbox(&mut self, recipient: Recipient) -> &mut Mailbox {
        match recipient {
            Recipient::Webhook => &mut self.webhook,
            Recipient::Index => &mut self.index,
        }
    }
}

impl<S: Store> Thread<S> {
    pub fn handle_delivered(
        &mut self,
        recipient: Recipient,
        mut results: Vec<(MailId, Mail, Result<(), Undelivered>)>,
        now: Timestamp,
    ) -> Result<()> {
        self.now = self.now.max(now);
        self.outbox.mailbox(recipient).in_flight = false;
        let mut writes = Vec::new();
        for (id, mail, result) in &mut results {
            let Err(Undelivered { why, retry_after }) = result else {
                writes.push(Write::DeleteMail(*id));
                continue;
            };
            mail.attempts = mail.attempts.saturating_add(1);
            let pause = retry_after
                .unwrap_or_default()
                .min(recipient.longest_wait());
            self.outbox.mailbox(recipient).paused_until = now + pause;
            mail.due = now + backoff(mail.attempts, recipient.longest_wait()).max(pause);
            // The index is never given up on: it would be wrong for ever.
            let gives_up =
                recipient == Recipient::Webhook && now.since(mail.posted_at) >= RETRY_WINDOW;
            let report = line("delivery.failed", &mail.run_id)
                .with("target", recipient.name())
                .with("attempt", &mail.attempts)
                .with("error", why)
                .with("retrying", &!gives_up);
            self.signals.push(Signal::Report(report.finish()));
            writes.push(if gives_up {
                Write::DeleteMail(*id)
            } else {
                Write::RetryMail(*id, mail)
            });
        }
        if let Err(fault) = self.store.commit(&writes) {
            // The mail is still due in storage, and must not go out again as fast as this can fail.
            self.outbox.mailbox(recipient).due = Some(now + AFTER_FAILED_WRITE);
            return Err(fault);
        }
        self.dispatch()?;
        self.notice_if_empty();
        Ok(())
    }

    pub(super) fn dispatch(&mut self) -> Result<()> {
        for recipient in Recipient::ALL {
            let mailbox = self.outbox.mailbox(recipient);
            if mailbox.in_flight || mailbox.next_delivery().is_none_or(|due| due > self.now) {
                continue;
            }
            let mut mail = self.store.mail(recipient, recipient.batch())?;
            mailbox.due = mail.first().map(|(_, mail)| mail.due);
            mail.retain(|(_, mail)| mail.due <= self.now);
            if !mail.is_empty() {
                mailbox.in_flight = true;
                self.signals.push(Signal::Deliver(recipient, mail));
            }
        }
        Ok(())
    }
}
