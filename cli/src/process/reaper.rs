//! Starts processes, and collects their exits.

use std::{
    collections::HashMap,
    io,
    os::unix::process::CommandExt,
    process::{Child, Command},
    sync::{Arc, Mutex},
};

use rustix::process::{self as os, Signal, WaitOptions};
use tokio::{
    signal::unix::{self, SignalKind},
    sync::watch,
};

use super::status::Status;
use crate::sync::{self, Task, lock, when};

type Waiting = Arc<Mutex<HashMap<i32, watch::Sender<Option<Status>>>>>;

/// Collects the exit of every child, adopted orphans included. Nothing else in the program may
/// wait for a process, and the runtime must have one thread, so that a child is registered before
/// its exit can be seen.
pub struct Reaper {
    waiting: Waiting,
    _task: Task<()>,
}

impl Reaper {
    pub fn start() -> io::Result<Self> {
        let mut exits = unix::signal(SignalKind::child())?;
        let waiting = Waiting::default();
        let registered = Arc::clone(&waiting);
        let task = sync::spawn(async move {
            while exits.recv().await.is_some() {
                while let Ok(Some((pid, status))) = os::wait(WaitOptions::NOHANG) {
                    let signal = status.terminating_signal().map(Status::Signal);
                    if let Some(exit) = lock(&registered).remove(&pid.as_raw_pid()) {
                        exit.send_replace(signal.or(status.exit_status().map(Status::Code)));
                    }
                }
            }
        });
        Ok(Self {
            waiting,
            _task: task,
        })
    }

    /// Starts a command in a session of its own, where the terminal's signals do not reach it.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Process> {
        // SAFETY: `setsid` is one system call, which neither allocates nor takes a lock.
        unsafe { command.pre_exec(|| Ok(os::setsid().map(drop)?)) };
        let child = command.spawn()?;
        let (sender, exit) = watch::channel(None);
        lock(&self.waiting).insert(child.id().cast_signed(), sender);
        Ok(Process { child, exit })
    }
}

/// Has the kernel send the command SIGTERM if this process is killed.
pub fn end_with_parent(command: &mut Command) {
    // SAFETY: as in `Reaper::spawn`.
    unsafe {
        command.pre_exec(|| Ok(os::set_parent_process_death_signal(Some(Signal::TERM))?));
    }
}

pub struct Process {
    /// Use it only for its pipes and its pid. Waiting for it is up to the reaper.
    pub child: Child,
    exit: watch::Receiver<Option<Status>>,
}

impl Process {
    pub fn status(&self) -> Option<Status> {
        *self.exit.borrow()
    }

    /// Waits for the exit. The future does not borrow the process.
    pub fn exited(&self) -> impl Future<Output = Status> + use<> {
        when(self.exit.clone(), |status| *status)
    }

    /// Sends SIGTERM to this process alone. Until it is reaped, no other can have its pid.
    pub fn terminate(&self) {
        if self.status().is_none() {
            let _ = os::kill_process(os::Pid::from_child(&self.child), Signal::TERM);
        }
    }
}
