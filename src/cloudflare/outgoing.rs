//! Signed requests to the runner, HTTP tools and the webhook receiver.

use std::time::Duration;

use wasm_bindgen::{JsCast, JsValue};
use worker::js_sys::{self, Uint8Array};

use super::{
    body,
    environment::Env,
    js::{self, AbortController, Fetcher, Message},
    time::{now, within},
};
use crate::{
    engine::{
        config::Target,
        fault::{Fault, Result},
        retry::retry_after,
    },
    protocol::Limit,
};

/// A reply whose body is still to be read. Dropping it ends the request.
pub struct OpenResponse {
    pub message: Message,
    _abort: AbortOnDrop,
}

struct AbortOnDrop(AbortController);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        let _ = self.0.abort();
    }
}

impl OpenResponse {
    pub fn retry_after(&self) -> Option<Duration> {
        retry_after(&self.message.headers().value("retry-after")?, now())
    }

    pub async fn body(&self, limit: usize) -> Result<Vec<u8>> {
        let mut admit = |bytes| {
            if bytes > limit {
                Err(Fault::too_large("the reply", limit))
            } else {
                Ok(())
            }
        };
        body::read(&self.message, &mut admit).await
    }
}

/// POSTs JSON. `id` is the `webhook-id`, which a repeat keeps. An error is a sentence for people.
pub async fn post(
    env: &Env,
    target: Option<&Target>,
    id: &str,
    body: String,
) -> Result<OpenResponse, String> {
    let (fetcher, url, secret): (Fetcher, _, _) = match target {
        Some(Target::Url(url, secret)) => {
            (js_sys::global().unchecked_into(), url.clone(), Some(secret))
        }
        // `/run` is where container runners listen, and the other bindings follow suit.
        Some(Target::Service(name, secret)) => (
            env.service(name),
            format!("http://{}/run", name.to_ascii_lowercase()),
            secret.as_ref(),
        ),
        Some(Target::Broken(why)) => return Err(why.clone()),
        None => return Err("the deployment no longer says where to send it".to_owned()),
    };
    let timestamp = (now().0 / 1000).to_string();
    let signature =
        secret.map(|secret| JsValue::from(secret.sign(id, &timestamp, body.as_bytes())));
    let headers = [
        ("content-type", Some("application/json".into())),
        (
            "accept",
            Some("application/json, application/x-ndjson, text/event-stream".into()),
        ),
        ("webhook-id", Some(id.into())),
        ("webhook-timestamp", Some(timestamp.into())),
        ("webhook-signature", signature),
    ];
    let headers: Vec<_> = headers
        .iter()
        .filter_map(|(name, value)| Some((*name, value.as_ref()?)))
        .collect();
    let abort = AbortOnDrop(AbortController::new());
    let init = js::object(&[
        ("method", &"POST".into()),
        ("headers", &js::object(&headers)),
        ("body", &Uint8Array::from(body.as_bytes())),
        ("redirect", &"manual".into()),
        ("signal", &abort.0.signal()),
    ]);
    drop(body);
    match js::settle(fetcher.fetch(&url.as_str().into(), &init)).await {
        Ok(message) => Ok(OpenResponse {
            message: message.unchecked_into(),
            _abort: abort,
        }),
        // A URL can hold a secret.
        Err(error) => Err(Fault::from(error).message.replace(&url, "the URL")),
    }
}

/// Gives an exchange a time limit.
pub async fn limited<T>(
    limit: Duration,
    exchange: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    within(limit, exchange)
        .await
        .unwrap_or_else(|| Err(format!("no answer came within {}", Limit::After(limit))))
}
