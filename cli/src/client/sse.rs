//! Reads a response that is a stream of server-sent events.

use std::{error::Error, fmt, time::Duration};

use futures_util::{Stream, TryStreamExt, stream};
use reqwest::Response;
use sse_stream::SseByteStream;
use tokio::time::timeout;

use super::error::ApiError;

/// Why a stream ended before the server closed it.
#[derive(Debug)]
pub enum Broken {
    /// Nothing came for too long, not even a comment.
    Silent,
    Cut(ApiError),
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Silent => f.write_str("the stream went silent"),
            Self::Cut(error) => error.fmt(f),
        }
    }
}

impl Error for Broken {}

pub fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get("content-type");
    kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

/// The `data` of each message. The stream breaks if no byte arrives for `silence`.
pub fn messages(
    response: Response,
    silence: Duration,
) -> impl Stream<Item = Result<String, Broken>> {
    let chunks = stream::try_unfold(response, move |mut response| async move {
        let chunk = timeout(silence, response.chunk()).await;
        let chunk = chunk.map_err(|_| Broken::Silent)?;
        let chunk = chunk.map_err(|error| Broken::Cut(error.into()))?;
        Ok::<_, Broken>(chunk.map(|chunk| (chunk, response)))
    });
    SseByteStream::new(chunks)
        .map_err(broken)
        .try_filter_map(|message| async move { Ok(message.data) })
}

fn broken(error: sse_stream::Error) -> Broken {
    let damaged = |why: &dyn fmt::Display| {
        Broken::Cut(ApiError::Unreachable(format!(
            "the stream is damaged: {why}"
        )))
    };
    match error {
        sse_stream::Error::Body(cause) => cause
            .downcast()
            .map_or_else(|other| damaged(&other), |broken| *broken),
        other => damaged(&other),
    }
}
