//! The process in the foreground: a stage or the agent, whose output goes into the log.

use std::{
    fs::File,
    io,
    process::{Command, Stdio},
    time::Duration,
};

use crate::{
    agents::Stdin,
    link::Journal,
    process::{self, Drain, Family, Pipes, Process, Status, StdinWriter, Stream, Tree},
};

/// The wait after a short read of output. It is far below what a person can notice.
const READ_PAUSE: Duration = Duration::from_millis(1);

pub struct Child {
    process: Process,
    family: Family,
    pipes: Pipes,
    stdin: Option<StdinWriter>,
    has_reported_exit: bool,
}

impl Child {
    pub fn spawn(mut command: Command, tree: &Tree, flush_interval: Duration) -> io::Result<Self> {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        process::end_with_parent(&mut command);
        let (mut process, family) = tree.spawn(&mut command)?;
        Ok(Self {
            pipes: Pipes::take(&mut process.child, flush_interval.min(READ_PAUSE))?,
            stdin: process
                .child
                .stdin
                .take()
                .map(StdinWriter::new)
                .transpose()?,
            process,
            family,
            has_reported_exit: false,
        })
    }

    pub fn family(&self) -> &Family {
        &self.family
    }

    /// Waits for the exit, without borrowing the child.
    pub fn exited(&self) -> impl Future<Output = Status> + use<> {
        self.process.exited()
    }

    /// Waits for output, or for the exit or a failed write, each of which it returns only once.
    /// Safe to cancel.
    pub async fn next(&mut self, journal: &Journal) -> News<'_> {
        let read = async {
            journal.room().await;
            self.pipes.read().await
        };
        let closed = async {
            self.stdin.as_ref()?.closed().await;
            Some(())
        };
        tokio::select! {
            biased;
            status = self.process.exited(), if !self.has_reported_exit => {
                self.has_reported_exit = true;
                News::Exited(status)
            }
            Some(()) = closed => {
                self.stdin = None;
                News::StdinClosed
            }
            Some((stream, bytes)) = read => News::Wrote(stream, bytes),
            else => std::future::pending().await,
        }
    }

    /// The exit, if it has happened and [`Self::next`] has not returned it yet.
    pub fn take_exit(&mut self) -> Option<Status> {
        let status = self.process.status().filter(|_| !self.has_reported_exit)?;
        self.has_reported_exit = true;
        Some(status)
    }

    pub fn read_buffered(&mut self, drain: &mut Drain) -> Option<(Stream, &[u8])> {
        self.pipes.read_buffered(drain)
    }

    pub fn apply(&mut self, action: Stdin) {
        match (action, &self.stdin) {
            (Stdin::Write(bytes), Some(stdin)) => stdin.write(bytes),
            (Stdin::Write(_), None) => {}
            (Stdin::Close, _) => self.stdin = None,
        }
    }

    /// Lets go of a process that has ended. If something that it started still holds its pipes, the
    /// rest of the output goes to the file that `open_log` gives.
    pub fn release(self, open_log: impl FnOnce() -> Option<File>) {
        if !self.pipes.is_closed() {
            tokio::spawn(self.pipes.divert(open_log()));
        }
    }
}

pub enum News<'a> {
    Wrote(Stream, &'a [u8]),
    Exited(Status),
    StdinClosed,
}
