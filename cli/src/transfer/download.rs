//! Downloads a file, resuming with `Range`, and checks its hash.

use std::{
    fs::File,
    io::{self, Write},
};

use bytes::Bytes;
use reqwest::{
    Method, Response, StatusCode,
    header::{CONTENT_DISPOSITION, CONTENT_RANGE, RANGE},
};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use super::{Failure, Remote, off_loop, remote::Attempts};
use crate::client::{self, ApiError};

/// How many chunks may wait for the disk. The HTTP client's are 400 KiB at most.
const WAITING_CHUNKS: usize = 32;

/// What the coordinator has listed for a file.
#[derive(Clone, Copy)]
pub struct Expected<'a> {
    pub size: u64,
    pub sha256: &'a str,
}

impl Remote {
    /// Writes the file at `path` to `into`, which holds anything at all after a failure.
    /// `progress` is given the length of each chunk that arrives.
    pub async fn download(
        &self,
        path: &[&str],
        expected: Expected<'_>,
        into: File,
        progress: impl Fn(u64),
    ) -> Result<(), Failure> {
        let (chunks, waiting) = mpsc::channel(WAITING_CHUNKS);
        let download = Download {
            remote: self,
            path,
            size: expected.size,
            received: 0,
            attempts: Attempts::new(self),
            chunks,
            progress,
        };
        let written = async { Ok(off_loop(move || write(waiting, into)).await?) };
        let ((), sha256) = tokio::try_join!(download.run(), written)?;
        if sha256 != expected.sha256 {
            let how = format!("its SHA-256 is {sha256}, not {}", expected.sha256);
            return Err(Failure::Damaged(how));
        }
        Ok(())
    }
}

/// Returns the hash of all that it wrote.
fn write(mut chunks: mpsc::Receiver<Bytes>, mut file: File) -> io::Result<String> {
    let mut hasher = Sha256::new();
    while let Some(chunk) = chunks.blocking_recv() {
        file.write_all(&chunk)?;
        hasher.update(&chunk);
    }
    Ok(format!("{:x}", hasher.finalize()))
}

struct Download<'a, P> {
    remote: &'a Remote,
    path: &'a [&'a str],
    size: u64,
    received: u64,
    attempts: Attempts<'a>,
    chunks: mpsc::Sender<Bytes>,
    progress: P,
}

impl<P: Fn(u64)> Download<'_, P> {
    async fn run(mut self) -> Result<(), Failure> {
        while self.received < self.size && !self.chunks.is_closed() {
            match self.attempt().await {
                Ok(()) => {}
                Err(Failure::Stuck(error)) => self.attempts.wait_out(error).await?,
                Err(failure) => return Err(failure),
            }
        }
        Ok(())
    }

    /// Asks for the rest. [`Failure::Stuck`] stands for any failed request, still to be judged.
    async fn attempt(&mut self) -> Result<(), Failure> {
        let mut response = self.request_rest().await?;
        let (mut position, size) = extent(&response).map_err(Failure::Stuck)?;
        if let Some(size) = size.filter(|size| *size != self.size) {
            return Err(self.wrong_size(size));
        }
        if position > self.received {
            return Err(Failure::Stuck(foreign(&response)));
        }
        let received_before = self.received;
        loop {
            let next = async { Ok(response.chunk().await?) };
            let next = self.remote.unless_silent(next).await;
            let Some(chunk) = next.map_err(Failure::Stuck)? else {
                break;
            };
            // A proxy may ignore `Range`, and send again what is already here.
            let known = (self.received - position).min(chunk.len() as u64);
            position += chunk.len() as u64;
            if position > self.size {
                return Err(self.wrong_size(format_args!("at least {position}")));
            }
            if position > self.received {
                (self.progress)(position - self.received);
                self.received = position;
                self.attempts.handle_progress();
                // If the writer has stopped, it is the one to say why.
                if (self.chunks.send(chunk.slice(known as usize..)).await).is_err() {
                    return Ok(());
                }
            }
        }
        // A reply without a length may end early, and that looks like a proper end. The file is
        // known to be short only once asking for the rest brings nothing.
        if self.received == received_before {
            return Err(self.wrong_size(self.received));
        }
        Ok(())
    }

    async fn request_rest(&mut self) -> Result<Response, Failure> {
        let mut request = self.remote.request(Method::GET, self.path);
        if self.received > 0 {
            request = request.header(RANGE, format!("bytes={}-", self.received));
        }
        let response = self.remote.unless_silent(client::send(request)).await;
        response.map_err(|error| match error.status() {
            Some(StatusCode::RANGE_NOT_SATISFIABLE) => self.wrong_size(self.received),
            _ => Failure::Stuck(error),
        })
    }

    fn wrong_size(&self, found: impl std::fmt::Display) -> Failure {
        Failure::Damaged(format!("it has {found} bytes, not {}", self.size))
    }
}

/// Where in the file a reply begins, and the file's whole size if the reply gives that.
fn extent(response: &Response) -> Result<(u64, Option<u64>), ApiError> {
    let headers = response.headers();
    let found = match response.status() {
        // A gateway's page for signing in is a 200 too, but it is not marked as a download.
        StatusCode::OK => headers
            .get(CONTENT_DISPOSITION)
            .map(|_| (0, response.content_length())),
        StatusCode::PARTIAL_CONTENT => headers
            .get(CONTENT_RANGE)
            .and_then(|range| parse_range(range.to_str().ok()?)),
        _ => None,
    };
    found.ok_or_else(|| foreign(response))
}

/// Reads `bytes FIRST-LAST/SIZE`, in which the size may be `*`.
pub(super) fn parse_range(text: &str) -> Option<(u64, Option<u64>)> {
    let (range, size) = text.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, size.parse().ok()))
}

fn foreign(response: &Response) -> ApiError {
    ApiError::from_reply(response.url(), response.status(), b"")
}
