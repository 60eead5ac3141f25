//! This process's descendants, and which command each came from.

use std::{
    collections::HashMap,
    fs::File,
    io,
    os::{fd::AsFd, unix::fs::MetadataExt},
    process::Command,
    sync::Mutex,
    time::Duration,
};

use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{
    reaper::{Process, Reaper},
    table::{self, Entry},
};
use crate::sync::lock;

/// Every command gets its own value of this variable. A daemon leaves both its session and its
/// parent, and this is then the only sign of which command started it.
const FAMILY_VARIABLE: &str = "RUNWARDEN_FAMILY";

/// One command and all that it started.
#[derive(Clone, Serialize, Deserialize)]
pub struct Family {
    leader: i32,
    /// When the leader started, which tells it from a later process with the same pid.
    started: Option<u64>,
    /// Its value of [`FAMILY_VARIABLE`].
    mark: String,
    /// The inode of the pipe that takes its stdout.
    #[serde(skip)]
    stdout: Option<u64>,
}

impl Family {
    pub fn pid(&self) -> i32 {
        self.leader
    }

    pub(super) fn stdout(&self) -> Option<u64> {
        self.stdout
    }

    /// Whether the command or anything that it started is running, whoever its parent now is.
    pub fn is_alive(&self) -> bool {
        table::list().iter().any(|process| {
            let is_leader = process.pid == self.leader && Some(process.started) == self.started;
            is_leader || process.has_variable(FAMILY_VARIABLE, &self.mark)
        })
    }

    fn claims(&self, process: &Entry) -> bool {
        process.session == self.leader || process.has_variable(FAMILY_VARIABLE, &self.mark)
    }
}

pub struct Tree {
    reaper: Reaper,
    /// Children from before this program began, such as the `tee` in `2> >(tee log)`.
    inherited: Vec<Entry>,
    kept: Mutex<Vec<Family>>,
}

impl Tree {
    /// From now on an orphaned descendant becomes this process's child, so that none gets away.
    pub fn adopt_orphans() -> io::Result<Self> {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let mut tree = Self {
            reaper: Reaper::start()?,
            inherited: Vec::new(),
            kept: Mutex::default(),
        };
        tree.inherited = tree.members(None);
        Ok(tree)
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<(Process, Family)> {
        let id = crate::names::id();
        let process = self.reaper.spawn(command.env(FAMILY_VARIABLE, &id))?;
        let leader = process.child.id().cast_signed();
        let family = Family {
            leader,
            started: table::find(leader).map(|entry| entry.started),
            mark: id,
            stdout: process.child.stdout.as_ref().and_then(inode),
        };
        Ok((process, family))
    }

    /// Lets a family outlive the run.
    pub fn keep(&self, family: Family) {
        lock(&self.kept).push(family);
    }

    /// The live members of a family. With `None`, every live descendant that is not kept.
    pub(super) fn members(&self, family: Option<&Family>) -> Vec<Entry> {
        let own = std::process::id().cast_signed();
        if !has_children() {
            return Vec::new();
        }
        let mut children = HashMap::<i32, Vec<Entry>>::new();
        for process in table::list() {
            children.entry(process.parent).or_default().push(process);
        }
        let mut members = Vec::new();
        let mut parents = vec![(own, family.is_none())];
        while let Some((parent, parent_is_member)) = parents.pop() {
            for process in children.remove(&parent).unwrap_or_default() {
                let is_spared = self.inherited.iter().any(|old| old.is(&process))
                    || (family.is_none()
                        && lock(&self.kept).iter().any(|kept| kept.claims(&process)));
                if !is_spared {
                    let is_member =
                        parent_is_member || family.is_some_and(|family| family.claims(&process));
                    parents.push((process.pid, is_member));
                    members.extend(is_member.then_some(process));
                }
            }
        }
        members
    }

    /// Sends SIGTERM to every descendant not kept, and waits until all have gone. A process that a
    /// SIGTERM handler starts is not signalled, so that it can clean up.
    pub async fn terminate(&self) {
        for process in self.members(None) {
            process.signal(Signal::TERM);
            // A stopped process cannot act on SIGTERM.
            process.signal(Signal::CONT);
        }
        self.until_gone(None, |_| {}).await;
    }

    /// Sends SIGKILL to a family until all of it has gone. With `None`, to every descendant not kept.
    pub async fn kill(&self, family: Option<&Family>) {
        self.until_gone(family, |process| process.signal(Signal::KILL))
            .await;
    }

    async fn until_gone(&self, family: Option<&Family>, each: impl Fn(&Entry)) {
        let mut pause = Duration::from_millis(2);
        loop {
            // A process whose parent dies while the table is being read can be missed, so look twice.
            let mut members = self.members(family);
            if members.is_empty() {
                members = self.members(family);
            }
            if members.is_empty() {
                return;
            }
            members.iter().for_each(&each);
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    }

    pub fn has_members(&self, family: &Family) -> bool {
        !self.members(Some(family)).is_empty()
    }

    /// Names the descendants that are alive and not kept.
    pub fn survivors(&self) -> Vec<String> {
        let name = |process: Entry| format!("{} (pid {})", process.name, process.pid);
        self.members(None).into_iter().map(name).collect()
    }
}

fn inode(pipe: &impl AsFd) -> Option<u64> {
    let pipe = File::from(pipe.as_fd().try_clone_to_owned().ok()?);
    Some(pipe.metadata().ok()?.ino())
}

/// Whether this process has any children. Usually none are left, and the table need not be read.
fn has_children() -> bool {
    use rustix::process::{WaitId, WaitIdOptions as Options, waitid};
    let peek = Options::EXITED | Options::NOHANG | Options::NOWAIT;
    !matches!(waitid(WaitId::All, peek), Err(rustix::io::Errno::CHILD))
}
