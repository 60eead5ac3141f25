//! Delivers the spool, heartbeats and the exit to the coordinator, through any outage.

mod channel;
mod flight;
mod journal;
pub mod kept;
mod sender;

use std::{sync::Arc, time::Duration};

pub use channel::Endpoint;
pub use journal::Journal;
use runwarden::protocol::Ack;
use sender::Sender;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

use crate::sync::{Task, when};

#[derive(Clone, Copy)]
struct Pace {
    /// The least time between two batches that are not full.
    flush_interval: Duration,
    /// How long a connection may be silent.
    inactivity: Duration,
}

/// What the link knows.
#[derive(Clone, Default)]
pub struct Standing {
    /// The coordinator's latest word.
    pub ack: Option<Ack>,
    /// Why the coordinator cannot be reached at present.
    pub trouble: Option<String>,
    /// Why the log takes no more events, once that is so.
    pub closed: Option<String>,
    /// Set at the end: the exit was acknowledged, or it never will be.
    pub end: Option<Result<(), String>>,
}

pub enum Delivery {
    Done,
    /// The coordinator will never take the rest.
    Refused(String),
    /// The coordinator is away.
    Stuck(String),
}

pub struct Link {
    standing: watch::Receiver<Standing>,
    _task: Task<()>,
}

impl Link {
    pub fn start(
        endpoint: Endpoint,
        journal: Arc<Journal>,
        flush_interval: Duration,
        inactivity: Duration,
    ) -> Self {
        let pace = Pace {
            flush_interval,
            inactivity,
        };
        let (news, standing) = watch::channel(Standing::default());
        let task = crate::sync::spawn(Sender::new(journal, pace, news).run(endpoint));
        Self {
            standing,
            _task: task,
        }
    }

    /// Waits until the link's standing gives an answer, which it may never do.
    pub async fn when<T>(&self, answer: impl Fn(&Standing) -> Option<T>) -> T {
        when(self.standing.clone(), answer).await
    }

    /// Waits for the first contact, which claims the run.
    pub async fn claimed(&self, limit: Duration) -> Result<(), String> {
        let contact = self.when(|standing| {
            let refusal = standing.end.clone().or(standing.closed.clone().map(Err));
            standing.ack.as_ref().map(|_| Ok(())).or(refusal)
        });
        timeout(limit, contact)
            .await
            .unwrap_or_else(|_| Err(self.trouble()))
    }

    /// The coordinator's latest word.
    pub fn ack(&self) -> Option<Ack> {
        self.standing.borrow().ack.clone()
    }

    /// Waits for a sealed journal to be delivered: until `deadline`, and after that for as long as
    /// more is acknowledged every `patience`.
    pub async fn delivered(&self, mut deadline: Instant, patience: Duration) -> Delivery {
        let offset = |standing: &Standing| standing.ack.as_ref().map(|ack| ack.offset);
        loop {
            let before = offset(&self.standing.borrow());
            tokio::select! {
                biased;
                end = self.when(|standing| standing.end.clone()) => {
                    return end.map_or_else(Delivery::Refused, |()| Delivery::Done);
                }
                () = self.when(|standing| (offset(standing) > before).then_some(())) => {
                    deadline = deadline.max(Instant::now() + patience);
                }
                () = sleep_until(deadline) => return Delivery::Stuck(self.trouble()),
            }
        }
    }

    fn trouble(&self) -> String {
        let trouble = self.standing.borrow().trouble.clone();
        trouble.unwrap_or_else(|| "the coordinator does not answer".to_owned())
    }
}
