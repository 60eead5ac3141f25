//! HTTP requests to the coordinator.

mod address;
mod error;
mod retry;
pub mod sse;

use std::time::{Duration, Instant};

pub use address::{base_from_env, join, parse_base, parse_url};
use anyhow::{Context, ensure};
pub use error::ApiError;
use reqwest::{Method, RequestBuilder, Response, header::HeaderValue, redirect::Policy};
pub use retry::{Backoff, Doubt};
use runwarden::protocol::ErrorCode;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::time::{sleep, timeout};
use tracing::debug;
use url::Url;

use crate::variables;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// A base URL and the token that opens it. It honours the usual proxy variables.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    authorization: Option<HeaderValue>,
}

impl Client {
    /// The app's client, from `RUNWARDEN_URL` and `RUNWARDEN_API_KEY`. The key may be unset, for a
    /// coordinator with `AUTH = "none"`.
    pub fn from_env() -> anyhow::Result<Self> {
        let key = variables::text(variables::API_KEY);
        Self::new(base_from_env()?, key.as_deref()).context(variables::API_KEY)
    }

    pub fn new(base: Url, token: Option<&str>) -> anyhow::Result<Self> {
        let http = reqwest::Client::builder()
            .user_agent(concat!("runwarden/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_nodelay(true)
            .redirect(Policy::none())
            // Reading the system's certificates takes longer than the rest of start-up.
            .tls_built_in_native_certs(base.scheme() == "https")
            .build()?;
        Ok(Self {
            http,
            base,
            authorization: token.map(bearer).transpose()?,
        })
    }

    /// A request to the base URL plus `path`, whose segments are escaped.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let url = join(&self.base, path);
        // The rest of a URL is left out, since a query or a user name may hold a secret.
        debug!("{method} {}{}", error::origin(&url), url.path());
        let request = self.http.request(method, url);
        match &self.authorization {
            Some(value) => request.header("authorization", value),
            None => request,
        }
    }
}

fn bearer(token: &str) -> anyhow::Result<HeaderValue> {
    ensure!(
        token.bytes().all(|byte| (b' '..=b'~').contains(&byte)),
        "the token holds a character that a header cannot carry"
    );
    let mut value = HeaderValue::from_str(&format!("Bearer {token}"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// Sends a request, with no limit on its time. A status from 300 up is an error.
pub async fn send(request: RequestBuilder) -> Result<Response, ApiError> {
    let response = request.send().await?;
    if response.status().as_u16() < 300 {
        return Ok(response);
    }
    let url = response.url().clone();
    let status = response.status();
    let body = timeout(REPLY_TIMEOUT, response.bytes()).await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();
    Err(ApiError::from_reply(&url, status, &body))
}

/// Sends a request and reads its JSON reply, within a minute.
pub async fn fetch<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, ApiError> {
    let response = send(request.timeout(REPLY_TIMEOUT)).await?;
    let url = response.url().clone();
    let status = response.status();
    let body = response.bytes().await?;
    serde_json::from_slice(&body).map_err(|_| ApiError::from_reply(&url, status, &body))
}

/// Repeats a request through any outage, until `limit` is spent.
pub async fn persist<T: DeserializeOwned>(
    request: impl Fn() -> RequestBuilder,
    limit: Duration,
) -> Result<T, ApiError> {
    let mut backoff = Backoff::default();
    let mut doubt = Doubt::within(limit);
    let mut last = ApiError::Unreachable("the coordinator does not answer".to_owned());
    let attempts = async {
        loop {
            let error = match fetch(request()).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // A missing setting is a 503, but waiting does not mend it.
            let is_final = !error.is_passing() || error.kind() == Some(ErrorCode::NotConfigured);
            if is_final || doubt.believes(error.is_imitable(), Instant::now()) {
                return Err(error);
            }
            debug!("{error}; retrying");
            last = error;
            sleep(backoff.pause()).await;
        }
    };
    timeout(limit, attempts).await.unwrap_or(Err(last))
}

/// Whether the coordinator itself answers `request` with 401. Any other outcome, an outage
/// included, counts as no.
pub async fn refuses_token(request: impl Fn() -> RequestBuilder, limit: Duration) -> bool {
    let mut backoff = Backoff::default();
    let mut doubt = Doubt::within(limit);
    let attempts = async {
        while let Err(error) = fetch::<IgnoredAny>(request()).await
            && error.kind() == Some(ErrorCode::Unauthorized)
        {
            if doubt.believes(true, Instant::now()) {
                return true;
            }
            sleep(backoff.pause()).await;
        }
        false
    };
    timeout(limit, attempts).await.unwrap_or(false)
}
