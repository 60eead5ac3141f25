//! The link delivers the journal's events, heartbeats and the exit to the coordinator, through any
//! outage. [`machine`] makes the decisions, and [`task`] carries them out.

mod backlog;
mod channel;
mod journal;
pub mod kept_spool;
mod machine;
mod task;
mod wire;

use std::{sync::Arc, time::Duration};

pub use channel::Endpoint;
pub use journal::Journal;
use machine::Pace;
pub use machine::{FLUSH_INTERVAL, Standing};
use runwarden::protocol::Ack;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

use crate::sync::{self, Task, when};

/// How the wait for the last events and the exit ended.
pub enum Delivery {
    Done,
    /// The coordinator will never take the rest.
    Refused(String),
    /// The coordinator cannot be reached, or acknowledges nothing more.
    Stuck(String),
}

/// A handle on the link's task. Dropping it ends the task.
pub struct Link {
    standing: watch::Receiver<Standing>,
    _task: Task<()>,
}

impl Link {
    pub fn start(
        endpoint: Endpoint,
        journal: Arc<Journal>,
        flush_interval: Option<Duration>,
        inactivity: Duration,
    ) -> Self {
        let pace = Pace {
            flush_interval,
            inactivity,
        };
        let (publisher, standing) = watch::channel(Standing::default());
        let task = sync::spawn(task::run(endpoint, journal, pace, publisher));
        Self {
            standing,
            _task: task,
        }
    }

    /// Waits until `answer` returns something for the link's standing, which may be never.
    pub async fn when<T>(&self, answer: impl Fn(&Standing) -> Option<T>) -> T {
        when(self.standing.clone(), answer).await
    }

    /// The link's standing, for a task that outlives this borrow.
    pub fn watch(&self) -> watch::Receiver<Standing> {
        self.standing.clone()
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

    /// The run's state, as the coordinator last reported it.
    pub fn ack(&self) -> Option<Ack> {
        self.standing.borrow().ack.clone()
    }

    /// Waits for a sealed journal to be delivered. It gives up at `deadline`, but each
    /// acknowledgement of more events puts that off until at least `patience` later.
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
