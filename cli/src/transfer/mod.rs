//! Moves one file to or from the coordinator, through outages and in bounded memory.
//!
//! Reading, writing and hashing happen on other threads, so the event loop never waits for a disk.
//! Every future here may be dropped at any moment.

mod download;
mod failure;
mod part;
mod remote;
mod stamp;
#[cfg(test)]
pub mod tests;
mod upload;

pub use download::Expected;
pub use failure::Failure;
pub use remote::Remote;
pub use stamp::Stamp;

/// Runs work that waits for a disk on another thread.
pub async fn off_loop<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
