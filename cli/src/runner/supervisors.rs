//! The runner's folder, and the supervisors that it has started.
//!
//! Each live supervisor holds a lock on a file in `runs/`. That is how a repeated launch is
//! recognised, and how the supervisors of an earlier `serve` are counted. Even without the lock no run
//! would start twice, because the coordinator accepts only one supervisor's claim.

use std::{
    collections::HashSet,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use anyhow::Context;
use runwarden::protocol::Launch;
use tokio::task::JoinHandle;
use tracing::{Level, debug};

use super::{
    history::History,
    idle::{self, Sweep},
    order::{self, Order},
};
use crate::{
    agents::Permissions,
    client::Doubt,
    config::{FileOptions, Source},
    file_lock::{FileLock, try_open_locked},
    files,
    link::{Delivery, kept_spool},
    names,
    process::{Process, Reaper},
    state::{RUNS, SPOOLS, THREADS},
    supervisor::Tuning,
    sync::lock,
    terminal::say,
    variables,
};

const RESEND_INTERVAL: Duration = Duration::from_secs(5);
/// The bounds of the time between two looks for idle threads.
const SHORTEST_SWEEP: Duration = Duration::from_millis(250);
const LONGEST_SWEEP: Duration = Duration::from_secs(600);

/// What `serve` was started with.
pub struct Settings {
    pub config: Source,
    pub permissions: Option<Permissions>,
    pub file_options: FileOptions,
    pub max_runs: usize,
    pub tuning: Tuning,
}

pub struct Runner {
    folder: PathBuf,
    program: PathBuf,
    settings: Settings,
    reaper: Reaper,
    supervisors: Mutex<Vec<Process>>,
    is_stopping: AtomicBool,
    _lock: FileLock,
}

pub enum Admission {
    /// The task finishes once the supervisor has been given its order.
    Started(JoinHandle<std::io::Result<()>>),
    /// Its supervisor is already at work.
    Repeat,
    Refused(String),
}

impl Runner {
    pub fn open(folder: &Path, settings: Settings) -> anyhow::Result<Self> {
        let folder = std::path::absolute(folder)?;
        for name in [RUNS, SPOOLS, order::CONVERSATIONS] {
            files::create_folder(&folder.join(name))?;
        }
        let lock = FileLock::try_take(&folder.join("lock"))?;
        Ok(Self {
            _lock: lock.with_context(|| {
                format!("another runwarden serve is using {}", folder.display())
            })?,
            folder,
            program: std::env::current_exe()?,
            settings,
            reaper: Reaper::start()?,
            supervisors: Mutex::default(),
            is_stopping: AtomicBool::new(false),
        })
    }

    /// Starts a supervisor for the launch if there is room. This is not async on purpose: all tasks
    /// share one thread, so two launches cannot interleave in here.
    pub fn admit(&self, launch: &Launch, body: String) -> anyhow::Result<Admission> {
        let live = self.live_runs()?;
        let run = names::hash(launch.run_id.as_str());
        let path = self.folder.join(RUNS).join(&run);
        let Some(run_lock) = try_open_locked(&path)? else {
            return Ok(Admission::Repeat);
        };
        if self.is_stopping.load(Relaxed) {
            return Ok(Admission::Refused(
                "this runner is shutting down".to_owned(),
            ));
        }
        if live >= self.settings.max_runs {
            return Ok(Admission::Refused(format!(
                "this runner has {live} runs, the limit of --max-runs"
            )));
        }
        let thread = names::hash(&launch.thread_id);
        let instance = names::id();
        History::of(&self.folder, &thread).add(&run, &instance)?;
        let workspace = self.folder.join(THREADS).join(thread);
        let has_new_folder = !workspace.exists();
        files::create_folder(&workspace)?;
        let order = serde_json::to_vec(&Order {
            launch: body,
            config: self.settings.config.clone(),
            permissions: self.settings.permissions,
            file_options: self.settings.file_options.clone(),
            instance,
            state: self.folder.clone(),
            tuning: self.settings.tuning,
            has_new_folder,
        })?;
        let mut command = Command::new(&self.program);
        command
            .arg("supervise")
            .current_dir(&workspace)
            .env("PWD", &workspace);
        if tracing::enabled!(Level::DEBUG) {
            command.arg("--verbose");
        }
        // Until the supervisor has hidden its memory, another run's agent can read its environment.
        for name in variables::WITHHELD {
            command.env_remove(name);
        }
        // The supervisor never uses its stdout. Giving it the locked file there makes the lock last
        // exactly as long as the process.
        command.stdin(Stdio::piped()).stdout(run_lock);
        let mut supervisor = self.reaper.spawn(&mut command)?;
        let mut stdin = supervisor
            .child
            .stdin
            .take()
            .context("the supervisor has no stdin")?;
        debug!(run = %launch.run_id, pid = supervisor.child.id(), "started a supervisor");
        let mut supervisors = lock(&self.supervisors);
        supervisors.retain(|supervisor| supervisor.status().is_none());
        supervisors.push(supervisor);
        Ok(Admission::Started(tokio::task::spawn_blocking(move || {
            stdin.write_all(&order)
        })))
    }

    /// Counts the locks that are held, and deletes the rest.
    fn live_runs(&self) -> anyhow::Result<usize> {
        let mut live = 0;
        for file in fs::read_dir(self.folder.join(RUNS))?.flatten() {
            match FileLock::try_take(&file.path())? {
                Some(_free) => fs::remove_file(file.path())?,
                None => live += 1,
            }
        }
        Ok(live)
    }

    /// Sends SIGTERM to the supervisors that this process started, and waits for them.
    pub async fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
        let exits: Vec<_> = lock(&self.supervisors)
            .iter()
            .inspect(|supervisor| supervisor.terminate())
            .map(Process::exited)
            .collect();
        futures_util::future::join_all(exits).await;
    }

    /// Deletes the folders and logs of the threads that have been idle for `limit`, from now on.
    pub async fn delete_idle(self: Arc<Self>, limit: Duration) {
        let config = self.settings.config.parse().unwrap_or_default();
        let sweep = Sweep {
            folder: &self.folder,
            config: &config,
            limit,
        };
        let mut said = HashSet::new();
        loop {
            // The sweep is not async, so no launch can come between its checks and its renames.
            let mut problems = sweep.move_to_trash(SystemTime::now());
            let folder = self.folder.clone();
            let emptied = tokio::task::spawn_blocking(move || idle::empty_trash(&folder));
            problems.extend(emptied.await.unwrap_or_default());
            for problem in problems.iter().map(|problem| format!("{problem:#}")) {
                if said.insert(problem.clone()) {
                    say(format_args!("warning: {problem}"));
                }
            }
            tokio::time::sleep((limit / 4).clamp(SHORTEST_SWEEP, LONGEST_SWEEP)).await;
        }
    }

    /// Delivers the spools that supervisors kept because the coordinator was away.
    pub async fn resend_spools(self: Arc<Self>) {
        // The coordinator has refused these, so they are not tried again.
        let mut hopeless = Vec::new();
        loop {
            let folders = fs::read_dir(self.folder.join(SPOOLS))
                .into_iter()
                .flatten()
                .flatten();
            for folder in folders.map(|folder| folder.path()) {
                if hopeless.contains(&folder) {
                    continue;
                }
                match kept_spool::resend(&folder, 2 * Doubt::HOLD)
                    .await
                    .map_err(|error| format!("{error:#}"))
                {
                    Ok(Some(Delivery::Done)) => say(format_args!("sent {}", folder.display())),
                    Ok(None | Some(Delivery::Stuck(_))) => {}
                    Ok(Some(Delivery::Refused(why))) | Err(why) => {
                        say(format_args!("cannot send {}: {why}", folder.display()));
                        hopeless.push(folder);
                    }
                }
            }
            tokio::time::sleep(RESEND_INTERVAL).await;
        }
    }
}
