//! This process's descendants, and which command each came from.

use std::{collections::HashMap, io, process::Command, sync::Mutex, time::Duration};

use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{
    Process, Reaper,
    table::{self, Entry},
};
use crate::sync::lock;

/// Marks a command's processes, for those that leave both its session and their parent.
const FAMILY_VARIABLE: &str = "RUNWARDEN_FAMILY";

/// One command and all that it started.
#[derive(Clone, Serialize, Deserialize)]
pub struct Family {
    leader: i32,
    /// When the leader started, which tells it from a later process with the same pid.
    started: Option<String>,
    mark: String,
}

impl Family {
    pub fn pid(&self) -> i32 {
        self.leader
    }

    /// Whether the command or anything that it started is running, whoever its parent now is.
    pub fn is_alive(&self) -> bool {
        table::list().iter().any(|process| {
            let is_leader =
                process.pid == self.leader && Some(&process.started) == self.started.as_ref();
            is_leader || process.has_variable(&self.mark)
        })
    }

    fn claims(&self, process: &Entry) -> bool {
        process.session == self.leader || process.has_variable(&self.mark)
    }
}

pub struct Tree {
    reaper: Reaper,
    /// Children from before this program began, such as the `tee` in `2> >(tee log)`.
    inherited: Vec<Entry>,
    leaders: Mutex<Vec<i32>>,
    kept: Mutex<Vec<Family>>,
}

impl Tree {
    /// From now on an orphaned descendant becomes this process's child, so that none gets away.
    pub fn adopt_orphans() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let mut tree = Self {
            reaper: Reaper::start()?,
            inherited: Vec::new(),
            leaders: Mutex::default(),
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
            mark: format!("{FAMILY_VARIABLE}={id}"),
        };
        lock(&self.leaders).push(family.leader);
        Ok((process, family))
    }

    /// Lets a family outlive the run.
    pub fn keep(&self, family: Family) {
        lock(&self.kept).push(family);
    }

    /// The live members of a family, or else every descendant that is not kept.
    fn members(&self, family: Option<&Family>) -> Vec<Entry> {
        let own = std::process::id().cast_signed();
        if !has_children() {
            return Vec::new();
        }
        let mut children = HashMap::<i32, Vec<Entry>>::new();
        for process in table::list() {
            // Only Linux hands orphans over. Elsewhere their process group gives them away.
            let is_orphan = !cfg!(target_os = "linux")
                && process.parent == 1
                && lock(&self.leaders).contains(&process.session);
            children
                .entry(if is_orphan { own } else { process.parent })
                .or_default()
                .push(process);
        }
        let (mut members, mut parents) = (Vec::new(), vec![(own, family.is_none())]);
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

    /// Sends SIGTERM to every descendant not kept, and waits until all have gone. What a handler
    /// starts after that is left to do its work.
    pub async fn terminate(&self) {
        for process in self.members(None) {
            process.signal(Signal::TERM);
            process.signal(Signal::CONT);
        }
        self.until_gone(None, |_| {}).await;
    }

    /// Sends SIGKILL to a family, or else to every descendant not kept, until all have gone.
    pub async fn kill(&self, family: Option<&Family>) {
        self.until_gone(family, |process| process.signal(Signal::KILL))
            .await;
    }

    async fn until_gone(&self, family: Option<&Family>, each: impl Fn(&Entry)) {
        let mut pause = Duration::from_millis(2);
        loop {
            // One look can miss a process whose parent dies during it.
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

/// Saves reading the whole table in the usual case, where there are none.
fn has_children() -> bool {
    use rustix::process::{WaitId, WaitIdOptions as Options, waitid};
    let peek = Options::EXITED | Options::NOHANG | Options::NOWAIT;
    !cfg!(target_os = "linux")
        || !matches!(waitid(WaitId::All, peek), Err(rustix::io::Errno::CHILD))
}
