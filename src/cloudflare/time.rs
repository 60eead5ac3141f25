//! The clock, and waiting with a limit.

use std::{cell::RefCell, future::poll_fn, mem, pin::pin, task::Poll, time::Duration};

use futures::future::{Either, FutureExt, LocalBoxFuture, WeakShared, select};
use wasm_bindgen::JsValue;
use worker::js_sys::Date;

use super::js;
use crate::protocol::Timestamp;

/// The longest delay that `setTimeout` takes.
const LONGEST: Duration = Duration::from_millis(i32::MAX as u64);

pub fn now() -> Timestamp {
    Timestamp(Date::now() as u64)
}

/// An object may have 10,000 timers. One past that never ends, rather than end early or panic as
/// `worker::Delay` would; the thread's own deadlines still apply.
pub async fn sleep(duration: Duration) {
    let mut timer = Timer(None);
    let millis = duration.min(LONGEST).as_millis() as u32;
    js::callback(&mut |resolve| timer.0 = js::set_timeout(resolve, millis).ok()).await;
    timer.0 = None;
}

/// Cleared when it is dropped, since a pending timer keeps the object awake.
struct Timer(Option<JsValue>);

impl Drop for Timer {
    fn drop(&mut self) {
        self.0.iter().for_each(js::clear_timeout);
    }
}

/// Waits until the event that is being handled has been answered. Timers fire one at a time, each
/// behind the requests that are waiting, so all who wait share one.
#[derive(Default)]
pub struct NextTurn(RefCell<Option<WeakShared<LocalBoxFuture<'static, ()>>>>);

impl NextTurn {
    pub fn wait(&self) -> impl Future + use<> {
        let mut current = self.0.borrow_mut();
        let turn = current
            .as_ref()
            .and_then(WeakShared::upgrade)
            .filter(|turn| turn.peek().is_none());
        let turn = turn.unwrap_or_else(|| sleep(Duration::ZERO).boxed_local().shared());
        *current = turn.downgrade();
        turn
    }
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
