//! Sends one part of an upload.

use std::{
    convert::Infallible,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use reqwest::{Body, Method, StatusCode, header::CONTENT_LENGTH};
use runwarden::protocol::ErrorCode;
use tokio::sync::Notify;

use super::{Failure, Remote, remote::Attempts};
use crate::client::{self, ApiError};

const PIECE_BYTES: usize = 256 * 1024;

/// Repeats the part until it is stored. A 404 fails at once, since only a new start can mend it.
pub async fn put(remote: &Remote, id: &str, number: u32, bytes: Bytes) -> Result<(), Failure> {
    let number = number.to_string();
    let mut attempts = Attempts::new(remote);
    while let Err(error) = put_once(remote, &["uploads", id, &number], bytes.clone()).await {
        if error.kind() == Some(ErrorCode::NotFound) {
            return Err(Failure::Refused(error));
        }
        attempts.wait_out(error).await?;
    }
    attempts.handle_progress();
    Ok(())
}

async fn put_once(remote: &Remote, path: &[&str], bytes: Bytes) -> Result<(), ApiError> {
    let moved = Arc::new(Notify::new());
    let request = remote
        .request(Method::PUT, path)
        .header(CONTENT_LENGTH, bytes.len())
        .body(Body::wrap(Pieces {
            rest: bytes,
            moved: Arc::clone(&moved),
        }));
    let mut reply = pin!(client::send(request));
    loop {
        let step = async {
            tokio::select! {
                reply = &mut reply => reply.map(Some),
                () = moved.notified() => Ok(None),
            }
        };
        match remote.unless_silent(step).await? {
            Some(reply) if reply.status() == StatusCode::NO_CONTENT => return Ok(()),
            // A gateway's page for signing in is a 200.
            Some(reply) => return Err(ApiError::from_reply(reply.url(), reply.status(), b"")),
            None => {}
        }
    }
}

/// A body that says when the connection takes more of it. That tells a slow link from a dead one,
/// which a limit on the whole request could not.
struct Pieces {
    rest: Bytes,
    moved: Arc<Notify>,
}

impl http_body::Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.moved.notify_one();
        let length = self.rest.len().min(PIECE_BYTES);
        Poll::Ready((length > 0).then(|| Ok(Frame::data(self.rest.split_to(length)))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.rest.len() as u64)
    }
}
