//! Waiting out an outage, with a word to the person at its start and its end.

use std::time::Instant;

use tokio::time::sleep;

use crate::{
    client::{ApiError, Backoff, Doubt},
    terminal::say,
};

#[derive(Default)]
pub struct Outages {
    backoff: Backoff,
    doubt: Doubt,
    is_cut_off: bool,
}

impl Outages {
    /// Whether the last attempt failed.
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off
    }

    /// Pauses before the next attempt, or gives the error back once it is a refusal that has lasted.
    pub async fn wait_out(&mut self, error: ApiError) -> Result<(), ApiError> {
        if self.doubt.believes(!error.is_outage(), Instant::now()) {
            return Err(error);
        }
        if !std::mem::replace(&mut self.is_cut_off, true) {
            say(format_args!("{error}; retrying"));
        }
        self.pause().await;
        Ok(())
    }

    pub async fn pause(&mut self) {
        sleep(self.backoff.pause()).await;
    }

    pub fn handle_reached(&mut self) {
        if std::mem::take(self).is_cut_off {
            say("connected again");
        }
    }

    /// Repeats `attempt` for as long as an outage lasts.
    pub async fn persist<T>(attempt: impl AsyncFn() -> Result<T, ApiError>) -> Result<T, ApiError> {
        let mut outages = Self::default();
        loop {
            match attempt().await {
                Ok(reply) => {
                    outages.handle_reached();
                    return Ok(reply);
                }
                Err(error) => outages.wait_out(error).await?,
            }
        }
    }
}
