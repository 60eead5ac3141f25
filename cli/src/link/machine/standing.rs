//! The state of the link, as others see it.

use runwarden::protocol::Ack;

/// What the link tells the rest of the supervisor.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// The run's state, as the coordinator last reported it.
    pub ack: Option<Ack>,
    /// Why the coordinator cannot be reached at present.
    pub trouble: Option<String>,
    /// Why the log takes no more events, once that is so.
    pub closed: Option<String>,
    /// Set when the link is done: the exit was acknowledged, or this is why it never will be.
    pub end: Option<Result<(), String>>,
}

impl Standing {
    /// How many times a parked call has stopped waiting. It is `None` if the link cannot bring
    /// that news, because it has made no contact yet or is done.
    pub fn wakeups(&self) -> Option<u32> {
        let is_over = self.closed.is_some() || self.end.is_some();
        let ack = self.ack.as_ref().filter(|_| !is_over)?;
        Some(ack.wakeups.unwrap_or(0))
    }
}
