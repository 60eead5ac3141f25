//! Feeds the lifecycle's [`Machine`] and carries out its outputs. It decides nothing itself.

use std::{
    future::{pending, ready},
    process::{Command, Stdio},
    sync::Arc,
};

use futures_util::{
    FutureExt, StreamExt,
    future::{Fuse, LocalBoxFuture},
    stream::FuturesUnordered,
};
use runwarden::protocol::SecretValues;
use tokio::time::Instant;

use super::{
    background::{self, BackgroundCommands},
    child::{Child, News},
    claim::Claim,
    environment::Environment,
    job::Job,
    machine::{Counts, Ending, Heard, Input, Machine, Output},
    memory::Memory,
    workspace::Workspace,
};
use crate::{
    agents::{Conversation, Format},
    files,
    link::FLUSH_INTERVAL,
    process::{CommandLine, Drain, Interrupts, Sampler, Tree},
    relay::Relay,
    sync::until,
    terminal::say,
};

/// Something that takes time, and then has an input for the machine. Once done, it is never ready again.
type Pending<'a> = Fuse<LocalBoxFuture<'a, Input<'static>>>;

pub struct EventLoop<'a> {
    machine: Machine<'a>,
    job: &'a Job,
    claim: &'a Claim,
    workspace: &'a Workspace,
    environment: Environment,
    tree: Arc<Tree>,
    background: BackgroundCommands,
    child: Option<Child>,
    /// Set while the agent works.
    sampler: Option<Sampler>,
    /// `None` once it is closing.
    relay: Option<Relay>,
    /// The slow thing that the machine last asked for. Asking for another abandons it.
    errand: Pending<'a>,
    /// Waits for the coordinator to stop the run, or for the link or the spool to fail.
    halt: Pending<'a>,
    /// Waits for the coordinator to want nothing more of a run that collects.
    dismissal: Pending<'a>,
    /// The checkpoint that is being saved.
    saving: Pending<'a>,
    /// The requests to the coordinator that are under way.
    requests: FuturesUnordered<LocalBoxFuture<'a, Option<Input<'static>>>>,
    /// The counts that the machine was last told.
    counts: Counts,
    /// What [`Output::Finish`] brought.
    finish: Option<(Ending, Option<Instant>)>,
}

impl<'a> EventLoop<'a> {
    pub fn new(
        machine: Machine<'a>,
        job: &'a Job,
        claim: &'a Claim,
        workspace: &'a Workspace,
        tree: Arc<Tree>,
        relay: Relay,
        secrets: SecretValues,
    ) -> Self {
        let journal = Arc::clone(claim.journal());
        Self {
            machine,
            job,
            claim,
            workspace,
            environment: Environment {
                secrets,
                config_folder: job.config.folder(),
                metadata: claim.record().metadata.as_str().to_owned(),
                relay_url: relay.url.clone(),
                relay_token: relay.token.clone(),
                given_folder: None,
            },
            background: BackgroundCommands::new(
                &job.state,
                &job.instance,
                Arc::clone(&tree),
                journal,
            ),
            tree,
            child: None,
            sampler: None,
            relay: Some(relay),
            errand: claim
                .left_queue()
                .map(|()| Input::LeftQueue)
                .boxed_local()
                .fuse(),
            halt: claim.halted().map(Input::Halt).boxed_local().fuse(),
            dismissal: if job.config.collects() {
                claim
                    .dismissed()
                    .map(|()| Input::Dismissed)
                    .boxed_local()
                    .fuse()
            } else {
                Fuse::terminated()
            },
            saving: Fuse::terminated(),
            requests: FuturesUnordered::new(),
            counts: Counts::default(),
            finish: None,
        }
    }

    /// Returns how the run ended, and until when to try to deliver that.
    pub async fn run(mut self, interrupts: &mut Interrupts) -> (Ending, Option<Instant>) {
        loop {
            self.carry_out();
            if let Some(finish) = self.finish.take() {
                return finish;
            }
            self.feed(interrupts).await;
        }
    }

    /// Waits for one input, and gives it to the machine. Output comes last in the order, so that a
    /// flood of it cannot keep anything else waiting.
    async fn feed(&mut self, interrupts: &mut Interrupts) {
        let input = tokio::select! {
            biased;
            input = &mut self.halt => input,
            number = interrupts.next() => Input::signal(number),
            input = &mut self.dismissal => input,
            input = &mut self.errand => input,
            input = &mut self.saving => input,
            busy = processes_change(&mut self.sampler, &self.tree) => Input::ProcessesChanged { busy },
            counts = self.claim.counts(self.counts) => {
                self.counts = counts;
                Input::Heard(Heard::Counts(counts))
            }
            Some(reply) = self.requests.next() => match reply {
                Some(input) => input,
                None => return,
            },
            () = until(self.machine.poll_timeout()) => return self.machine.handle(Instant::now(), Input::Timeout),
            idle_since = relay_change(&mut self.relay) => {
                return self.machine.handle(Instant::now(), Input::RelayChanged { idle_since });
            }
            news = child_news(&mut self.child, self.claim) => match news {
                News::Wrote(stream, bytes) => return self.machine.handle(Instant::now(), Input::Wrote(stream, bytes)),
                News::Exited(status) => Input::Exited(status),
                News::StdinClosed => Input::StdinClosed,
            },
        };
        // The machine may now judge the child, so it must first hear all that the child has done.
        self.drain_child();
        if !matches!(input, Input::Halt(_))
            && let Some(status) = self.child.as_mut().and_then(Child::take_exit)
        {
            self.machine.handle(Instant::now(), Input::Exited(status));
        }
        self.machine.handle(Instant::now(), input);
    }

    fn drain_child(&mut self) {
        let drain = &mut Drain::default();
        while let Some((stream, bytes)) = self
            .child
            .as_mut()
            .and_then(|child| child.read_buffered(drain))
        {
            self.machine
                .handle(Instant::now(), Input::Wrote(stream, bytes));
            self.carry_out();
        }
    }

    fn carry_out(&mut self) {
        while let Some(output) = self.machine.poll_output() {
            if let Some(input) = self.perform(output) {
                self.machine.handle(Instant::now(), input);
            }
        }
    }

    /// Returns the machine's next input, if that is known at once.
    fn perform(&mut self, output: Output) -> Option<Input<'static>> {
        let tree = Arc::clone(&self.tree);
        let requests = self.claim.requests();
        let workspace = self.workspace;
        match output {
            Output::Record(lines) => self.claim.journal().write(lines),
            Output::Warn { code, message } => self.claim.journal().warn(&code, &message),
            Output::Say(text) => say(text),
            Output::StartStage(line) => return self.spawn(self.environment.stage(line)),
            Output::StartFinish(line) => return self.spawn(self.environment.finish(line)),
            Output::OpenFolder { recalled } => {
                let opened = workspace.open(recalled).map(Box::new);
                self.start_errand(opened.map(Input::FolderOpened));
            }
            Output::TakeBaseline => {
                self.start_errand(workspace.take_baseline().map(|()| Input::BaselineTaken));
            }
            Output::NoteProgress(progress) => workspace.note(progress),
            Output::SaveCheckpoint(moment) => {
                let saved = workspace.save(moment).map(|()| Input::CheckpointSaved);
                self.saving = saved.boxed_local().fuse();
            }
            Output::AbandonCheckpoint => self.saving = Fuse::terminated(),
            Output::AwaitRecordedEnd => {
                self.start_errand(self.claim.recorded_end().map(Input::EndRecorded));
            }
            Output::UploadArtifacts => {
                self.start_errand(workspace.upload().map(|()| Input::ArtifactsUploaded));
            }
            Output::WatchProcesses => {
                let agent = self.child.as_ref()?.family().clone();
                let is_plain = self.job.agent.format() == Format::Lines;
                self.sampler = Some(Sampler::new(Instant::now(), agent, is_plain));
            }
            Output::StartAgent {
                line,
                inherits_stdin,
            } => {
                let mut command = match self.environment.agent(line) {
                    Ok(command) => command,
                    Err(error) => return Some(Input::StartFailed(format!("{error:#}"))),
                };
                command.stdin(if inherits_stdin {
                    Stdio::inherit()
                } else {
                    Stdio::piped()
                });
                return self.spawn(command);
            }
            Output::StartBackground(settings) => {
                let command = self.environment.stage(CommandLine::shell(&settings.line));
                return Some(match self.background.start(settings, command) {
                    Ok(started) => Input::BackgroundStarted(started),
                    Err(error) => Input::StartFailed(format!("{error:#}")),
                });
            }
            Output::AwaitPort(port) => {
                self.start_errand(background::port_open(port).map(|()| Input::PortOpen));
            }
            Output::KillStage => {
                let family = self.child.as_ref()?.family().clone();
                self.start_errand(async move {
                    tree.kill(Some(&family)).await;
                    Input::StageKilled
                });
            }
            Output::ReleaseStage { log } => {
                let open_log = || Some(self.background.open_log(log).ok()?.0);
                self.child.take()?.release(open_log);
            }
            Output::AbandonErrand => self.errand = Fuse::terminated(),
            Output::Stdin(action) => self.child.as_mut()?.apply(action),
            Output::SaveConversation(conversation) => self.save(conversation),
            Output::ForgetConversation => {
                let _ = std::fs::remove_file(self.job.conversation_file.as_ref()?);
            }
            // `feed` drains the child before it gives the answer to any errand.
            Output::Drain => self.start_errand(ready(Input::Drained)),
            Output::FetchCode => {
                self.request(requests.recorded_code().map(Input::RecordedCode).map(Some))
            }
            Output::FetchMessages { after } => self.hear(requests.messages(after).map(Heard::Page)),
            Output::PostPrompt(number, mut call) => {
                let journal = self.claim.journal();
                call.args = journal.mask_json(&call.args);
                call.name = call.name.map(|name| journal.mask_text(&name));
                let reply = requests.post_prompt(number, call);
                self.hear(reply.map(move |reply| Heard::Reply(number, Box::new(reply))));
            }
            Output::WithdrawCall(id) => self.request(requests.withdraw_call(id).map(|()| None)),
            Output::CancelCalls => self.relay.as_ref()?.cancel_all(),
            Output::TerminateAll => {
                self.background.stop_watching();
                self.sampler = None;
                self.start_errand(async move {
                    tree.terminate().await;
                    Input::AllGone
                });
            }
            Output::KillAll => {
                let exited = self.child.as_ref().map(Child::exited);
                self.start_errand(async move {
                    tree.kill(None).await;
                    // A dead child is gone from the process table before its exit has been collected.
                    if let Some(exited) = exited {
                        exited.await;
                    }
                    Input::AllGone
                });
            }
            Output::ListSurvivors => return Some(Input::Survivors(tree.survivors())),
            Output::CloseRelay { patience } => {
                let closed = self.relay.take()?.close(patience);
                self.start_errand(closed.map(|open_calls| Input::RelayClosed { open_calls }));
            }
            Output::Finish { ending, deliver_by } => self.finish = Some((ending, deliver_by)),
        }
        None
    }

    fn start_errand(&mut self, errand: impl Future<Output = Input<'static>> + 'a) {
        self.errand = errand.boxed_local().fuse();
    }

    fn request(&self, request: impl Future<Output = Option<Input<'static>>> + 'a) {
        self.requests.push(request.boxed_local());
    }

    fn hear(&self, request: impl Future<Output = Heard> + 'a) {
        self.request(request.map(|heard| Some(Input::Heard(heard))));
    }

    fn spawn(&mut self, command: Command) -> Option<Input<'static>> {
        self.child = None;
        let flush_interval = self.job.tuning.flush_interval.unwrap_or(FLUSH_INTERVAL);
        match Child::spawn(command, &self.tree, flush_interval) {
            Ok(child) => self.child = Some(child),
            Err(error) => return Some(Input::StartFailed(error.to_string())),
        }
        None
    }

    fn save(&self, conversation: Conversation) {
        if let Some(file) = &self.job.conversation_file
            && let Err(error) = files::save(file, &Memory::new(&self.job.agent, conversation))
        {
            self.claim
                .journal()
                .warn("conversation.unsaved", &format!("{error:#}"));
        }
    }
}

async fn relay_change(relay: &mut Option<Relay>) -> Option<Instant> {
    let Some(relay) = relay else {
        return pending().await;
    };
    relay.changed().await;
    relay.idle_since()
}

async fn processes_change(sampler: &mut Option<Sampler>, tree: &Tree) -> bool {
    match sampler {
        Some(sampler) => sampler.changed(tree).await,
        None => pending().await,
    }
}

async fn child_news<'c>(child: &'c mut Option<Child>, claim: &Claim) -> News<'c> {
    match child {
        Some(child) => child.next(claim.journal()).await,
        None => pending().await,
    }
}
