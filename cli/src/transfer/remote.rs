//! The coordinator as transfers see it: their requests, and when a failed one is repeated.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use reqwest::{Method, RequestBuilder};
use runwarden::protocol::{ErrorCode, INSTANCE_HEADER};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};
use tracing::debug;

use super::Failure;
use crate::{
    client::{self, ApiError, Backoff, Client, Doubt},
    sync::lock,
};

/// A request during which no byte moves for this long is made again.
const SILENCE: Duration = Duration::from_secs(60);

/// Clones share what they know of an outage.
#[derive(Clone)]
pub struct Remote {
    client: Client,
    instance: Option<String>,
    patience: Option<Duration>,
    contact: Arc<Mutex<Contact>>,
}

struct Contact {
    progressed_at: Instant,
    /// Why the latest request failed, if it did.
    trouble: Option<ApiError>,
}

impl Remote {
    /// `instance` is the `Runwarden-Instance` of an agent. A transfer gives up after `patience`
    /// without progress; with `None`, it goes on until it is dropped.
    pub fn new(client: Client, instance: Option<String>, patience: Option<Duration>) -> Self {
        Self {
            client,
            instance,
            patience,
            contact: Arc::new(Mutex::new(Contact {
                progressed_at: Instant::now(),
                trouble: None,
            })),
        }
    }

    /// Why the latest request failed, if it did.
    pub fn trouble(&self) -> Option<ApiError> {
        lock(&self.contact).trouble.clone()
    }

    /// Reads the JSON reply to a request that has no body, through outages.
    pub async fn fetch<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
    ) -> Result<T, Failure> {
        self.exchange(|| self.request(method.clone(), path)).await
    }

    pub(super) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let request = self.client.request(method, path);
        match &self.instance {
            Some(instance) => request.header(INSTANCE_HEADER, instance),
            None => request,
        }
    }

    /// Repeats a small request until it has a JSON reply.
    pub(super) async fn exchange<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<T, Failure> {
        let mut attempts = Attempts::new(self);
        loop {
            match self.unless_silent(client::fetch(request())).await {
                Ok(reply) => {
                    attempts.handle_progress();
                    return Ok(reply);
                }
                Err(error) => attempts.wait_out(error).await?,
            }
        }
    }

    /// Waits for one step of a request, but not for ever.
    pub(super) async fn unless_silent<T>(
        &self,
        step: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let limit = self.patience.map_or(SILENCE, |most| most.min(SILENCE));
        let silent = || ApiError::Unreachable("the coordinator does not answer".to_owned());
        timeout(limit, step).await.unwrap_or_else(|_| Err(silent()))
    }
}

/// The attempts at one request.
pub(super) struct Attempts<'a> {
    remote: &'a Remote,
    began: Instant,
    backoff: Backoff,
    doubt: Doubt,
}

impl<'a> Attempts<'a> {
    pub fn new(remote: &'a Remote) -> Self {
        Self {
            remote,
            began: Instant::now(),
            backoff: Backoff::default(),
            doubt: remote.patience.map_or_else(Doubt::default, Doubt::within),
        }
    }

    pub fn handle_progress(&mut self) {
        self.backoff.reset();
        self.doubt.reset();
        *lock(&self.remote.contact) = Contact {
            progressed_at: Instant::now(),
            trouble: None,
        };
    }

    /// Pauses before the next attempt, or fails if there is no use in one.
    pub async fn wait_out(&mut self, error: ApiError) -> Result<(), Failure> {
        let now = Instant::now();
        // A missing binding is a 503, but waiting does not mend it, nor a limit that was passed.
        let is_final = !error.is_passing()
            || matches!(
                error.kind(),
                Some(ErrorCode::NotConfigured | ErrorCode::TooLarge)
            );
        if is_final || self.doubt.believes(error.is_imitable(), now) {
            return Err(Failure::Refused(error));
        }
        let waited = {
            let mut contact = lock(&self.remote.contact);
            contact.trouble = Some(error.clone());
            now - self.began.max(contact.progressed_at)
        };
        if self.remote.patience.is_some_and(|most| waited >= most) {
            return Err(Failure::Stuck(error));
        }
        debug!("{error}; retrying");
        sleep(self.backoff.pause()).await;
        Ok(())
    }
}
