//! The processes of a run, and the one whose output is going into the log.

use std::{io, process::Command, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::Job;
use crate::{
    link::Journal,
    names,
    output::{Events, Reader, Verdict},
    process::{self, Family, Pipes, Process, Status, Tree},
    sync::Task,
};

/// The wait after a short read of output. It is far below what a person can notice.
const READ_PAUSE: Duration = Duration::from_millis(1);

/// A wait for the agent's processes that lasts longer than this is marked as a step.
pub const SHORT_WAIT: Duration = Duration::from_millis(500);
const WAIT_STEP: [(&str, &str); 1] = [("stepName", "waiting for the agent's processes to end")];

pub struct Work<'a> {
    pub job: &'a Job,
    pub tree: Arc<Tree>,
    pub journal: Arc<Journal>,
    pub events: Events,
    /// Kept here so that its output is still read while it is being stopped.
    pub foreground: Option<Foreground>,
    /// They watch background commands.
    pub watchers: Vec<Task<()>>,
    pub is_waiting: bool,
}

pub struct Foreground {
    pub is_agent: bool,
    pub process: Process,
    pub family: Family,
    pub pipes: Pipes,
    pub reader: Reader,
}

pub enum Progress {
    /// The foreground process wrote something, which may or may not have made events.
    Output {
        made_events: bool,
    },
    Exited(Status),
}

impl<'a> Work<'a> {
    pub fn new(job: &'a Job, tree: Arc<Tree>, journal: Arc<Journal>) -> Self {
        Self {
            job,
            tree,
            journal,
            events: Events::new(&names::id()[..8]),
            foreground: None,
            watchers: Vec::new(),
            is_waiting: false,
        }
    }

    /// The agent's success, if it has reported one and has no work open.
    pub fn success_so_far(&mut self) -> Option<Verdict> {
        self.catch_up();
        let verdict = self.foreground.as_ref()?.reader.verdict()?;
        (verdict.error.is_none() && !self.events.is_busy()).then(|| verdict.clone())
    }

    /// Marks the supervisor's own wait as open work, so that the watchdog takes it for no stall.
    pub fn begin_wait(&mut self) {
        if self.journal.has_events() && !std::mem::replace(&mut self.is_waiting, true) {
            self.events.object("STEP_STARTED", WAIT_STEP);
            self.record();
        }
    }

    pub fn end_wait(&mut self) {
        if std::mem::take(&mut self.is_waiting) {
            self.events.object("STEP_FINISHED", WAIT_STEP);
            self.record();
        }
    }

    /// Moves the events written so far into the journal. False if there were none.
    pub fn record(&mut self) -> bool {
        let lines = self.events.take();
        let any = !lines.is_empty();
        self.journal.write(lines);
        any
    }

    pub fn spawn(
        &mut self,
        command: &mut Command,
        reader: Reader,
        is_agent: bool,
    ) -> io::Result<&mut Foreground> {
        self.record();
        process::end_with_parent(command);
        let (mut process, family) = self.tree.spawn(command)?;
        let pause = self.job.tuning.flush_interval.min(READ_PAUSE);
        let pipes = Pipes::take(&mut process.child, pause)?;
        Ok(self.foreground.insert(Foreground {
            is_agent,
            process,
            family,
            pipes,
            reader,
        }))
    }

    /// Waits for the foreground process to write or exit. Safe to cancel.
    pub async fn progress(&mut self) -> Progress {
        let Some(Foreground {
            process,
            pipes,
            reader,
            ..
        }) = &mut self.foreground
        else {
            return std::future::pending().await;
        };
        tokio::select! {
        biased;
        status = process.exited() => return Progress::Exited(status),
        Some((stream, bytes)) = async { self.journal.room().await; pipes.read().await } => reader.push(stream, bytes, Instant::now(), &mut self.events),
        () = crate::sync::until(reader.deadline()) => reader.pass_overdue(Instant::now(), &mut self.events),
            }
        Progress::Output {
            made_events: self.record(),
        }
    }

    /// Records output until `until` is ready, whether or not the foreground process has exited.
    pub async fn record_until<T>(&mut self, until: impl Future<Output = T>) -> T {
        tokio::pin!(until);
        while let Some(Foreground { pipes, reader, .. }) = &mut self.foreground {
            tokio::select! {
                            biased;
                            value = &mut until => return value,
                            Some((stream, bytes)) = pipes.read() => reader.push(stream, bytes, Instant::now(), &mut self.events),
            () = crate::sync::until(reader.deadline()) => reader.pass_overdue(Instant::now(), &mut self.events),
                        }
            self.record();
        }
        until.await
    }

    /// Records all that the foreground process has written so far.
    pub fn catch_up(&mut self) {
        if let Some(Foreground { pipes, reader, .. }) = &mut self.foreground {
            pipes.drain(|stream, bytes| {
                reader.push(stream, bytes, Instant::now(), &mut self.events);
                self.journal.write(self.events.take());
            });
        }
    }

    /// Records the last of the foreground process's output, and lets go of it.
    pub fn release(&mut self) -> Option<Foreground> {
        self.catch_up();
        let mut foreground = self.foreground.take()?;
        foreground.reader.finish(&mut self.events);
        self.record();
        Some(foreground)
    }
}
