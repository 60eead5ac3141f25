//! A child's stdout and stderr.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
    process::Child,
    time::Duration,
};

use tokio::{
    net::unix::pipe::Receiver,
    time::{Instant, sleep_until},
};

use crate::output::Stream;

const READ_BYTES: usize = 64 * 1024;
/// What a pipe holds at most, unless root has raised the system's limit.
const MOST_BUFFERED: usize = 1024 * 1024;

pub struct Pipes {
    /// In the order of [`Stream`]; `None` once closed.
    pipes: [Option<Receiver>; 2],
    buffer: Vec<u8>,
    pause: Duration,
    next_read: Option<Instant>,
}

impl Pipes {
    /// After a short read, the next one waits for `pause`, so that a process that writes one line at
    /// a time does not cost a wake-up for each.
    pub fn take(child: &mut Child, pause: Duration) -> io::Result<Self> {
        let open = |pipe: Option<OwnedFd>| pipe.map(Receiver::from_owned_fd).transpose();
        let stdout = open(child.stdout.take().map(Into::into))?;
        // A larger pipe lets the child write on during a pause. The system may refuse, which is fine.
        if let Some(stdout) = &stdout {
            let _ = rustix::pipe::fcntl_setpipe_size(stdout, 4 * READ_BYTES);
        }
        Ok(Self {
            pipes: [stdout, open(child.stderr.take().map(Into::into))?],
            buffer: vec![0; READ_BYTES],
            pause,
            next_read: None,
        })
    }

    /// The next bytes of either stream, or `None` once both have closed. Safe to cancel.
    pub async fn read(&mut self) -> Option<(Stream, &[u8])> {
        match self.next_read {
            Some(time) => sleep_until(time).await,
            // A flood must leave room for heartbeats.
            None => tokio::task::yield_now().await,
        }
        loop {
            let stream = tokio::select! {
                Some(()) = readable(&self.pipes[0]) => Stream::Stdout,
                Some(()) = readable(&self.pipes[1]) => Stream::Stderr,
                else => return None,
            };
            let pipe = &mut self.pipes[stream as usize];
            match pipe.as_ref()?.try_read(&mut self.buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => *pipe = None,
                Ok(bytes) => {
                    let should_pause = bytes < READ_BYTES / 4 && !self.pause.is_zero();
                    self.next_read = should_pause.then(|| Instant::now() + self.pause);
                    return Some((stream, &self.buffer[..bytes]));
                }
            }
        }
    }

    /// Reads what has been written so far, without waiting for whoever still holds the pipes.
    pub fn drain(&mut self, mut each: impl FnMut(Stream, &[u8])) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            let pipe = &mut self.pipes[stream as usize];
            let mut drained = 0;
            while let (Some(open), ..MOST_BUFFERED) = (&pipe, drained) {
                match rustix::io::read(open, &mut self.buffer[..]) {
                    Ok(0) => *pipe = None,
                    Ok(bytes) => {
                        each(stream, &self.buffer[..bytes]);
                        drained += bytes;
                    }
                    Err(_) => break,
                }
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        self.pipes.iter().all(Option::is_none)
    }

    /// Copies the rest to a file, or drops it, so that no writer blocks or gets SIGPIPE.
    pub async fn divert(mut self, mut file: Option<File>) {
        while let Some((_, bytes)) = self.read().await {
            file.take_if(|file| file.write_all(bytes).is_err());
        }
    }
}

async fn readable(pipe: &Option<Receiver>) -> Option<()> {
    pipe.as_ref()?.readable().await.ok()
}
