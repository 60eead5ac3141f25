//! What happens before the agent: hooks, package installs and commands.

use std::{
    fs::File,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use runwarden::protocol::{Json, Limit};
use serde_json::json;
use tokio::{
    net::TcpStream,
    time::{Instant, sleep, timeout},
};

use super::{
    command::{program, shell},
    ending::{Failure, LIMIT_REACHED, quote},
    kept,
    work::{Progress, Work},
};
use crate::{
    config, files,
    output::{Reader, clip},
    process::{self, Status},
    sync::{self, until},
    variables::{self, Seconds},
};

const PORT_POLL: Duration = Duration::from_millis(50);

pub struct Stages<'w, 'j> {
    pub work: &'w mut Work<'j>,
    pub metadata: &'w Json,
    /// The folder for output that stays out of the log.
    pub logs: &'w Path,
}

/// A stage in the foreground.
struct Stage<'a> {
    /// The start of its error codes, and the name of its log file.
    kind: &'a str,
    title: &'a str,
    command: Command,
    limit: Limit,
    /// How to give it longer.
    setting: &'a str,
}

impl Stages<'_, '_> {
    pub async fn run(mut self) -> Result<(), Failure> {
        let config = &self.work.job.config;
        if let Some(line) = &config.setup {
            self.hook("setup", shell(line, config), variables::SETUP_TIMEOUT)
                .await?;
        }
        if !config.mcp_packages.is_empty() {
            let mut npm = program("npm", config);
            npm.args(["install", "--global", "--no-audit", "--no-fund", "--"])
                .args(&config.mcp_packages);
            if let Err(failure) = self
                .hook("mcp_packages", npm, variables::MCP_INSTALL_TIMEOUT)
                .await
            {
                let how = if failure.code.ends_with("_timeout") {
                    "timeout"
                } else {
                    "failed"
                };
                self.warn(&format!("mcp.packages_install_{how}"), &failure.message);
            }
        }
        if let Some(line) = &config.start {
            self.hook("start", shell(line, config), variables::START_TIMEOUT)
                .await?;
        }
        for (index, command) in config.commands.iter().enumerate() {
            self.command(index + 1, command).await?;
        }
        Ok(())
    }

    fn warn(&mut self, code: &str, message: &str) {
        self.work.record();
        self.work.journal.warn(code, message);
    }

    fn limit(&mut self, variable: Seconds) -> Duration {
        let (limit, warning) = variable.read();
        if let Some(warning) = warning {
            self.warn(variables::INVALID, &warning);
        }
        limit
    }

    async fn hook(
        &mut self,
        name: &str,
        command: Command,
        variable: Seconds,
    ) -> Result<(), Failure> {
        let stage = Stage {
            kind: name,
            title: name,
            command,
            limit: Limit::After(self.limit(variable)),
            setting: variable.name,
        };
        self.work.events.start_step(name);
        let result = self.foreground(stage).await;
        self.work.events.end_step(name);
        result
    }

    async fn command(&mut self, number: usize, settings: &config::Command) -> Result<(), Failure> {
        let title = format!("command {number}: {}", clip(settings.run.trim(), 200));
        let command = shell(&settings.run, &self.work.job.config);
        self.work.events.start_step(&title);
        if settings.background {
            let started = self.background(number, &title, command, settings);
            started.map_err(|error| {
                Failure::own("spawn_failed", format!("cannot start {title}: {error:#}"))
            })?;
        } else {
            let (kind, limit, setting) = ("command", settings.limit(), "its `timeout`");
            self.foreground(Stage {
                kind,
                title: &title,
                command,
                limit,
                setting,
            })
            .await?;
        }
        self.work.record();
        if let Some(port) = settings.port {
            let limit = self.limit(variables::PORT_TIMEOUT);
            if timeout(limit, listening(port.get())).await.is_err() {
                let message = format!(
                    "port {port} was not open {} after {title}",
                    Limit::After(limit)
                );
                self.warn("port_readiness.timeout", &message);
            }
        }
        self.work.events.end_step(&title);
        Ok(())
    }

    async fn foreground(&mut self, mut stage: Stage<'_>) -> Result<(), Failure> {
        let Stage {
            kind,
            title,
            limit,
            setting,
            ..
        } = stage;
        stage
            .command
            .env(variables::METADATA, self.metadata.as_str());
        let spawned = self
            .work
            .spawn(&mut stage.command, Reader::for_stage(), false);
        let unstarted =
            |error| Failure::own("spawn_failed", format!("cannot start {title}: {error}"));
        let family = spawned.map_err(unstarted)?.family.clone();
        let deadline = limit.duration().map(|limit| Instant::now() + limit);
        let status = loop {
            tokio::select! {
                biased;
                () = until(deadline) => break None,
                progress = self.work.progress() => if let Progress::Exited(status) = progress {
                    break Some(status);
                }
            }
        };
        if status.is_none() {
            let _ = timeout(
                self.work.job.tuning.teardown_timeout,
                self.work.tree.kill(Some(&family)),
            )
            .await;
        }
        let mut output = String::new();
        if let Some(ended) = self.work.release() {
            ended.reader.tail().clone_into(&mut output);
            if !ended.pipes.is_closed() {
                tokio::spawn(
                    ended
                        .pipes
                        .divert(self.log_file(kind).ok().map(|(file, _)| file)),
                );
            }
        }
        let (how, message, exit_code) = match status {
            Some(Status::SUCCESS) => return Ok(()),
            Some(status) => ("failed", format!("{title} {status}"), status.shell_code()),
            None => (
                "timeout",
                format!("{title} was killed after {limit}, the limit that {setting} sets"),
                LIMIT_REACHED,
            ),
        };
        let (code, message) = (format!("{kind}_{how}"), quote(message, &output));
        Err(Failure {
            code,
            message,
            exit_code,
        })
    }

    fn background(
        &mut self,
        number: usize,
        title: &str,
        mut command: Command,
        settings: &config::Command,
    ) -> anyhow::Result<()> {
        let note = kept::Note::of(&self.work.job.state, number, &settings.run)?;
        if let Some(server) = settings.keep.then(|| note.running()).flatten() {
            let value = json!({"pid": server.family.pid(), "log": server.log, "reused": true});
            self.work.events.custom("supervisor.background", value);
            return Ok(());
        }
        let (file, path) = self.log_file(&format!("command-{number}"))?;
        command
            .env(variables::METADATA, self.metadata.as_str())
            .stdout(file.try_clone()?)
            .stderr(file);
        if !settings.keep {
            process::end_with_parent(&mut command);
        }
        let (process, family) = self.work.tree.spawn(&mut command)?;
        let path = path.to_string_lossy().into_owned();
        if settings.keep {
            note.save(&kept::Server {
                family: family.clone(),
                log: path.clone(),
            })?;
            self.work.tree.keep(family.clone());
        }
        self.work.events.custom(
            "supervisor.background",
            json!({"pid": process.child.id(), "log": path}),
        );
        let (tree, journal) = (Arc::clone(&self.work.tree), Arc::clone(&self.work.journal));
        let (title, limit) = (title.to_owned(), settings.limit());
        let deadline = limit.duration().map(|limit| Instant::now() + limit);
        self.work.watchers.push(sync::spawn(async move {
            tokio::select! {
                () = until(deadline) => {}
                status = process.exited() => {
                    if status != Status::SUCCESS {
                        journal.warn("command.exited", &format!("{title} {status}; its output is in {path}"));
                    }
                    // What it started is under the same limit.
                    until(deadline).await;
                }
            }
            if tree.has_members(&family) {
                journal.warn("command.timeout", &format!("{title} was killed after {limit}"));
                tree.kill(Some(&family)).await;
            }
        }));
        Ok(())
    }

    fn log_file(&self, name: &str) -> anyhow::Result<(File, PathBuf)> {
        files::create_folder(self.logs)?;
        let path = self.logs.join(format!("{name}.log"));
        Ok((files::append(&path)?, path))
    }
}

async fn listening(port: u16) {
    for address in [
        IpAddr::from(Ipv4Addr::LOCALHOST),
        Ipv6Addr::LOCALHOST.into(),
    ]
    .into_iter()
    .cycle()
    {
        if TcpStream::connect((address, port)).await.is_ok() {
            return;
        }
        sleep(PORT_POLL / 2).await;
    }
}
