//! Replies that are streams of server-sent events.

use std::time::Duration;

use wasm_bindgen::JsCast;
use worker::{Response, ResponseBuilder, js_sys::Uint8Array, wasm_bindgen_futures::spawn_local};

use super::{
    http::with_headers,
    js::{self, IdentityTransformStream, Writer},
    time::within,
};

/// A client that takes nothing for this long is dropped.
const WRITE_LIMIT: Duration = Duration::from_secs(60);
pub const COMMENT: &str = ":\n\n";

/// The stream cannot go on.
pub struct Broken;

pub struct EventStream(Writer);

impl EventStream {
    /// Waits until the client has taken the text, so that a slow one holds only this much.
    pub async fn send(&self, text: String) -> Result<(), Broken> {
        let written = self.0.write(&Uint8Array::from(text.as_bytes()));
        drop(text);
        within(WRITE_LIMIT, js::settle(written))
            .await
            .and_then(Result::ok)
            .map(drop)
            .ok_or(Broken)
    }
}

/// A reply whose body `write` produces in the background. If that fails, the client sees a broken
/// stream rather than a complete one.
pub fn reply(write: impl AsyncFnOnce(&EventStream) -> Result<(), Broken> + 'static) -> Response {
    let pipe = IdentityTransformStream::new();
    let stream = EventStream(pipe.writable().writer());
    spawn_local(async move {
        let end = if write(&stream).await.is_ok() {
            stream.0.close()
        } else {
            stream.0.abort()
        };
        within(WRITE_LIMIT, js::settle(end)).await;
    });
    let response = ResponseBuilder::new().stream(pipe.readable().unchecked_into());
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-store, no-transform"),
        ("x-accel-buffering", "no"),
    ];
    with_headers(response, headers)
}
