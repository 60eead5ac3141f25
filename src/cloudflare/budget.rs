//! Memory that requests share. All of an isolate's objects, and its Worker, have 128 MB together.

use std::{cell::RefCell, time::Duration};

use super::time::now;
use crate::protocol::{Timestamp, limits};

/// No share lasts longer. When the runtime abandons a request its future is never dropped, so a
/// share must also lapse by itself.
pub const LONGEST_SHARE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq)]
pub enum Budget {
    /// Request bodies being read. Each is in memory up to four times over on its way to storage.
    Incoming,
    /// What tails have been sent and may not have taken.
    Outgoing,
}

struct Lease {
    number: u64,
    budget: Budget,
    bytes: usize,
    until: Timestamp,
}

thread_local! {
    /// The leases, and how many there have ever been.
    static LEASES: RefCell<(Vec<Lease>, u64)> = const { RefCell::new((Vec::new(), 0)) };
}

/// A part of a budget, given back when this is dropped.
pub struct Share {
    budget: Budget,
    lease: Option<u64>,
}

impl Budget {
    pub fn share(self) -> Share {
        Share {
            budget: self,
            lease: None,
        }
    }

    fn bytes(self) -> usize {
        match self {
            Self::Incoming => 2 * limits::BODY_BYTES + (1 << 20),
            Self::Outgoing => 48 << 20,
        }
    }
}

impl Share {
    /// Whether the budget has room for this share to be `bytes` in all.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        LEASES.with_borrow_mut(|(leases, count)| {
            let now = now();
            leases.retain(|lease| lease.until > now);
            let others = leases
                .iter()
                .filter(|lease| lease.budget == self.budget && Some(lease.number) != self.lease);
            if others.map(|lease| lease.bytes).sum::<usize>() + bytes > self.budget.bytes() {
                return false;
            }
            leases.retain(|lease| Some(lease.number) != self.lease);
            *count += 1;
            self.lease = Some(*count);
            leases.push(Lease {
                number: *count,
                budget: self.budget,
                bytes,
                until: now + LONGEST_SHARE,
            });
            true
        })
    }

    /// Gives it back after `time`, without a timer that would keep the object awake.
    pub fn lapse_in(mut self, time: Duration) {
        self.end_at(now() + time);
    }

    fn end_at(&mut self, until: Timestamp) {
        let Some(number) = self.lease.take() else {
            return;
        };
        LEASES.with_borrow_mut(|(leases, _)| {
            leases
                .iter_mut()
                .filter(|lease| lease.number == number)
                .for_each(|lease| lease.until = until);
        });
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.end_at(Timestamp::default());
    }
}
