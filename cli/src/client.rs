//! HTTP requests to the coordinator, with errors that fit on one line.

use std::{error::Error, fmt, time::Duration};

use anyhow::{Context, ensure};
use reqwest::{
    Method, RequestBuilder, Response, StatusCode, Url, header::HeaderValue, redirect::Policy,
};
use runwarden::protocol::ErrorReply;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout, timeout_at};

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
        let request = self.http.request(method, join(&self.base, path));
        match &self.authorization {
            Some(value) => request.header("authorization", value),
            None => request,
        }
    }
}

/// `RUNWARDEN_URL`.
pub fn base_from_env() -> anyhow::Result<Url> {
    let text = variables::text(variables::URL).with_context(|| {
        format!(
            "set {} to the coordinator's address, such as http://localhost:8787",
            variables::URL
        )
    })?;
    parse_url(&text).context(variables::URL)
}

pub fn parse_url(text: &str) -> anyhow::Result<Url> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .with_context(|| format!("{text:?} is not an http:// or https:// URL"))
}

/// `base` plus `path`, whose segments are escaped.
pub fn join(base: &Url, path: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    url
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
        Ok(response)
    } else {
        Err(ApiError::from_response(response).await)
    }
}

/// Sends a request and reads its JSON reply, within a minute.
pub async fn fetch<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, ApiError> {
    let response = send(request.timeout(REPLY_TIMEOUT)).await?;
    let (status, origin) = (response.status(), origin(response.url()));
    serde_json::from_slice(&response.bytes().await?)
        .map_err(|_| ApiError::Foreign { status, origin })
}

/// Repeats a request while its trouble may pass, until `limit` is spent.
pub async fn persist<T: DeserializeOwned>(
    request: impl Fn() -> RequestBuilder,
    limit: Duration,
) -> Result<T, ApiError> {
    let (deadline, mut backoff) = (Instant::now() + limit, Backoff::default());
    let mut last = ApiError::Unreachable("the coordinator does not answer".to_owned());
    let attempts = async {
        loop {
            match fetch(request()).await {
                Err(error) if error.is_passing() && error.code() != Some("not_configured") => {
                    last = error;
                }
                result => return result,
            }
            sleep(backoff.pause()).await;
        }
    };
    timeout_at(deadline, attempts).await.unwrap_or(Err(last))
}

/// Why a request failed.
#[derive(Clone, Debug)]
pub enum ApiError {
    /// No whole reply came.
    Unreachable(String),
    /// The coordinator said no.
    Refused {
        status: StatusCode,
        reply: ErrorReply,
    },
    /// Something other than a coordinator answered: a proxy, or another site.
    Foreign { status: StatusCode, origin: String },
}

impl ApiError {
    pub async fn from_response(response: Response) -> Self {
        let (status, origin) = (response.status(), origin(response.url()));
        match timeout(REPLY_TIMEOUT, response.json()).await {
            Ok(Ok(reply)) => Self::Refused { status, reply },
            _ => Self::Foreign { status, origin },
        }
    }

    /// The coordinator's `code`, if it answered.
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Refused { reply, .. } => Some(&reply.code),
            _ => None,
        }
    }

    /// Whether the same request may succeed later.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Unreachable(_) => true,
            Self::Refused { status, .. } | Self::Foreign { status, .. } => is_passing(*status),
        }
    }
}

/// Whether a request that got this status may succeed later.
pub fn is_passing(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status.as_u16(), 408 | 429)
}

impl From<reqwest::Error> for ApiError {
    fn from(error: reqwest::Error) -> Self {
        let place = error.url().map_or("the coordinator".into(), origin);
        let mut cause: &dyn Error = &error;
        while let Some(source) = cause.source() {
            cause = source;
        }
        Self::Unreachable(format!("cannot reach {place}: {cause}"))
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(why) => f.write_str(why),
            Self::Refused { status, reply } => {
                write!(f, "{} ({} {})", reply.error, status.as_u16(), reply.code)
            }
            Self::Foreign { status, origin } => write!(
                f,
                "{origin} answered {status}, and not as a Runwarden coordinator would"
            ),
        }
    }
}

impl Error for ApiError {}

fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// Pauses between attempts that double up to 5 s, with jitter.
#[derive(Default)]
pub struct Backoff {
    attempts: u32,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(100);
    const LONGEST: Duration = Duration::from_secs(5);

    pub fn pause(&mut self) -> Duration {
        let full = (Self::FIRST * (1 << self.attempts.min(8))).min(Self::LONGEST);
        self.attempts = self.attempts.saturating_add(1);
        full.mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    pub fn reset(&mut self) {
        self.attempts = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn path_segments_stay_segments() {
        let base = parse_url("https://example.test/prefix/").unwrap();
        assert_eq!(
            join(&base, &["runs", "a/b?c"]).as_str(),
            "https://example.test/prefix/runs/a%2Fb%3Fc"
        );
    }

    #[test]
    fn pauses_grow_to_five_seconds_and_no_further() {
        let mut backoff = Backoff::default();
        let pauses: Vec<_> = (0..100).map(|_| backoff.pause()).collect();
        assert!(pauses[0] <= Duration::from_millis(100));
        assert!(pauses[99] >= Duration::from_millis(2500));
        assert!(pauses.iter().all(|pause| *pause <= Duration::from_secs(5)));
    }
}
