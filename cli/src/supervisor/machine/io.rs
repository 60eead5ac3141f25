//! The lifecycle's inputs and outputs.

use std::time::Duration;

use runwarden::protocol::{Ack, AgentCall, AgentCallReply, Inbox, Limit, Status as Outcome};
use serde::Serialize;
use tokio::time::Instant;

use super::{ending::Ending, halt::Halt, plan::Background};
use crate::{
    agents::{Conversation, Stdin},
    checkpoint::{Moment, Opened, Progress},
    process::{CommandLine, Status, Stream},
};

/// "The child" is the process in the foreground: a stage, the agent, or `finish`.
pub enum Input<'a> {
    LeftQueue,
    Halt(Halt),
    /// The coordinator wants nothing more of this run: it was cancelled by force, or deleted.
    Dismissed,
    FolderOpened(Box<Opened>),
    BaselineTaken,
    /// The agent's commands have become busy, or idle.
    ProcessesChanged {
        busy: bool,
    },
    /// A save is over, however it went.
    CheckpointSaved,
    /// `None` if the record could not be read.
    EndRecorded(Option<RecordedEnd>),
    /// Each artifact has been uploaded, or has had its warning.
    ArtifactsUploaded,
    /// The code of the error in the run's record, if it has one and could be read.
    RecordedCode(Option<String>),
    /// The machine's deadline has come.
    Timeout,
    /// The child wrote these bytes.
    Wrote(Stream, &'a [u8]),
    /// All that the child had written has been passed in.
    Drained,
    /// The child has exited, and all that it wrote has been passed in.
    Exited(Status),
    /// A write to the child's stdin has failed.
    StdinClosed,
    Heard(Heard),
    /// What the machine last asked to start could not be started, for this reason.
    StartFailed(String),
    BackgroundStarted(Started),
    PortOpen,
    StageKilled,
    /// A call through the relay has opened or closed. `idle_since` is `None` while any is open.
    RelayChanged {
        idle_since: Option<Instant>,
    },
    /// No descendant is left, except those that are kept.
    AllGone,
    /// The names of the descendants that are still alive.
    Survivors(Vec<String>),
    RelayClosed {
        open_calls: usize,
    },
}

impl Input<'_> {
    pub fn signal(number: i32) -> Self {
        Self::Halt(Halt::Signal(number))
    }
}

/// What the record says once the coordinator has the terminal event.
#[derive(Clone, Copy)]
pub struct RecordedEnd {
    pub outcome: Outcome,
    /// The `collect` limit, which may have been changed since the claim.
    pub collect: Limit,
}

/// What the coordinator has said about messages and prompts. An error is a refusal for good.
pub enum Heard {
    Counts(Counts),
    Page(Result<Inbox, String>),
    Reply(PromptNumber, Box<Result<AgentCallReply, String>>),
}

/// Names one prompt among all of this supervisor's, even if the agent is started again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PromptNumber(pub u64);

/// The numbers in an ack that rise when there is something to ask the coordinator for.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub messages: u32,
    pub wakeups: u32,
}

impl Counts {
    pub fn of(ack: &Ack) -> Self {
        Self {
            messages: ack.messages.unwrap_or(0),
            wakeups: ack.wakeups.unwrap_or(0),
        }
    }
}

/// A background command that is running. This is the value of a `supervisor.background` event.
#[derive(Serialize)]
pub struct Started {
    pub pid: i32,
    /// The file that its output goes to.
    pub log: String,
    /// Whether it is left from an earlier run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reused: bool,
}

/// Something for the event loop to do.
///
/// An *errand* is an output that takes time, and is answered by an input when it is done. Only one
/// is under way at a time: asking for another abandons the one before. A *request* goes to the
/// coordinator, and any number may be under way.
#[derive(Debug)]
pub enum Output {
    /// Add these events, one on each line, to the journal.
    Record(Vec<u8>),
    /// Add a warning to the journal, which also makes sure that the person sees it.
    Warn {
        code: String,
        message: String,
    },
    /// Say this on stderr.
    Say(String),
    /// Restore the thread's checkpoint if the folder needs it. An errand, answered with
    /// [`Input::FolderOpened`].
    OpenFolder {
        recalled: Option<Conversation>,
    },
    /// Note what the diff is to be made against. An errand, answered with [`Input::BaselineTaken`].
    TakeBaseline,
    /// Start a stage as the child. A failure is answered with [`Input::StartFailed`].
    StartStage(CommandLine),
    /// Start the agent as the child. A failure is answered with [`Input::StartFailed`].
    StartAgent {
        line: CommandLine,
        inherits_stdin: bool,
    },
    /// Start `finish` as the child. A failure is answered with [`Input::StartFailed`].
    StartFinish(CommandLine),
    /// Answered at once with [`Input::BackgroundStarted`] or [`Input::StartFailed`].
    StartBackground(Background),
    /// An errand, answered with [`Input::PortOpen`].
    AwaitPort(u16),
    /// Kill the child and all that it started. An errand, answered with [`Input::StageKilled`].
    KillStage,
    /// The stage is over. What its descendants still write goes to the log file of this name.
    ReleaseStage {
        log: &'static str,
    },
    AbandonErrand,
    Stdin(Stdin),
    /// Read what waits in the child's pipes. An errand, answered with [`Input::Drained`].
    Drain,
    SaveConversation(Conversation),
    ForgetConversation,
    /// What the next checkpoint is to say of the conversation.
    NoteProgress(Progress),
    /// It goes on beside any errand, and is answered with [`Input::CheckpointSaved`].
    SaveCheckpoint(Moment),
    AbandonCheckpoint,
    /// Sample the agent's commands from now on, and report with [`Input::ProcessesChanged`].
    WatchProcesses,
    /// The terminal event has been written. An errand, answered with [`Input::EndRecorded`].
    AwaitRecordedEnd,
    /// An errand, answered with [`Input::ArtifactsUploaded`].
    UploadArtifacts,
    /// Read the run's record. A request, answered with [`Input::RecordedCode`].
    FetchCode,
    /// A request, answered with [`Heard::Page`].
    FetchMessages {
        after: u32,
    },
    /// A request, answered with [`Heard::Reply`]. Repeating it finds the same call.
    PostPrompt(PromptNumber, AgentCall),
    /// Withdraw the prompt that is the call with this id. A request that needs no answer.
    WithdrawCall(String),
    /// Cancel every call that is open in the relay.
    CancelCalls,
    /// Send SIGTERM to every descendant. An errand, answered with [`Input::AllGone`].
    TerminateAll,
    /// Send SIGKILL to every descendant. An errand, answered with [`Input::AllGone`].
    KillAll,
    /// Answered at once with [`Input::Survivors`].
    ListSurvivors,
    /// Wait this long at most for open calls. An errand, answered with [`Input::RelayClosed`].
    CloseRelay {
        patience: Duration,
    },
    /// The last output. Report the ending, and try until `deliver_by` to get it acknowledged. That
    /// is `None` if the person has asked not to wait.
    Finish {
        ending: Ending,
        deliver_by: Option<Instant>,
    },
}
