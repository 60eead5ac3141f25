//! Commands that run in the background, beside the later stages and the agent.
//!
//! Their output goes to files. In the run's log it would count as activity, and hide a hung agent.

use std::{
    fs::File,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use tokio::{
    net::TcpStream,
    time::{Instant, sleep},
};

use super::{
    kept_commands::{Note, Server},
    machine::{Background, Started},
};
use crate::{
    files,
    link::Journal,
    process::{self, Family, Process, Status, Tree},
    state::LOGS,
    sync::{self, Task, until},
};

const PORT_POLL: Duration = Duration::from_millis(25);

pub struct BackgroundCommands {
    state: PathBuf,
    logs: PathBuf,
    tree: Arc<Tree>,
    journal: Arc<Journal>,
    watchers: Vec<Task<()>>,
}

impl BackgroundCommands {
    /// `instance` names this supervisor's folder of logs inside the state folder.
    pub fn new(state: &Path, instance: &str, tree: Arc<Tree>, journal: Arc<Journal>) -> Self {
        Self {
            state: state.to_owned(),
            logs: state.join(LOGS).join(instance),
            tree,
            journal,
            watchers: Vec::new(),
        }
    }

    pub fn start(&mut self, settings: Background, mut command: Command) -> anyhow::Result<Started> {
        let place = settings.keep.then(std::env::current_dir).transpose()?;
        let note =
            place.map(|place| Note::of(&self.state, &place, settings.number, &settings.line));
        if let Some(server) = note.as_ref().and_then(Note::running) {
            return Ok(Started {
                pid: server.family.pid(),
                log: server.log,
                reused: true,
            });
        }

        let (file, path) = self.open_log(&format!("command-{}", settings.number))?;
        let log = path.to_string_lossy().into_owned();
        command.stdout(file.try_clone()?).stderr(file);
        if !settings.keep {
            process::end_with_parent(&mut command);
        }
        let (process, family) = self.tree.spawn(&mut command)?;
        if let Some(note) = note {
            self.tree.keep(family.clone());
            let server = Server {
                family: family.clone(),
                log: log.clone(),
            };
            if let Err(error) = note.save(&server) {
                let message = format!(
                    "the next run will start {} again: {error:#}",
                    settings.title
                );
                self.journal.warn("command.unsaved", &message);
            }
        }
        let started = Started {
            pid: family.pid(),
            log: log.clone(),
            reused: false,
        };
        self.watch(settings, process, family, log);
        Ok(started)
    }

    /// Warns if the command fails, and kills it when it reaches its limit.
    fn watch(&mut self, settings: Background, process: Process, family: Family, log: String) {
        let Background { title, limit, .. } = settings;
        let deadline = limit.duration().map(|limit| Instant::now() + limit);
        let tree = Arc::clone(&self.tree);
        let journal = Arc::clone(&self.journal);
        self.watchers.push(sync::spawn(async move {
            let status = tokio::select! {
                () = until(deadline) => None,
                status = process.exited() => Some(status),
            };
            if let Some(status) = status.filter(|status| *status != Status::SUCCESS) {
                let message = format!("{title} {status}; its output is in {log}");
                journal.warn("command.exited", &message);
            }
            // Even if the command has exited, the limit still applies to what it started.
            until(deadline).await;
            if tree.has_members(&family) {
                journal.warn(
                    "command.timeout",
                    &format!("{title} was killed after {limit}"),
                );
                tree.kill(Some(&family)).await;
            }
        }));
    }

    /// The run is ending, so a command's exit is no longer worth a warning.
    pub fn stop_watching(&mut self) {
        self.watchers.clear();
    }

    pub fn open_log(&self, name: &str) -> anyhow::Result<(File, PathBuf)> {
        files::create_folder(&self.logs)?;
        let path = self.logs.join(format!("{name}.log"));
        Ok((files::append(&path)?, path))
    }
}

/// Waits until something listens on this port of loopback, by IPv4 or IPv6.
pub async fn port_open(port: u16) {
    let addresses = [
        IpAddr::from(Ipv4Addr::LOCALHOST),
        Ipv6Addr::LOCALHOST.into(),
    ];
    for address in addresses.into_iter().cycle() {
        if TcpStream::connect((address, port)).await.is_ok() {
            return;
        }
        sleep(PORT_POLL).await;
    }
}
