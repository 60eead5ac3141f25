//! Measures the work of the commands that an agent has started.

use std::collections::{HashMap, HashSet};

use procfs::process::{FDTarget, Process};
use tokio::time::{Instant, sleep_until};

use super::{
    busyness::{Busyness, Totals},
    table::Entry,
    tree::{Family, Tree},
};

/// An agent has written at least this many bytes. A process that has printed nothing may still
/// have written a few: Node's children write one to a lock before they start their program.
const SHORTEST_EVENT: u64 = 16;

pub struct Sampler {
    agent: Family,
    is_plain: bool,
    busyness: Busyness,
}

impl Sampler {
    /// A plain command is the work itself, so with `is_plain` the agent's own process counts too.
    pub fn new(now: Instant, agent: Family, is_plain: bool) -> Self {
        Self {
            agent,
            is_plain,
            busyness: Busyness::new(now),
        }
    }

    /// Waits until there is news to send, and returns whether the commands are busy. Safe to cancel.
    pub async fn changed(&mut self, tree: &Tree) -> bool {
        loop {
            sleep_until(self.busyness.next_sample()).await;
            let totals = self.measure(&tree.members(Some(&self.agent)));
            if let Some(is_busy) = self.busyness.handle(Instant::now(), totals) {
                return is_busy;
            }
        }
    }

    fn measure(&self, members: &[Entry]) -> Totals {
        let own = self.own_processes(members);
        let mut totals = Totals::default();
        for member in members {
            // This has the commands that came and went between two samples.
            totals.cpu += member.reaped_cpu;
            if !own.contains(&member.pid) {
                totals.has_commands = true;
                totals.cpu += member.cpu;
                if let Ok(io) = Process::new(member.pid).and_then(|process| process.io()) {
                    totals.read += io.rchar;
                    totals.written += io.wchar;
                }
            }
        }
        totals
    }

    /// The agent itself, which may stand behind a launcher such as `npx` or a shell. It is known by
    /// writing to the supervisor, whereas an agent keeps its commands' output for itself.
    fn own_processes(&self, members: &[Entry]) -> HashSet<i32> {
        if self.is_plain {
            return HashSet::new();
        }
        let parents: HashMap<_, _> = members.iter().map(|one| (one.pid, one.parent)).collect();
        let mut own = HashSet::from([self.agent.pid()]);
        for writer in members.iter().filter(|member| self.is_writer(member)) {
            let mut pid = writer.pid;
            while let Some(&parent) = parents.get(&pid)
                && own.insert(pid)
            {
                pid = parent;
            }
        }
        own
    }

    fn is_writer(&self, member: &Entry) -> bool {
        let check = |process: Process| {
            let pipe = match process.fd_from_fd(1)?.target {
                FDTarget::Pipe(inode) => Some(inode),
                _ => None,
            };
            Ok(pipe.is_some()
                && pipe == self.agent.stdout()
                && process.io()?.wchar >= SHORTEST_EVENT)
        };
        Process::new(member.pid).and_then(check).unwrap_or(false)
    }
}
