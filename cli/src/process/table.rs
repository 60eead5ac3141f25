//! The system's table of processes.

use std::{fs, process::Command};

use rustix::process::{self as os, Pid, Signal};

/// A live process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub pid: i32,
    pub parent: i32,
    /// Its session or, where `ps` is all there is, its process group.
    pub session: i32,
    /// When it started, which tells it from a later process with the same pid.
    pub started: String,
    pub name: String,
}

pub fn list() -> Vec<Entry> {
    if !cfg!(target_os = "linux") {
        return from_ps(&["-A"]);
    }
    let folders = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok());
    pids.filter_map(find).collect()
}

pub fn find(pid: i32) -> Option<Entry> {
    if !cfg!(target_os = "linux") {
        return from_ps(&["-p", &pid.to_string()]).pop();
    }
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    from_stat(pid, &String::from_utf8_lossy(&stat))
}

fn from_stat(pid: i32, stat: &str) -> Option<Entry> {
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<_> = rest.split(' ').collect();
    // A process whose first thread has exited shows as a zombie while the others run on.
    if matches!(*fields.first()?, "Z" | "X") && matches!(*fields.get(17)?, "0" | "1") {
        return None;
    }
    Some(Entry {
        pid,
        parent: fields.get(1)?.parse().ok()?,
        session: fields.get(3)?.parse().ok()?,
        started: (*fields.get(19)?).to_owned(),
        name: name.to_owned(),
    })
}

fn from_ps(selection: &[&str]) -> Vec<Entry> {
    let columns = ["pid=", "ppid=", "pgid=", "state=", "lstart=", "ucomm="];
    let ps = Command::new("ps")
        .args(selection)
        .args(columns.into_iter().flat_map(|column| ["-o", column]))
        .env("LC_ALL", "C")
        .stdout(std::process::Stdio::piped())
        .spawn();
    let Ok((own, Ok(output))) = ps.map(|ps| (ps.id().cast_signed(), ps.wait_with_output())) else {
        return Vec::new();
    };
    let entry = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let number = |index: usize| fields.get(index)?.parse().ok();
        let entry = Entry {
            pid: number(0)?,
            parent: number(1)?,
            session: number(2)?,
            started: fields.get(4..9)?.join(" "),
            name: fields.get(9..)?.join(" "),
        };
        (entry.pid != own && !fields[3].starts_with('Z')).then_some(entry)
    };
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(entry)
        .collect()
}

impl Entry {
    pub fn is(&self, other: &Self) -> bool {
        self.pid == other.pid && self.started == other.started
    }

    /// Whether its environment has this `NAME=value`.
    pub fn has_variable(&self, variable: &str) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).unwrap_or_default();
        environment
            .split(|byte| *byte == 0)
            .any(|found| found == variable.as_bytes())
    }

    /// Signals this process, and never another that has taken its pid.
    pub fn signal(&self, signal: Signal) {
        let Some(pid) = Pid::from_raw(self.pid) else {
            return;
        };
        // Opened before the check, the handle is known to name the process that passes it.
        #[cfg(target_os = "linux")]
        let handle = os::pidfd_open(pid, os::PidfdFlags::empty());
        if !find(self.pid).is_some_and(|now| now.is(self)) {
            return;
        }
        #[cfg(target_os = "linux")]
        if let Ok(handle) = handle {
            let _ = os::pidfd_send_signal(handle, signal);
            return;
        }
        let _ = os::kill_process(pid, signal);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn a_name_cannot_pass_for_other_fields() {
        let stat = "7 (a) Z 1 (b) S 5 6 8 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 999 0";
        let entry = from_stat(7, stat).unwrap();
        assert_eq!(
            (entry.parent, entry.session, &*entry.started),
            (5, 8, "999")
        );
        assert_eq!(from_stat(7, &stat.replace(") S ", ") Z ")), None);
    }

    #[test]
    fn a_recycled_pid_is_not_signalled() {
        let mut child = Command::new("sleep").arg("30").spawn().unwrap();
        let entry = find(child.id().cast_signed()).unwrap();
        let earlier = Entry {
            started: "0".to_owned(),
            ..entry.clone()
        };
        earlier.signal(Signal::KILL);
        entry.signal(Signal::TERM);
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }
}
