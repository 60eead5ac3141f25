//! The clock, and waiting with a limit.

use std::{future::poll_fn, mem, pin::pin, task::Poll, time::Duration};

use futures::future::{Either, select};
use worker::{Delay, js_sys::Date};

use crate::protocol::Timestamp;

/// The longest delay that `setTimeout` takes.
const LONGEST: Duration = Duration::from_millis(i32::MAX as u64);

pub fn now() -> Timestamp {
    Timestamp(Date::now() as u64)
}

pub fn sleep(duration: Duration) -> Delay {
    Delay::from(duration.min(LONGEST))
}

/// The output of `work`, or `None` if `other` comes first.
pub async fn unless<T>(other: impl Future, work: impl Future<Output = T>) -> Option<T> {
    match select(pin!(work), pin!(other)).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    unless(sleep(limit), work).await
}

/// Lets the tasks that are ready run first.
pub async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
