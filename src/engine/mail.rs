//! Webhooks and index entries, which wait in an outbox until they have been delivered.

use std::time::Duration;

use crate::{
    engine::{
        alarm::earliest,
        retry::{RETRY_WINDOW, backoff},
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
    pub const ALL: [Self; 2] = [Self::Webhook, Self::Index];

    /// Its name in storage and in the operator's log.
    pub fn name(self) -> &'static str {
        match self {
            Self::Webhook => "webhook",
            Self::Index => "index",
        }
    }

    /// Webhooks have one of the object's six outgoing requests. The index takes its whole batch
    /// in one request.
    pub fn batch(self) -> usize {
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

impl Mail {
    /// Plans the next attempt. False if there will be none.
    pub fn retry(&mut self, failure: &Undelivered, now: Timestamp) -> bool {
        self.attempts = self.attempts.saturating_add(1);
        let wait = backoff(self.attempts, self.recipient.longest_wait());
        self.due = now + wait.max(failure.pause(self.recipient));
        // The index is never given up on, since it would then be wrong for ever.
        self.recipient == Recipient::Index || now.since(self.posted_at) < RETRY_WINDOW
    }
}

impl Undelivered {
    fn pause(&self, recipient: Recipient) -> Duration {
        self.retry_after
            .unwrap_or_default()
            .min(recipient.longest_wait())
    }
}

/// What memory knows of the mail in storage.
#[derive(Default)]
pub(crate) struct Outbox {
    webhook: Mailbox,
    index: Mailbox,
}

#[derive(Default)]
struct Mailbox {
    /// No mail is due before this.
    due: Option<Timestamp>,
    in_flight: bool,
    /// Holds back all of a recipient's mail, and not only what it refused. It is not stored, so
    /// after a reload only the refused mail still waits.
    paused_until: Timestamp,
}

impl Mailbox {
    fn next_delivery(&self) -> Option<Timestamp> {
        self.due.map(|due| due.max(self.paused_until))
    }
}

impl Outbox {
    pub fn note_posted(&mut self, mail: &Mail) {
        let mailbox = self.mailbox(mail.recipient);
        mailbox.due = earliest([mailbox.due, Some(mail.due)]);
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

    /// Whether it is worth reading the recipient's mail from storage.
    pub fn is_ready(&mut self, recipient: Recipient, now: Timestamp) -> bool {
        let mailbox = self.mailbox(recipient);
        !mailbox.in_flight && mailbox.next_delivery().is_some_and(|at| at <= now)
    }

    /// Takes the recipient's soonest mail, and gives back what is to be sent now.
    pub fn choose(
        &mut self,
        recipient: Recipient,
        mut soonest: Vec<(MailId, Mail)>,
        now: Timestamp,
    ) -> Vec<(MailId, Mail)> {
        let mailbox = self.mailbox(recipient);
        mailbox.due = soonest.first().map(|(_, mail)| mail.due);
        soonest.retain(|(_, mail)| mail.due <= now);
        mailbox.in_flight = !soonest.is_empty();
        soonest
    }

    pub fn note_returned(
        &mut self,
        recipient: Recipient,
        failure: Option<&Undelivered>,
        now: Timestamp,
    ) {
        let mailbox = self.mailbox(recipient);
        mailbox.in_flight = false;
        mailbox.paused_until = now
            + failure
                .map(|failure| failure.pause(recipient))
                .unwrap_or_default();
    }

    /// The result of a delivery could not be stored. The mail is then still due, and must not go
    /// out again as fast as storage can fail.
    pub fn note_storage_failure(&mut self, recipient: Recipient, now: Timestamp) {
        self.mailbox(recipient).paused_until = now + AFTER_FAILED_WRITE;
    }

    fn mailbox(&mut self, recipient: Recipient) -> &mut Mailbox {
        match recipient {
            Recipient::Webhook => &mut self.webhook,
            Recipient::Index => &mut self.index,
        }
    }
}
