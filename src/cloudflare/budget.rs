//! The isolate's one table of [`Leases`], and a guard that gives a lease back.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use super::time::now;
use crate::{
    engine::budget::{Budget, Holder, Leases},
    protocol::Timestamp,
};

thread_local! {
    static LEASES: RefCell<Leases> = RefCell::default();
    static HOLDERS: Cell<u64> = const { Cell::new(0) };
}

/// A part of a budget, given back when this is dropped. It starts empty.
pub struct Share {
    holder: Holder,
    ends_at: Timestamp,
}

impl Share {
    pub fn new(budget: Budget, run: Option<&str>) -> Self {
        HOLDERS.set(HOLDERS.get() + 1);
        Self {
            holder: Holder {
                budget,
                number: HOLDERS.get(),
                run: run.map(str::to_owned),
            },
            ends_at: Timestamp::default(),
        }
    }

    /// Whether the budget has room for this share to be `bytes` in all.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        LEASES.with_borrow_mut(|leases| leases.grow(&self.holder, bytes, now()))
    }

    /// Gives it back after `time`, without a timer that would keep the object awake.
    pub fn lapse_in(mut self, time: Duration) {
        self.ends_at = now() + time;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        LEASES.with_borrow_mut(|leases| leases.end_at(&self.holder, self.ends_at));
    }
}
