//! A store in memory. Runs pass through JSON and logs keep their progress, as in SQLite.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use crate::{
    engine::{
        bridge::{CallNumber, StoredCall},
        fault::Result,
        files::StoredFile,
        json::to_string,
        log::Row,
        mail::{Mail, MailId, Recipient},
        message::{MessageNumber, StoredMessage},
        store::{
            Document, Expiring, FileFilter, RunKey, Settled, Shelf, Store, StoredRun, Totals,
            Write, format::StoredProgress,
        },
    },
    protocol::{CallState, ErrorCode, RunId, Seq, Status, Timestamp},
};

#[derive(Clone, Default)]
pub struct FakeStore(pub Rc<Shared>);

#[derive(Default)]
pub struct Shared {
    pub data: RefCell<Data>,
    /// While set, every write fails.
    pub failing: Cell<bool>,
    pub writes: Cell<usize>,
    pub runs_read: Cell<usize>,
    pub size: Cell<u64>,
}

#[derive(Default)]
pub struct Data {
    pub runs: BTreeMap<RunKey, FakeRun>,
    pub mail: BTreeMap<MailId, Mail>,
    /// By shelf and id.
    pub files: BTreeMap<(Shelf, String), StoredFile>,
}

pub struct FakeRun {
    pub id: Option<RunId>,
    pub settled: Option<Settled>,
    pub json: [String; 3],
    pub log: Vec<(Row, Option<String>)>,
    pub calls: BTreeMap<CallNumber, StoredCall>,
    pub messages: BTreeMap<MessageNumber, StoredMessage>,
    pub documents: BTreeMap<Document, String>,
}

impl FakeStore {
    pub fn load(&self, key: RunKey) -> StoredRun {
        let data = self.0.data.borrow();
        let stored = &data.runs[&key];
        let [spec, state, progress] = &stored.json;
        let from_log = stored
            .log
            .last()
            .and_then(|(_, progress)| progress.as_ref())
            .map(|progress| serde_json::from_str(progress).unwrap());
        let progress = serde_json::from_str::<StoredProgress>(progress)
            .unwrap()
            .latest(from_log);
        StoredRun {
            key,
            spec: Rc::new(serde_json::from_str(spec).unwrap()),
            state: serde_json::from_str(state).unwrap(),
            progress,
        }
    }

    pub fn keys(&self, chosen: impl Fn(&FakeRun) -> bool) -> Vec<RunKey> {
        self.0
            .data
            .borrow()
            .runs
            .iter()
            .filter(|(_, run)| chosen(run))
            .map(|(key, _)| *key)
            .collect()
    }

    pub fn with_run<T>(&self, key: RunKey, read: impl FnOnce(&FakeRun) -> T) -> T {
        read(&self.0.data.borrow().runs[&key])
    }

    fn read_runs(&self, chosen: impl Fn(&FakeRun) -> bool) -> Vec<StoredRun> {
        let runs: Vec<_> = self
            .keys(chosen)
            .into_iter()
            .map(|key| self.load(key))
            .collect();
        self.0.runs_read.set(self.0.runs_read.get() + runs.len());
        runs
    }

    fn check(&self) -> Result<()> {
        if self.0.failing.get() {
            Err(ErrorCode::Unavailable.because("storage is failing"))
        } else {
            Ok(())
        }
    }
}

impl Data {
    fn run(&mut self, key: RunKey) -> &mut FakeRun {
        self.runs.get_mut(&key).unwrap()
    }

    fn discard(&mut self, chosen: impl Fn(Shelf, &str) -> bool) {
        let files = self
            .files
            .extract_if(.., |(shelf, id), _| chosen(*shelf, id));
        let trash = Vec::from_iter(files.map(|((_, id), file)| ((Shelf::Trash, id), file)));
        self.files.extend(trash);
    }

    fn write(&mut self, write: &Write<'_>) {
        let json = |run: &StoredRun| {
            [
                to_string(&*run.spec),
                to_string(&run.state),
                to_string(&run.progress),
            ]
        };
        match *write {
            Write::InsertRun(run) => {
                let stored = FakeRun {
                    id: Some(run.spec.id.clone()),
                    settled: None,
                    json: json(run),
                    log: Vec::new(),
                    calls: BTreeMap::new(),
                    messages: BTreeMap::new(),
                    documents: BTreeMap::new(),
                };
                assert!(self.runs.insert(run.key, stored).is_none());
            }
            Write::UpdateRun(run, settled) => {
                let stored = self.run(run.key);
                assert!(
                    stored.settled.is_none() || settled.is_some(),
                    "a settled run stays settled"
                );
                stored.json = json(run);
                stored.settled = settled;
            }
            Write::ForgetRun(key) => {
                self.run(key).id = None;
                let was_last = self.runs.values().all(|run| run.id.is_none());
                self.discard(|shelf, _| {
                    shelf == Shelf::Run(key) || (was_last && shelf == Shelf::Checkpoints)
                });
            }
            Write::PutFile(shelf, file) => {
                let copy = serde_json::from_str(&to_string(file)).unwrap();
                self.files.insert((shelf, file.id.clone()), copy);
            }
            Write::DiscardFile(shelf, id) => {
                self.discard(|own, own_id| own == shelf && own_id == id)
            }
            Write::DeleteFile(shelf, id) => drop(self.files.remove(&(shelf, id.to_owned()))),
            Write::EraseDocument(key, name) => {
                drop(self.runs.get_mut(&key).unwrap().documents.remove(&name))
            }
            Write::Document(key, name, text) => {
                drop(self.run(key).documents.insert(name, text.to_owned()))
            }
            Write::Log(key, row, progress) => self
                .run(key)
                .log
                .push((row.clone(), progress.map(to_string))),
            Write::InsertCall(key, call) => assert!(
                self.run(key)
                    .calls
                    .insert(call.number, call.clone())
                    .is_none()
            ),
            Write::UpdateCall(key, number, state, outcome) => {
                let call = self.run(key).calls.get_mut(&number).unwrap();
                assert!(call.outcome.is_none(), "a call is answered once");
                (call.state, call.outcome) = (state, outcome.cloned());
            }
            Write::InsertMessage(key, message) => {
                let messages = &mut self.run(key).messages;
                assert!(messages.insert(message.number, message.clone()).is_none());
            }
            Write::UpdateMessage(key, number, state) => {
                self.run(key).messages.get_mut(&number).unwrap().state = state;
            }
            Write::InsertMail(mail) => {
                let id = MailId(self.mail.keys().next_back().map_or(1, |last| last.0 + 1));
                self.mail.insert(id, mail.clone());
            }
            Write::RetryMail(id, mail) => assert!(self.mail.insert(id, mail.clone()).is_some()),
            Write::DeleteMail(id) => assert!(self.mail.remove(&id).is_some()),
        }
    }
}

impl Store for FakeStore {
    fn commit(&self, writes: &[Write<'_>]) -> Result<()> {
        self.check()?;
        self.0.writes.set(self.0.writes.get() + writes.len());
        writes
            .iter()
            .for_each(|write| self.0.data.borrow_mut().write(write));
        Ok(())
    }

    fn purge(&self, key: RunKey) -> Result<()> {
        self.check()?;
        let mut data = self.0.data.borrow_mut();
        let log = &mut data.run(key).log;
        log.drain(..log.len().min(2));
        if log.is_empty() {
            data.runs.remove(&key);
        }
        Ok(())
    }

    fn size(&self) -> Result<u64> {
        Ok(self.0.size.get())
    }

    fn last_key(&self) -> Result<Option<RunKey>> {
        Ok(self.keys(|_| true).pop())
    }

    fn unsettled_runs(&self) -> Result<Vec<StoredRun>> {
        Ok(self.read_runs(|run| run.id.is_some() && run.settled.is_none()))
    }

    fn run(&self, id: &RunId) -> Result<Option<StoredRun>> {
        Ok(self.read_runs(|run| run.id.as_ref() == Some(id)).pop())
    }

    fn settled_runs(
        &self,
        before: RunKey,
        status: Option<Status>,
        limit: usize,
    ) -> Result<Vec<RunId>> {
        let data = self.0.data.borrow();
        let runs = data.runs.range(..before).rev().map(|(_, run)| run);
        let runs = runs.filter(|run| {
            run.settled
                .is_some_and(|own| status.is_none_or(|status| status == own.status))
        });
        Ok(runs.filter_map(|run| run.id.clone()).take(limit).collect())
    }

    fn next_to_expire(&self) -> Result<Option<Expiring>> {
        if let Some(key) = self.keys(|run| run.id.is_none()).pop() {
            return Ok(Some(Expiring::Forgotten(key)));
        }
        let data = self.0.data.borrow();
        let first = data
            .runs
            .values()
            .filter_map(|run| Some((run.settled?.closed_at, run.id.clone()?)))
            .min();
        Ok(first.map(|(closed_at, id)| Expiring::Settled { id, closed_at }))
    }

    fn rows(
        &self,
        key: RunKey,
        events: std::ops::RangeInclusive<Seq>,
        bytes: usize,
    ) -> Result<Vec<Row>> {
        Ok(self.with_run(key, |run| {
            let rows = run
                .log
                .iter()
                .map(|(row, _)| row)
                .skip_while(|row| row.first.plus(row.count) <= *events.start());
            let mut read = 0;
            let fits = |row: &&Row| {
                read += row.lines.len();
                read - row.lines.len() <= bytes && row.first <= *events.end()
            };
            rows.take_while(fits).cloned().collect()
        }))
    }

    fn document(&self, key: RunKey, name: Document) -> Result<Option<String>> {
        Ok(self.with_run(key, |run| run.documents.get(&name).cloned()))
    }

    fn call(&self, key: RunKey, number: CallNumber) -> Result<Option<StoredCall>> {
        Ok(self.with_run(key, |run| run.calls.get(&number).cloned()))
    }

    fn call_with_key(&self, run: RunKey, key: &str) -> Result<Option<CallNumber>> {
        Ok(self.with_run(run, |run| {
            run.calls
                .values()
                .find(|call| call.key.as_deref() == Some(key))
                .map(|call| call.number)
        }))
    }

    fn calls(
        &self,
        key: RunKey,
        after: CallNumber,
        state: Option<CallState>,
        limit: usize,
    ) -> Result<Vec<CallNumber>> {
        Ok(self.with_run(key, |run| {
            let calls = run.calls.values().filter(|call| {
                call.number > after && state.is_none_or(|state| state == call.state)
            });
            calls.map(|call| call.number).take(limit).collect()
        }))
    }

    fn message(&self, key: RunKey, number: MessageNumber) -> Result<Option<StoredMessage>> {
        Ok(self.with_run(key, |run| run.messages.get(&number).cloned()))
    }

    fn message_with_key(&self, run: RunKey, key: &str) -> Result<Option<MessageNumber>> {
        Ok(self.with_run(run, |run| {
            let mut messages = run.messages.values();
            let found = messages.find(|message| message.key.as_deref() == Some(key));
            found.map(|message| message.number)
        }))
    }

    fn files(&self, shelf: Shelf, filter: FileFilter<'_>) -> Result<Vec<StoredFile>> {
        let data = self.0.data.borrow();
        let on_shelf = data.files.iter().filter(|((own, _), _)| *own == shelf);
        let mut files = Vec::from_iter(on_shelf.map(|(_, file)| file.clone()));
        match filter {
            FileFilter::All => files.sort_by(|a, b| a.name().cmp(&b.name())),
            FileFilter::First(count) => files.truncate(count),
            FileFilter::Id(id) => files.retain(|file| file.id == id),
            FileFilter::Key(key) => files.retain(|file| file.key == key),
            FileFilter::Name(name) => files.retain(|file| file.name() == name),
        }
        Ok(files)
    }

    fn artifacts_except(&self, run: RunKey, name: &str) -> Result<Totals> {
        let mut sizes = BTreeMap::new();
        for file in self.files(Shelf::Run(run), FileFilter::All)? {
            if let Some(other) = file.name().filter(|other| *other != name) {
                let size = sizes.entry(other.to_owned()).or_default();
                *size = file.size().max(*size);
            }
        }
        Ok(Totals {
            count: sizes.len(),
            bytes: sizes.values().sum(),
        })
    }

    fn last_settled_turn(&self, since: Timestamp) -> Result<Option<(Timestamp, RunKey)>> {
        let keys = self
            .keys(|run| run.id.is_some() && run.settled.is_some_and(|own| own.closed_at >= since));
        let turns = keys
            .into_iter()
            .filter_map(|key| Some((self.load(key).state.turn?, key)));
        Ok(turns.max())
    }

    fn mail(&self, recipient: Recipient, limit: usize) -> Result<Vec<(MailId, Mail)>> {
        let mut mail: Vec<_> = self
            .0
            .data
            .borrow()
            .mail
            .clone()
            .into_iter()
            .filter(|(_, mail)| mail.recipient == recipient)
            .collect();
        mail.sort_by_key(|(_, mail)| mail.due);
        mail.truncate(limit);
        Ok(mail)
    }
}
