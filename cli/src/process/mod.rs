//! Starts processes, collects their exits, and finds all their descendants.

mod pipes;
mod table;
mod tree;

use std::{
    collections::HashMap,
    fmt, io,
    os::unix::process::CommandExt,
    process::{Child, Command},
    sync::{Arc, Mutex},
};

pub use pipes::Pipes;
use rustix::process::{self as os, Signal, WaitOptions};
use tokio::{
    signal::unix::{self, SignalKind},
    sync::watch,
};
pub use tree::{Family, Tree};

use crate::sync::{self, Task, lock, when};

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Code(i32),
    Signal(i32),
}

impl Status {
    pub const SUCCESS: Self = Self::Code(0);

    /// The exit code that a shell would show.
    pub fn shell_code(self) -> u8 {
        match self {
            Self::Code(code) => code as u8,
            Self::Signal(number) => (128 + number) as u8,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(number) => write!(f, "was ended by {}", signal_name(number)),
        }
    }
}

pub fn signal_name(number: i32) -> String {
    signal_hook::low_level::signal_name(number)
        .map_or_else(|| format!("signal {number}"), Into::into)
}

/// Keeps other processes of the same user from reading this one's memory and environment.
pub fn hide_memory() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    os::set_dumpable_behavior(os::DumpableBehavior::NotDumpable)?;
    Ok(())
}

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
pub fn end_with_parent(#[allow(unused_variables, reason = "Linux only")] command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: as in `Reaper::spawn`.
    unsafe {
        command.pre_exec(|| Ok(os::set_parent_process_death_signal(Some(Signal::TERM))?));
    }
}

pub struct Process {
    /// For its pipes. The reaper does the waiting.
    pub child: Child,
    exit: watch::Receiver<Option<Status>>,
}

impl Process {
    pub fn status(&self) -> Option<Status> {
        *self.exit.borrow()
    }

    /// A future that does not borrow the process.
    pub fn exited(&self) -> impl Future<Output = Status> + use<> {
        when(self.exit.clone(), |status| *status)
    }

    /// Sends SIGTERM to this process alone. Until it is reaped, its pid cannot be recycled.
    pub fn terminate(&self) {
        if self.status().is_none() {
            let _ = os::kill_process(os::Pid::from_child(&self.child), Signal::TERM);
        }
    }
}

/// The signals that ask this program to stop.
pub struct Interrupts(Vec<(i32, unix::Signal)>);

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        let mut kinds = vec![SignalKind::terminate(), SignalKind::interrupt()];
        let from_terminal = [SignalKind::hangup(), SignalKind::quit()];
        kinds.extend(from_terminal.into_iter().filter(|kind| !is_ignored(*kind)));
        let listen = |kind: SignalKind| Ok((kind.as_raw_value(), unix::signal(kind)?));
        kinds
            .into_iter()
            .map(listen)
            .collect::<io::Result<_>>()
            .map(Self)
    }

    /// The number of the next one.
    pub async fn next(&mut self) -> i32 {
        std::future::poll_fn(|context| {
            let mut signals = self.0.iter_mut();
            let ready = signals.find_map(|(number, signal)| {
                signal.poll_recv(context).is_ready().then_some(*number)
            });
            ready.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        })
        .await
    }
}

/// Whether a parent such as `nohup` asked for the signal to be ignored.
fn is_ignored(kind: SignalKind) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(kind.as_raw_value(), std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
