//! Small tools for tasks that share state.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::{sync::watch, time::Instant};
use tokio_util::task::AbortOnDropHandle;

/// A spawned task that is aborted when this handle is dropped.
pub type Task<T> = AbortOnDropHandle<T>;

pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Task<T> {
    AbortOnDropHandle::new(tokio::spawn(work))
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits until `answer` returns something for the watched value, which may be never.
pub async fn when<V, T>(mut value: watch::Receiver<V>, answer: impl Fn(&V) -> Option<T>) -> T {
    loop {
        if let Some(found) = answer(&value.borrow_and_update()) {
            return found;
        }
        if value.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

/// Waits until `deadline`, or for ever if there is none.
pub async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
