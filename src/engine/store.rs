//! What the core needs from storage. SQLite implements it on workerd, and a fake in tests.

use std::ops::RangeInclusive;

use crate::{
    engine::{
        bridge::{Outcome, StoredCall},
        fault::Result,
        log::Row,
        run::{CallNumber, Progress, Run, RunKey},
        thread::{Mail, MailId, Recipient},
    },
    protocol::{CallState, RunId, Seq, Status, Timestamp},
};

pub(crate) trait Store {
    /// Applies all of the writes or none of them.
    fn commit(&self, writes: &[Write<'_>]) -> Result<()>;

    /// Removes a bounded part of a forgotten run, and the run itself once nothing else is left.
    fn purge(&self, run: RunKey) -> Result<()>;

    /// The bytes that the thread takes up.
    fn size(&self) -> Result<u64>;

    /// The key of the newest run, forgotten ones included.
    fn last_key(&self) -> Result<Option<RunKey>>;

    fn unsettled_runs(&self) -> Result<Vec<Run>>;

    fn run(&self, id: &RunId) -> Result<Option<Run>>;

    /// Settled runs older than `before`, newest first.
    fn settled_runs(
        &self,
        before: RunKey,
        status: Option<Status>,
        limit: usize,
    ) -> Result<Vec<RunId>>;

    /// A forgotten run if there is one, else the settled run whose bridge closed first.
    fn next_to_expire(&self) -> Result<Option<Expiring>>;

    /// The rows that hold `events`, the first of which must exist, up to about `bytes`.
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

    /// The recipient's mail, soonest due first.
    fn mail(&self, recipient: Recipient, limit: usize) -> Result<Vec<(MailId, Mail)>>;
}

pub(crate) enum Write<'a> {
    InsertRun(&'a Run),
    UpdateRun(&'a Run),
    /// Hides a settled run from every read, leaving it for [`Store::purge`].
    ForgetRun(RunKey),
    Document(RunKey, Document, &'a str),
    /// The last row of a commit carries the run's progress, so that an append costs one row.
    Log(RunKey, &'a Row, Option<&'a Progress>),
    InsertCall(RunKey, &'a StoredCall),
    UpdateCall(RunKey, CallNumber, CallState, Option<&'a Outcome>),
    InsertMail(&'a Mail),
    RetryMail(MailId, &'a Mail),
    DeleteMail(MailId),
}

/// Large, unchanging parts of a run, kept out of its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Document {
    /// An object with `messages` and whatever else goes to the runner.
    Input,
    /// An array of the run's own tools.
    Tools,
}

#[derive(Clone, Debug)]
pub(crate) enum Expiring {
    Forgotten(RunKey),
    Settled { id: RunId, closed_at: Timestamp },
}
