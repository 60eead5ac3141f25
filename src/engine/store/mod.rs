//! What the engine needs from storage. SQLite implements it on workerd, and a fake in tests.

pub(crate) mod attachment;
pub(crate) mod format;

use std::{ops::RangeInclusive, rc::Rc};

use format::{Spec, StoredProgress, StoredState};

use crate::{
    engine::{
        bridge::{CallNumber, Outcome, StoredCall},
        fault::Result,
        files::StoredFile,
        log::Row,
        mail::{Mail, MailId, Recipient},
        message::{MessageNumber, StoredMessage},
    },
    protocol::{CallState, MessageState, RunId, Seq, Status, Timestamp},
};

/// One thread's storage. `tests/core/store_contract.rs` is the contract that each implementation passes.
pub(crate) trait Store {
    /// Applies all of the writes or none of them.
    fn commit(&self, writes: &[Write<'_>]) -> Result<()>;

    /// Removes a bounded part of a forgotten run, and the run itself once nothing else is left.
    fn purge(&self, run: RunKey) -> Result<()>;

    /// The bytes that the thread takes up.
    fn size(&self) -> Result<u64>;

    /// The key of the newest run, forgotten ones included.
    fn last_key(&self) -> Result<Option<RunKey>>;

    fn unsettled_runs(&self) -> Result<Vec<StoredRun>>;

    fn run(&self, id: &RunId) -> Result<Option<StoredRun>>;

    /// Settled runs older than `before`, newest first.
    fn settled_runs(
        &self,
        before: RunKey,
        status: Option<Status>,
        limit: usize,
    ) -> Result<Vec<RunId>>;

    /// A forgotten run if there is one, else the settled run whose bridge closed first.
    fn next_to_expire(&self) -> Result<Option<Expiring>>;

    /// The rows that hold `events`, up to about `bytes` and at least one. The first event must exist.
    fn rows(&self, run: RunKey, events: RangeInclusive<Seq>, bytes: usize) -> Result<Vec<Row>>;

    fn document(&self, run: RunKey, name: Document) -> Result<Option<String>>;

    fn call(&self, run: RunKey, number: CallNumber) -> Result<Option<StoredCall>>;

    fn call_with_key(&self, run: RunKey, key: &str) -> Result<Option<CallNumber>>;

    /// Calls after `after`, oldest first.
    fn calls(
        &self,
        run: RunKey,
        after: CallNumber,
        state: Option<CallState>,
        limit: usize,
    ) -> Result<Vec<CallNumber>>;

    fn message(&self, run: RunKey, number: MessageNumber) -> Result<Option<StoredMessage>>;

    fn message_with_key(&self, run: RunKey, key: &str) -> Result<Option<MessageNumber>>;

    fn files(&self, shelf: Shelf, filter: FileFilter<'_>) -> Result<Vec<StoredFile>>;

    /// A run's artifacts of any other name, whole or not. Two of one name count as the larger.
    fn artifacts_except(&self, run: RunKey, name: &str) -> Result<Totals>;

    /// Of the settled runs whose bridge closed at `since` or later, the one that left the queue last.
    fn last_settled_turn(&self, since: Timestamp) -> Result<Option<(Timestamp, RunKey)>>;

    /// The recipient's mail, soonest due first.
    fn mail(&self, recipient: Recipient, limit: usize) -> Result<Vec<(MailId, Mail)>>;
}

/// A run's place in its thread, in order of creation, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunKey(pub u32);

/// A run's row.
#[derive(Clone, PartialEq)]
pub(crate) struct StoredRun {
    pub key: RunKey,
    pub spec: Rc<Spec>,
    pub state: StoredState,
    pub progress: StoredProgress,
}

/// Marks a run that will never need the alarm again, so that waking its thread need not read it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Settled {
    pub closed_at: Timestamp,
    pub status: Status,
}

#[derive(Clone, Copy)]
pub(crate) enum Write<'a> {
    InsertRun(&'a StoredRun),
    UpdateRun(&'a StoredRun, Option<Settled>),
    /// Hides a settled run from every read, leaving it for [`Store::purge`]. Its files go to the
    /// trash, and so do the thread's checkpoints if it was the last run.
    ForgetRun(RunKey),
    Document(RunKey, Document, &'a str),
    EraseDocument(RunKey, Document),
    /// The last row of a commit usually carries the run's progress, so that an append costs one row.
    Log(RunKey, &'a Row, Option<&'a StoredProgress>),
    InsertCall(RunKey, &'a StoredCall),
    UpdateCall(RunKey, CallNumber, CallState, Option<&'a Outcome>),
    InsertMessage(RunKey, &'a StoredMessage),
    UpdateMessage(RunKey, MessageNumber, MessageState),
    /// Adds a file to a shelf, or replaces the one there that has its id.
    PutFile(Shelf, &'a StoredFile),
    /// Moves the file that has this id to the trash.
    DiscardFile(Shelf, &'a str),
    DeleteFile(Shelf, &'a str),
    InsertMail(&'a Mail),
    RetryMail(MailId, &'a Mail),
    DeleteMail(MailId),
}

/// Large, unchanging parts of a run, kept out of its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Document {
    /// A [`format::AgentInput`].
    AgentInput,
    /// An array of the run's own tools.
    Tools,
    /// The run's secrets by name, until its bridge closes.
    Secrets,
}

/// Whose a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shelf {
    /// A run's artifacts and its unfinished uploads.
    Run(RunKey),
    /// The thread's whole checkpoints.
    Checkpoints,
    /// What is still to be removed from the bucket.
    Trash,
}

/// Which files of a shelf to read.
#[derive(Clone, Copy)]
pub(crate) enum FileFilter<'a> {
    /// They come in order of name.
    All,
    /// This many, in order of id.
    First(usize),
    Id(&'a str),
    Key(&'a str),
    /// With `None`, the checkpoints.
    Name(Option<&'a str>),
}

/// How many files there are, and how large they are together.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Totals {
    pub count: usize,
    pub bytes: u64,
}

/// A run that is to be removed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expiring {
    Forgotten(RunKey),
    Settled { id: RunId, closed_at: Timestamp },
}
