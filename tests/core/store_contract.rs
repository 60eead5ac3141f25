//! What the engine relies on in a [`Store`]. Each test runs on the fake, which every other native
//! test uses, and on the Worker's own SQL.

use std::rc::Rc;

use serde_json::json;

use super::{
    fake_store::FakeStore,
    sqlite::Sqlite,
    world::{World, ok},
};
use crate::{
    cloudflare::sql::{Database, THREAD_MIGRATIONS},
    engine::{
        bridge::{CallNumber, Outcome, StoredCall},
        files::StoredFile,
        log::Row,
        mail::{Mail, Recipient},
        message::{MessageNumber, StoredMessage},
        store::{
            Document, Expiring, FileFilter, RunKey, Settled, Shelf, Store, StoredRun, Totals,
            Write, format::StoredProgress,
        },
    },
    protocol::{
        CallOrigin, CallState, Json, MessageState, NewUpload, RunId, Seq, Status, Timestamp,
    },
};

macro_rules! contract {
    ($($name:ident),* $(,)?) => {
        mod fake {
            $(#[test] fn $name() { super::$name(&super::FakeStore::default()) })*
        }
        mod sqlite {
            $(#[test] fn $name() {
                super::$name(&super::Database::new(super::Sqlite::in_memory(), super::THREAD_MIGRATIONS))
            })*
        }
    };
}

contract!(
    an_empty_store_has_nothing,
    a_run_comes_back_with_its_latest_progress,
    settled_runs_are_listed_and_expire_in_order,
    a_forgotten_run_is_hidden_and_then_purged,
    rows_come_back_whole_from_any_event,
    calls_and_documents_of_any_size_come_back,
    messages_come_back_and_go_with_their_run,
    mail_comes_soonest_first_for_each_recipient,
    files_are_found_and_counted_on_their_own_shelf,
    a_forgotten_runs_files_go_to_the_trash_and_checkpoints_with_the_last,
    the_last_turn_is_found_among_settled_runs,
    an_erased_document_is_gone_and_its_neighbours_stay,
);

fn insert(store: &impl Store, key: u32) -> StoredRun {
    let mut world = World::new(&[]);
    let id = world.create(json!({}));
    let mut run = world.thread.run(&id).unwrap().stored();
    run.key = RunKey(key);
    Rc::make_mut(&mut run.spec).id = RunId(format!("run {key}"));
    store.commit(&[Write::InsertRun(&run)]).unwrap();
    run
}

fn settle(store: &impl Store, run: &StoredRun, closed_at: u64, status: Status) {
    let settled = Settled {
        closed_at: Timestamp(closed_at),
        status,
    };
    store
        .commit(&[Write::UpdateRun(run, Some(settled))])
        .unwrap();
}

fn row(first: i64, count: usize, event_bytes: usize) -> Row {
    let lines = format!("{}\n", "é".repeat(event_bytes / 2)).repeat(count);
    Row {
        first: Seq(first),
        count,
        at: Timestamp(7),
        lines,
    }
}

fn an_empty_store_has_nothing(store: &impl Store) {
    assert_eq!(store.last_key(), Ok(None));
    assert_eq!(store.next_to_expire(), Ok(None));
    assert!(store.unsettled_runs().unwrap().is_empty());
    assert!(store.run(&RunId("run 1".into())).unwrap().is_none());
    assert_eq!(store.mail(Recipient::Index, 1), Ok(Vec::new()));
}

fn a_run_comes_back_with_its_latest_progress(store: &impl Store) {
    let mut run = insert(store, 1);
    let neighbour = insert(store, 2);
    let stored = || store.run(&RunId("run 1".into())).unwrap().unwrap();
    let at = |seq, bytes| StoredProgress {
        last_seq: Seq(seq),
        bytes,
        ..neighbour.progress.clone()
    };
    assert!(stored() == run);

    store
        .commit(&[Write::Log(run.key, &row(0, 1, 2), Some(&at(0, 1)))])
        .unwrap();
    assert_eq!(stored().progress, at(0, 1), "the log's is later");
    run.progress = at(0, 2);
    store.commit(&[Write::UpdateRun(&run, None)]).unwrap();
    assert_eq!(stored().progress, at(0, 2), "the run's own wins a tie");
    run.progress = at(1, 3);
    store
        .commit(&[
            Write::UpdateRun(&run, None),
            Write::Log(run.key, &row(1, 1, 2), None),
        ])
        .unwrap();
    assert!(store.unsettled_runs().unwrap() == [run, neighbour.clone()]);
}

fn settled_runs_are_listed_and_expire_in_order(store: &impl Store) {
    let runs = [1, 2, 3, 4].map(|key| insert(store, key));
    settle(store, &runs[0], 30, Status::Completed);
    settle(store, &runs[1], 10, Status::Failed);
    settle(store, &runs[3], 20, Status::Completed);
    let listed = |before, status, limit| {
        let ids = store.settled_runs(RunKey(before), status, limit).unwrap();
        Vec::from_iter(ids.into_iter().map(|id| id.0))
    };
    assert_eq!(listed(9, None, 9), ["run 4", "run 2", "run 1"]);
    assert_eq!(listed(4, None, 1), ["run 2"]);
    assert_eq!(listed(9, Some(Status::Completed), 9), ["run 4", "run 1"]);
    assert!(store.unsettled_runs().unwrap() == runs[2..3]);
    let first = Expiring::Settled {
        id: runs[1].spec.id.clone(),
        closed_at: Timestamp(10),
    };
    assert_eq!(store.next_to_expire(), Ok(Some(first)));
}

fn a_forgotten_run_is_hidden_and_then_purged(store: &impl Store) {
    let [kept, run] = [1, 2].map(|key| insert(store, key));
    settle(store, &kept, 1, Status::Completed);
    for seq in 0..500 {
        let row = row(seq, 1, 2);
        store
            .commit(&[kept.key, run.key].map(|key| Write::Log(key, &row, None)))
            .unwrap();
    }
    store.commit(&[Write::ForgetRun(run.key)]).unwrap();
    assert!(
        store.run(&run.spec.id).unwrap().is_none() && store.unsettled_runs().unwrap().is_empty()
    );
    let mut steps = 0;
    while store.next_to_expire() == Ok(Some(Expiring::Forgotten(run.key))) {
        assert_eq!(
            store.last_key(),
            Ok(Some(run.key)),
            "its key is not free yet"
        );
        store.purge(run.key).unwrap();
        steps += 1;
    }
    assert!(steps > 1, "a purge removes a bounded part");
    assert_eq!(store.last_key(), Ok(Some(kept.key)));
    assert_eq!(
        store
            .rows(kept.key, Seq(0)..=Seq(499), 1 << 20)
            .unwrap()
            .len(),
        500
    );
}

fn rows_come_back_whole_from_any_event(store: &impl Store) {
    let key = insert(store, 1).key;
    // The second is larger than a SQLite row may be on Cloudflare.
    let rows = [
        row(0, 3, 400),
        row(3, 1, 4_000_000),
        row(4, 2, 400),
        row(6, 1, 400),
    ];
    store
        .commit(&rows.each_ref().map(|row| Write::Log(key, row, None)))
        .unwrap();
    let read = |first, last, bytes| store.rows(key, Seq(first)..=Seq(last), bytes).unwrap();
    assert!(read(0, 6, 8 << 20) == rows);
    assert!(read(2, 4, 8 << 20) == rows[..3]);
    assert!(read(3, 6, 1) == rows[1..2], "there is always one");
    assert!(read(5, 6, 1000) == rows[2..]);
}

fn calls_and_documents_of_any_size_come_back(store: &impl Store) {
    let [key, other] = [1, 2].map(|key| insert(store, key).key);
    let large = "é".repeat(2_000_000);
    store
        .commit(&[Write::Document(key, Document::AgentInput, &large)])
        .unwrap();
    assert!(store.document(key, Document::AgentInput).unwrap().as_ref() == Some(&large));
    assert_eq!(store.document(key, Document::Tools), Ok(None));
    for (number, args, outcome) in [
        (1, "small", Outcome::Error(large.clone())),
        (2, &large, ok()),
    ] {
        let number = CallNumber(number);
        let mut call = StoredCall {
            number,
            key: Some(format!("key {}", number.0)),
            name: "tool".into(),
            args: Json::of(args),
            state: CallState::Pending,
            origin: (number.0 == 1).then_some(CallOrigin::Agent),
            created_at: Timestamp(5),
            outcome: None,
        };
        store.commit(&[Write::InsertCall(key, &call)]).unwrap();
        assert_eq!(
            store.calls(key, CallNumber(0), Some(CallState::Pending), 9),
            Ok(vec![number])
        );
        store
            .commit(&[Write::UpdateCall(
                key,
                number,
                CallState::Done,
                Some(&outcome),
            )])
            .unwrap();
        call.state = CallState::Done;
        call.outcome = Some(outcome);
        assert!(store.call(key, number).unwrap() == Some(call));
    }
    assert_eq!(
        store.calls(key, CallNumber(0), None, 1),
        Ok(vec![CallNumber(1)])
    );
    assert_eq!(
        store.calls(key, CallNumber(1), None, 9),
        Ok(vec![CallNumber(2)])
    );
    assert_eq!(store.call_with_key(key, "key 2"), Ok(Some(CallNumber(2))));
    assert_eq!(store.call_with_key(other, "key 2"), Ok(None));
}

fn messages_come_back_and_go_with_their_run(store: &impl Store) {
    let [key, other] = [1, 2].map(|key| insert(store, key).key);
    let number = MessageNumber(1);
    let mut message = StoredMessage {
        number,
        key: Some("a key".into()),
        state: MessageState::Queued,
        seq: Seq(7),
    };
    let delivery = Write::UpdateMessage(key, number, MessageState::Delivered);
    store
        .commit(&[Write::InsertMessage(key, &message), delivery])
        .unwrap();
    message.state = MessageState::Delivered;
    assert_eq!(store.message(key, number), Ok(Some(message)));
    assert_eq!(store.message_with_key(key, "a key"), Ok(Some(number)));
    assert_eq!(store.message_with_key(other, "a key"), Ok(None));
    store.commit(&[Write::ForgetRun(key)]).unwrap();
    store.purge(key).unwrap();
    let reused = insert(store, 1).key;
    assert_eq!(store.message_with_key(reused, "a key"), Ok(None));
}

fn mail_comes_soonest_first_for_each_recipient(store: &impl Store) {
    let letter = |recipient, name: &str, due| Mail {
        recipient,
        run_id: RunId("run 1".into()),
        name: name.into(),
        body: "{}".into(),
        posted_at: Timestamp(1),
        attempts: 0,
        due: Timestamp(due),
    };
    let mail = [
        letter(Recipient::Webhook, "late", 20),
        letter(Recipient::Index, "entry", 5),
        letter(Recipient::Webhook, "soon", 10),
    ];
    store
        .commit(&mail.each_ref().map(Write::InsertMail))
        .unwrap();
    let soonest = || store.mail(Recipient::Webhook, 1).unwrap().remove(0);
    let (id, mut first) = soonest();
    assert_eq!(first, mail[2]);
    first.due = Timestamp(30);
    first.attempts = 1;
    store.commit(&[Write::RetryMail(id, &first)]).unwrap();
    let (second_id, second) = soonest();
    assert_eq!(second, mail[0]);
    store.commit(&[Write::DeleteMail(second_id)]).unwrap();
    assert_eq!(soonest(), (id, first));
}

fn file(id: &str, name: Option<&str>, size: u64) -> StoredFile {
    let request = match name {
        Some(name) => NewUpload::artifact(name, size, None),
        None => NewUpload::checkpoint(size, None),
    };
    let run = RunId("run 1".into());
    StoredFile::start(id.into(), run, format!("key {id}"), request, Timestamp(1)).unwrap()
}

fn file_ids(store: &impl Store, shelf: Shelf, filter: FileFilter<'_>) -> Vec<String> {
    let files = store.files(shelf, filter).unwrap();
    files.into_iter().map(|file| file.id).collect()
}

fn files_are_found_and_counted_on_their_own_shelf(store: &impl Store) {
    assert_eq!(
        store.artifacts_except(RunKey(1), "a"),
        Ok(Totals::default())
    );
    let [key, other] = [1, 2].map(|key| insert(store, key).key);
    let shelf = Shelf::Run(key);
    let mut files = [
        file("1", Some("é"), 5 << 30),
        file("2", Some("b"), 2),
        file("3", Some("b"), 30),
        file("4", None, 400),
        file("5", Some("a"), 5000),
    ];
    store
        .commit(&files.each_ref().map(|file| Write::PutFile(shelf, file)))
        .unwrap();
    files[0].finish("hash", Timestamp(2));
    store.commit(&[Write::PutFile(shelf, &files[0])]).unwrap();
    assert_eq!(store.files(shelf, FileFilter::Id("1")).unwrap(), files[..1]);
    let ids = |filter| file_ids(store, shelf, filter);
    assert_eq!(ids(FileFilter::All), ["4", "5", "2", "3", "1"]);
    assert_eq!(ids(FileFilter::First(2)), ["1", "2"]);
    assert_eq!(ids(FileFilter::Key("key 3")), ["3"]);
    assert_eq!(ids(FileFilter::Name(Some("b"))), ["2", "3"]);
    assert_eq!(ids(FileFilter::Name(None)), ["4"]);
    let totals = Totals {
        count: 2,
        bytes: (5 << 30) + 30,
    };
    assert_eq!(store.artifacts_except(key, "a"), Ok(totals));
    assert_eq!(store.artifacts_except(other, "a"), Ok(Totals::default()));

    let writes = [
        Write::DiscardFile(shelf, "2"),
        Write::DeleteFile(shelf, "3"),
        Write::DiscardFile(Shelf::Run(other), "4"),
        Write::DeleteFile(Shelf::Trash, "5"),
    ];
    store.commit(&writes).unwrap();
    assert_eq!(ids(FileFilter::All), ["4", "5", "1"]);
    assert_eq!(file_ids(store, Shelf::Trash, FileFilter::All), ["2"]);
}

fn a_forgotten_runs_files_go_to_the_trash_and_checkpoints_with_the_last(store: &impl Store) {
    let [first, last] = [1, 2].map(|key| insert(store, key).key);
    for (shelf, id) in [
        (Shelf::Run(first), "1"),
        (Shelf::Run(last), "2"),
        (Shelf::Checkpoints, "3"),
    ] {
        store
            .commit(&[Write::PutFile(shelf, &file(id, None, 1))])
            .unwrap();
    }
    let trash = || file_ids(store, Shelf::Trash, FileFilter::First(9));
    store.commit(&[Write::ForgetRun(first)]).unwrap();
    assert_eq!(trash(), ["1"]);
    store.commit(&[Write::ForgetRun(last)]).unwrap();
    store.purge(first).unwrap();
    store.purge(last).unwrap();
    assert_eq!(trash(), ["1", "2", "3"]);
    assert!(file_ids(store, Shelf::Checkpoints, FileFilter::All).is_empty());
}

fn the_last_turn_is_found_among_settled_runs(store: &impl Store) {
    for (key, turn, closed_at) in [
        (1, Some(30), 40),
        (2, Some(30), 35),
        (3, Some(10), 20),
        (4, None, 50),
    ] {
        let mut run = insert(store, key);
        run.state.turn = turn.map(Timestamp);
        settle(store, &run, closed_at, Status::Completed);
    }
    insert(store, 5);
    let last = |since| store.last_settled_turn(Timestamp(since)).unwrap();
    assert_eq!(last(10), Some((Timestamp(30), RunKey(2))));
    assert_eq!(last(40), Some((Timestamp(30), RunKey(1))));
    assert_eq!(last(41), None);
}

fn an_erased_document_is_gone_and_its_neighbours_stay(store: &impl Store) {
    let [key, other] = [1, 2].map(|key| insert(store, key).key);
    let large = "é".repeat(2_000_000);
    let places = [
        (key, Document::Secrets),
        (key, Document::Tools),
        (other, Document::Secrets),
    ];
    store
        .commit(&places.map(|(key, name)| Write::Document(key, name, &large)))
        .unwrap();
    store
        .commit(&[Write::EraseDocument(key, Document::Secrets)])
        .unwrap();
    let lengths =
        places.map(|(key, name)| store.document(key, name).unwrap().map(|text| text.len()));
    assert_eq!(lengths, [None, Some(large.len()), Some(large.len())]);
}
