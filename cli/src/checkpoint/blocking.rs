//! File work, kept off the supervisor's one thread.

use tokio_util::sync::CancellationToken;

/// Runs `work` on another thread. Its token is cancelled if this future is dropped.
pub async fn run<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> T + Send + 'static,
) -> T {
    let token = CancellationToken::new();
    let _guard = token.clone().drop_guard();
    match tokio::task::spawn_blocking(move || work(&token)).await {
        Ok(done) => done,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}
