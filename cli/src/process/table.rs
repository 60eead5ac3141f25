//! The system's table of processes, read from `/proc`.

use std::{ffi::OsStr, time::Duration};

use procfs::process::{Process, all_processes};
use rustix::process::{Pid, Signal, kill_process};

/// A live process.
#[derive(Clone)]
pub struct Entry {
    pub pid: i32,
    pub parent: i32,
    pub session: i32,
    /// When it started, which tells it from a later process with the same pid.
    pub started: u64,
    pub name: String,
    /// The processor time that it has used.
    pub cpu: Duration,
    /// The same for the children that it has waited for, and for theirs.
    pub reaped_cpu: Duration,
}

/// A process that exits while the table is being read is left out.
pub fn list() -> Vec<Entry> {
    let processes = all_processes().into_iter().flatten().flatten();
    processes.filter_map(|process| read(&process)).collect()
}

pub fn find(pid: i32) -> Option<Entry> {
    read(&Process::new(pid).ok()?)
}

fn read(process: &Process) -> Option<Entry> {
    let stat = process.stat().ok()?;
    // A process whose first thread has exited shows as a zombie while its other threads run on.
    let is_dead = matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1;
    (!is_dead).then_some(Entry {
        pid: stat.pid,
        parent: stat.ppid,
        session: stat.session,
        started: stat.starttime,
        cpu: from_ticks(stat.utime + stat.stime),
        reaped_cpu: from_ticks((stat.cutime + stat.cstime).unsigned_abs()),
        name: stat.comm,
    })
}

fn from_ticks(ticks: u64) -> Duration {
    Duration::from_millis(ticks * 1000 / procfs::ticks_per_second())
}

impl Entry {
    pub fn is(&self, other: &Self) -> bool {
        self.pid == other.pid && self.started == other.started
    }

    /// Whether it was started with this value in its environment.
    pub fn has_variable(&self, name: &str, value: &str) -> bool {
        let environment = Process::new(self.pid).and_then(|process| process.environ());
        environment.is_ok_and(|all| {
            all.get(OsStr::new(name))
                .is_some_and(|found| found == value)
        })
    }

    /// Signals this process, unless it has gone and another has taken its pid.
    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = Pid::from_raw(self.pid)
            && find(self.pid).is_some_and(|now| now.is(self))
        {
            let _ = kill_process(pid, signal);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{os::unix::process::ExitStatusExt, process::Command};

    use rustix::process::{WaitId, WaitIdOptions, waitid};

    use super::*;

    #[test]
    fn a_child_is_listed_whatever_its_name_until_it_has_exited() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("a) Z 1 (b");
        std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
        let mut command = Command::new(program);
        let command = command.args(["-c", "echo; read line"]).env("MARK", "yes");
        let piped = std::process::Stdio::piped;
        let mut child = command.stdin(piped()).stdout(piped()).spawn().unwrap();
        std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();

        let pid = child.id().cast_signed();
        let entry = list().into_iter().find(|entry| entry.pid == pid).unwrap();
        assert_eq!(entry.parent, std::process::id().cast_signed());
        assert_eq!(entry.name, "a) Z 1 (b");
        assert!(entry.has_variable("MARK", "yes") && !entry.has_variable("MARK", "no"));

        child.kill().unwrap();
        let unreaped = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&child)), unreaped).unwrap();
        assert!(find(pid).is_none());
        child.wait().unwrap();
    }

    #[test]
    fn a_recycled_pid_is_not_signalled() {
        let mut child = Command::new("sleep").arg("30").spawn().unwrap();
        let entry = find(child.id().cast_signed()).unwrap();
        let earlier = Entry {
            started: 0,
            ..entry.clone()
        };
        earlier.signal(Signal::KILL);
        entry.signal(Signal::TERM);
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }
}
