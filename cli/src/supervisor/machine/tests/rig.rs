//! Runs the machine on a virtual clock, with fake processes in place of the event loop.

use std::time::Duration;

use runwarden::protocol::{Limit, Timestamp};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    agents::{Agent, Cli, Conversation, Format, PromptSource, Stdin, Wiring},
    checkpoint::{Moment, Opened, Progress},
    config::Config,
    events::check,
    process::{CommandLine, Status, Stream},
    supervisor::{
        machine::{Ending, Halt, Input, Machine, Output, Plan, Started, Storage, ending::Stop},
        stages,
    },
};

pub const GRACE: u64 = 30_000;
pub const TEARDOWN: u64 = 10_000;
pub const COLLECT: u64 = 300_000;
const MESSAGES: &str = r#"[{"role":"user","content":"one"},{"role":"assistant","content":"done"},{"role":"user","content":"two"}]"#;

/// The signal that it takes to end the fake child.
#[derive(Clone, Copy, PartialEq)]
pub enum DiesOf {
    Sigterm,
    Sigkill,
    Nothing,
}

pub struct Rig {
    machine: Machine<'static>,
    began: Instant,
    now: Instant,
    is_child_alive: bool,
    lines: Vec<u8>,
    /// Where in `lines` the late events begin, in a run that collects.
    terminal_end: Option<usize>,
    pub dies_of: DiesOf,
    pub can_start: bool,
    /// Whether restoring, the baseline, the record and the uploads wait for the test to answer them.
    pub is_slow: bool,
    pub open_calls: usize,
    /// What waits in the child's stdout.
    pub unread: &'static str,
    pub has_forgotten: bool,
    pub said: Vec<String>,
    /// What was asked of the coordinator and the relay, in order.
    pub requests: Vec<String>,
    /// What was started in the foreground, in order.
    pub started: Vec<CommandLine>,
    pub stdin: Vec<Stdin>,
    pub warnings: Vec<String>,
    pub saved: Vec<Conversation>,
    pub progress: Vec<Progress>,
    pub is_watched: bool,
    /// The steps of the teardown and of the work on files, each with its time in milliseconds.
    pub teardown: Vec<(&'static str, u64)>,
    pub finish: Option<(Ending, Option<u64>)>,
}

pub fn plan(format: Format, config: &str) -> Plan<'static> {
    let agent = match format {
        Format::Claude => Agent::Known {
            cli: Cli::Claude,
            args: vec!["--one-way".into()],
        },
        _ => Agent::Shell {
            line: "agent".to_owned(),
            format,
        },
    };
    let config = toml::from_str::<Config>(config).unwrap();
    Plan {
        thread_id: "t".to_owned(),
        run_id: "r".to_owned(),
        id_prefix: "id".to_owned(),
        stages: stages::from_config(&config),
        handover: stages::handover(&config, Limit::After(Duration::from_millis(COLLECT))),
        storage: Storage::Ready,
        epoch: (Instant::now(), Timestamp::default()),
        briefing: None,
        has_budget: false,
        agent: Box::leak(Box::new(agent)),
        wiring: Wiring::example(),
        task: &PromptSource::Messages,
        messages: MESSAGES,
        resume: None,
        remembers_conversation: false,
        lost_conversation: None,
        has_inbox: false,
        bad_variable: None,
        grace: Duration::from_millis(GRACE),
        teardown_timeout: Duration::from_millis(TEARDOWN),
    }
}

impl Rig {
    pub fn queued(plan: Plan<'static>) -> Self {
        let now = Instant::now();
        Self {
            machine: Machine::new(plan),
            began: now,
            now,
            is_child_alive: false,
            lines: Vec::new(),
            terminal_end: None,
            dies_of: DiesOf::Sigterm,
            can_start: true,
            is_slow: false,
            progress: Vec::new(),
            is_watched: false,
            open_calls: 0,
            unread: "",
            has_forgotten: false,
            said: Vec::new(),
            requests: Vec::new(),
            started: Vec::new(),
            stdin: Vec::new(),
            warnings: Vec::new(),
            saved: Vec::new(),
            teardown: Vec::new(),
            finish: None,
        }
    }

    pub fn begun(plan: Plan<'static>) -> Self {
        let mut rig = Self::queued(plan);
        rig.give(Input::LeftQueue);
        rig
    }

    pub fn working(format: Format) -> Self {
        Self::begun(plan(format, ""))
    }

    pub fn give(&mut self, input: Input<'_>) {
        self.machine.handle(self.now, input);
        while let Some(output) = self.machine.poll_output() {
            assert!(self.finish.is_none(), "{output:?} came after the finish");
            for answer in self.perform(output) {
                self.machine.handle(self.now, answer);
            }
        }
    }

    fn perform(&mut self, output: Output) -> Vec<Input<'static>> {
        match output {
            Output::Record(lines) => self.lines.extend(lines),
            Output::Warn { code, .. } if code == "agent.one_way" => {}
            Output::Warn { code, .. } => self.warnings.push(code),
            Output::StartStage(_)
            | Output::StartFinish(_)
            | Output::StartAgent { .. }
            | Output::StartBackground(_)
                if !self.can_start =>
            {
                return vec![Input::StartFailed("no such file".to_owned())];
            }
            Output::StartStage(line) | Output::StartAgent { line, .. } => {
                self.started.push(line);
                self.is_child_alive = true;
            }
            Output::StartFinish(line) => {
                self.note("finish");
                self.started.push(line);
                self.is_child_alive = true;
            }
            Output::OpenFolder { recalled } => {
                let opened = Opened {
                    resume: recalled,
                    ..Opened::default()
                };
                return self.answer(Input::FolderOpened(Box::new(opened)));
            }
            Output::TakeBaseline => {
                self.note("baseline");
                return self.answer(Input::BaselineTaken);
            }
            Output::AwaitRecordedEnd => {
                self.note("terminal");
                self.terminal_end = Some(self.lines.len());
                return self.answer(Input::EndRecorded(None));
            }
            Output::UploadArtifacts => {
                self.note("artifacts");
                return self.answer(Input::ArtifactsUploaded);
            }
            Output::SaveCheckpoint(moment) => {
                self.note(match moment {
                    Moment::Interval => "checkpoint",
                    Moment::End => "last checkpoint",
                });
                return self.answer(Input::CheckpointSaved);
            }
            Output::AbandonCheckpoint => self.note("abandon"),
            Output::NoteProgress(progress) => self.progress.push(progress),
            Output::WatchProcesses => self.is_watched = true,
            Output::StartBackground(_) => {
                let started = Started {
                    pid: 7,
                    log: "log".to_owned(),
                    reused: false,
                };
                return vec![Input::BackgroundStarted(started)];
            }
            Output::KillStage => return self.send(libc::SIGKILL, Input::StageKilled),
            Output::ReleaseStage { .. } => self.is_child_alive = false,
            Output::Stdin(action) => self.stdin.push(action),
            Output::SaveConversation(conversation) => self.saved.push(conversation),
            Output::ForgetConversation => self.has_forgotten = true,
            Output::Drain => {
                let bytes = std::mem::take(&mut self.unread).as_bytes();
                return vec![Input::Wrote(Stream::Stdout, bytes), Input::Drained];
            }
            Output::TerminateAll => {
                self.note("SIGTERM");
                return self.send(libc::SIGTERM, Input::AllGone);
            }
            Output::KillAll => {
                self.note("SIGKILL");
                return self.send(libc::SIGKILL, Input::AllGone);
            }
            Output::ListSurvivors => return vec![Input::Survivors(vec!["agent".to_owned()])],
            Output::CloseRelay { .. } => {
                self.note("relay");
                let open_calls = self.open_calls;
                return vec![Input::RelayClosed { open_calls }];
            }
            Output::Finish { ending, deliver_by } => {
                self.finish = Some((ending, deliver_by.map(|time| self.since_start(time))));
            }
            Output::FetchMessages { after } => self.requests.push(format!("fetch after {after}")),
            Output::PostPrompt(number, _) => self.requests.push(format!("post {}", number.0)),
            Output::WithdrawCall(id) => self.requests.push(format!("withdraw {id}")),
            Output::CancelCalls => self.requests.push("cancel calls".to_owned()),
            Output::Say(text) => self.said.push(text),
            Output::FetchCode | Output::AwaitPort(_) | Output::AbandonErrand => {}
        }
        Vec::new()
    }

    fn answer(&self, input: Input<'static>) -> Vec<Input<'static>> {
        Vec::from_iter((!self.is_slow).then_some(input))
    }

    pub fn steps(&self) -> Vec<&'static str> {
        self.teardown.iter().map(|(step, _)| *step).collect()
    }

    /// Signals the child. The answer is `gone`, unless the child survives.
    fn send(&mut self, signal: i32, gone: Input<'static>) -> Vec<Input<'static>> {
        match (self.is_child_alive, self.dies_of, signal) {
            (false, ..) => vec![gone],
            (true, DiesOf::Nothing, _) | (true, DiesOf::Sigkill, libc::SIGTERM) => Vec::new(),
            _ => {
                self.is_child_alive = false;
                vec![Input::Exited(Status::Signal(signal)), gone]
            }
        }
    }

    fn note(&mut self, step: &'static str) {
        self.teardown.push((step, self.since_start(self.now)));
    }

    fn since_start(&self, time: Instant) -> u64 {
        (time - self.began).as_millis() as u64
    }

    pub fn waits(&mut self, milliseconds: u64) {
        let end = self.now + Duration::from_millis(milliseconds);
        while let Some(due) = self.machine.poll_timeout().filter(|due| *due <= end) {
            self.now = self.now.max(due);
            self.give(Input::Timeout);
            assert_ne!(
                self.machine.poll_timeout(),
                Some(due),
                "the loop would spin"
            );
        }
        self.now = end;
    }

    pub fn prints(&mut self, line: Value) {
        self.writes(Stream::Stdout, &format!("{line}\n"));
    }

    pub fn writes(&mut self, stream: Stream, text: &str) {
        self.give(Input::Wrote(stream, text.as_bytes()));
    }

    pub fn exits(&mut self, status: Status) {
        if std::mem::take(&mut self.is_child_alive) {
            self.give(Input::Exited(status));
            // The teardown may have been waiting for it.
            self.give(Input::AllGone);
        }
    }

    pub fn relay_is_busy(&mut self, is_busy: bool) {
        let idle_since = (!is_busy).then_some(self.now);
        self.give(Input::RelayChanged { idle_since });
    }

    pub fn stop(&mut self, code: &str, grace: u64) {
        self.give(Input::Halt(Halt::Stop(Stop {
            code: Some(code.to_owned()),
            reason: "enough".to_owned(),
            grace: Some(Duration::from_millis(grace)),
        })));
    }

    /// The error's code, if the run failed, and the supervisor's exit code.
    pub fn outcome(&self) -> (Option<&str>, u8) {
        let (ending, _) = self.finish.as_ref().expect("the run has not ended");
        (
            ending.conclusion.error().map(|error| &*error.code),
            ending.exit_code,
        )
    }

    pub fn events(&self) -> Vec<Value> {
        let events = serde_json::Deserializer::from_slice(&self.lines).into_iter();
        events.map(Result::unwrap).collect()
    }

    /// The names of the steps that are open, as the watchdog would see them.
    pub fn open_steps(&self) -> Vec<Value> {
        let mut open = Vec::new();
        for event in self.events() {
            match event["type"].as_str() {
                Some("STEP_STARTED") => open.push(event["stepName"].clone()),
                Some("STEP_FINISHED") => open.retain(|name| *name != event["stepName"]),
                _ => {}
            }
        }
        open
    }

    /// The terminal event, once the whole log has been checked to be valid.
    pub fn terminal_event(&self) -> Value {
        assert_eq!(self.events()[0]["type"], "RUN_STARTED");
        let first_end = self.lines.iter().position(|byte| *byte == b'\n').unwrap();
        let end = self.terminal_end.unwrap_or(self.lines.len());
        check::log(&self.lines[first_end + 1..end]).pop().unwrap()
    }
}
