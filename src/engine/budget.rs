//! Accounts for memory that requests share. All of an isolate's objects, and its Worker, have
//! 128 MB together.

use std::time::Duration;

use crate::protocol::{Timestamp, limits};

/// No lease lasts longer. When the runtime abandons a request, its future is never dropped, so a
/// lease must also lapse by itself.
pub(crate) const LONGEST_LEASE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Budget {
    /// Request bodies being read. Each is in memory up to four times over on its way to storage.
    Incoming,
    /// What tails have been sent and may not have taken.
    Outgoing,
}

impl Budget {
    fn bytes(self) -> usize {
        match self {
            Self::Incoming => 2 * limits::BODY_BYTES + (1 << 20),
            Self::Outgoing => 48 << 20,
        }
    }

    /// What one run may hold. A run whose uploads are stuck leaves room for another's largest.
    fn bytes_per_run(self) -> usize {
        self.bytes() - limits::BODY_BYTES
    }
}

/// Who holds a lease.
#[derive(Clone, PartialEq)]
pub(crate) struct Holder {
    pub budget: Budget,
    /// Tells the holder from every other in the isolate.
    pub number: u64,
    /// The run that the memory is used for, if the budget is shared out by run.
    pub run: Option<String>,
}

struct Lease {
    holder: Holder,
    bytes: usize,
    until: Timestamp,
}

/// The parts of the budgets that are in use.
#[derive(Default)]
pub(crate) struct Leases(Vec<Lease>);

impl Leases {
    /// Makes the holder's lease `bytes` in all, if there is room for that.
    pub fn grow(&mut self, holder: &Holder, bytes: usize, now: Timestamp) -> bool {
        self.0.retain(|lease| lease.until > now);
        let budget = holder.budget;
        let others = (self.0.iter())
            .filter(|lease| lease.holder.budget == budget && lease.holder != *holder);
        let same_run = others
            .clone()
            .filter(|lease| holder.run.is_some() && lease.holder.run == holder.run);
        let total = |leases: &mut dyn Iterator<Item = &Lease>| {
            leases.fold(bytes, |sum, lease| sum + lease.bytes)
        };
        if total(&mut { others }) > budget.bytes()
            || total(&mut { same_run }) > budget.bytes_per_run()
        {
            return false;
        }
        self.0.retain(|lease| lease.holder != *holder);
        self.0.push(Lease {
            holder: holder.clone(),
            bytes,
            until: now + LONGEST_LEASE,
        });
        true
    }

    pub fn end_at(&mut self, holder: &Holder, until: Timestamp) {
        if let Some(lease) = self.0.iter_mut().find(|lease| lease.holder == *holder) {
            lease.until = until;
        }
    }
}
