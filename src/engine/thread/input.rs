//! All that goes into a thread, and all that comes out.

use super::NewRun;
use crate::{
    engine::{
        access::Entropy,
        bridge::{CallNumber, Decision, Outcome},
        fault::Fault,
        files::{StoredFile, UploadInput},
        log::Row,
        mail::{Mail, MailId, Recipient, Undelivered},
        message::NewMessage,
        report::Report,
        run::{Introduction, RunInput, Task},
    },
    protocol::{
        Ack, AgentCall, AgentCallReply, Call, ErrorCode, Json, MessageSent, Parked, RunId,
        Timestamp,
    },
};

pub(crate) enum Input<'a> {
    /// Replies with the run's id. `origin` is the request's, for the URLs that the agent is given.
    Create {
        new: Box<NewRun>,
        origin: String,
        entropy: Entropy,
    },
    /// Replies with an [`Ack`].
    Run(&'a RunId, RunInput<'a>),
    /// Makes a call, or joins the one that has the same `Idempotency-Key`. Replies with [`Joined`].
    Call {
        run: &'a RunId,
        name: &'a str,
        args: Json,
        key: Option<&'a str>,
        /// The caller has offered to wait on the link.
        can_park: bool,
    },
    /// Sends the agent a message. Replies with [`MessageSent`].
    Message(&'a RunId, NewMessage),
    /// The agent asks a person something, or asks for the answer. Replies with [`AgentCallReply`].
    Prompt {
        run: &'a RunId,
        agent: Introduction<'a>,
        prompt: &'a AgentCall,
        key: Option<&'a str>,
    },
    /// The agent no longer needs the answer to a prompt. Replies with the [`Call`].
    Withdraw {
        run: &'a RunId,
        instance: Option<&'a str>,
        call_id: &'a str,
    },
    /// Cancels the call that has this `Idempotency-Key`, if there is one.
    CancelCall {
        run: &'a RunId,
        key: &'a str,
    },
    /// Approves, denies or answers a call. Replies with the [`Call`].
    Decide {
        run: &'a RunId,
        call_id: &'a str,
        decision: Decision,
    },
    /// Replies with the [`StoredFile`] as it then is.
    Upload {
        run: &'a RunId,
        instance: Option<&'a str>,
        input: UploadInput<'a>,
    },
    /// The report of an [`Effect::RemoveFiles`].
    FilesRemoved {
        files: Vec<StoredFile>,
        result: Result<(), String>,
    },
    Delete(&'a RunId),
    /// The report of an [`Effect::Deliver`].
    Delivered {
        recipient: Recipient,
        mail: Vec<(MailId, Mail)>,
        result: Result<(), Undelivered>,
    },
    /// The alarm has rung. It is harmless when nothing is due.
    Alarm,
    /// A record is about to be read, and should show the latest pings.
    Look,
}

impl Input<'_> {
    /// Whether the input's result can depend on pings. Asking the runtime for them takes time, so
    /// the frequent inputs, which are contact in themselves, do without.
    pub(super) fn needs_pings(&self) -> bool {
        matches!(
            self,
            Self::Create { .. }
                | Self::Alarm
                | Self::Look
                | Self::Run(
                    _,
                    RunInput::Patch(_) | RunInput::Cancel(_) | RunInput::Ruled { .. }
                )
        )
    }
}

/// What an input gives its sender. Each input's own doc says which; `try_into` takes it out.
pub(crate) enum Reply {
    Done,
    Created(RunId),
    Ack(Ack),
    Joined(Joined),
    Call(Call),
    Sent(MessageSent),
    Prompted(AgentCallReply),
    File(StoredFile),
}

macro_rules! replies {
    ($($variant:ident($value:ty)),*) => {$(
        impl TryFrom<Reply> for $value {
            type Error = Fault;

            fn try_from(reply: Reply) -> Result<Self, Fault> {
                match reply {
                    Reply::$variant(value) => Ok(value),
                    _ => Err(ErrorCode::Unavailable.because("the thread gave another kind of reply")),
                }
            }
        }
    )*};
}

replies!(
    Created(RunId),
    Ack(Ack),
    Joined(Joined),
    Call(Call),
    Sent(MessageSent),
    Prompted(AgentCallReply),
    File(StoredFile)
);

/// What the maker of a call finds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Joined {
    /// It is connected to this call, and must say when it leaves.
    Waiting(CallNumber),
    Answered(Outcome),
    /// It is to wait on the link, and then ask again.
    Parked(Parked),
}

/// What the caller must do, now that an input is stored.
pub(crate) enum Effect {
    /// Send these to the run's tails.
    Logged(RunId, Vec<Row>),
    /// Tell its link and its tails: its ack or its bridge changed, or it was deleted.
    /// Carry this out after every `Logged`, so that no tail is closed before its last event.
    Changed(RunId),
    /// End the call's execution, and give this to whoever waits for it.
    Answered(RunId, CallNumber, Outcome),
    Start(RunId, Task),
    /// End the request that reads the run's stream, if there is one.
    AbortStream(RunId),
    /// Send these, and report with [`Input::Delivered`].
    Deliver(Recipient, Vec<(MailId, Mail)>),
    /// Remove these from the bucket, and report with [`Input::FilesRemoved`].
    RemoveFiles(Vec<StoredFile>),
    Report(Report),
    /// Nothing is left, so the object's storage can go.
    Emptied,
}

/// Tells a thread of its agents' links. The runtime answers their pings without waking the
/// object, so a ping is never an input: the thread has to ask.
pub(crate) trait Links {
    fn link(&self, run: &RunId) -> LinkState;
}

pub(crate) enum LinkState {
    Gone,
    Open { pinged_at: Option<Timestamp> },
}
