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

const READ_BYTES: usize = 64 * 1024;
/// What a pipe holds at most, unless root has raised the system's limit.
const MOST_BUFFERED: usize = 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];

    pub fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

/// How much of each stream has been read in one series of [`Pipes::read_buffered`]. The series stops
/// at what a pipe can hold, so that a process that goes on writing cannot make it last for ever.
#[derive(Default)]
pub struct Drain([usize; 2]);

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
            // All tasks share one thread, and a flood of output must not starve the heartbeats.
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

    /// The next bytes that have already been written. It does not wait for the pipes to close, since
    /// a descendant may hold them open long after the child has exited.
    pub fn read_buffered(&mut self, drain: &mut Drain) -> Option<(Stream, &[u8])> {
        for stream in Stream::BOTH {
            let pipe = &mut self.pipes[stream as usize];
            let drained = &mut drain.0[stream as usize];
            let Some(open) = pipe.as_ref().filter(|_| *drained < MOST_BUFFERED) else {
                continue;
            };
            match rustix::io::read(open, &mut self.buffer[..]) {
                Ok(0) => *pipe = None,
                Ok(bytes) => {
                    *drained += bytes;
                    return Some((stream, &self.buffer[..bytes]));
                }
                Err(_) => {}
            }
        }
        None
    }

    pub fn is_closed(&self) -> bool {
        self.pipes.iter().all(Option::is_none)
    }

    /// Copies all further output to a file, or drops it if there is none. Something has to go on
    /// reading, or a process that still writes would block or get SIGPIPE.
    pub async fn divert(mut self, mut file: Option<File>) {
        while let Some((_, bytes)) = self.read().await {
            file.take_if(|file| file.write_all(bytes).is_err());
        }
    }
}

async fn readable(pipe: &Option<Receiver>) -> Option<()> {
    pipe.as_ref()?.readable().await.ok()
}
