//! Artifacts and checkpoints. The bucket is left out: these play its answers.

use serde_json::{Value, json};

use crate::{
    engine::{
        fault::Result,
        files::{StoredFile, UploadInput, UploadStep},
        json::request,
        store::{FileFilter, Shelf, Store, Write},
        thread::Input,
    },
    protocol::{ErrorCode, RunId, Timestamp, limits},
    tests::world::{RUNNER, World, finished},
};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

pub fn sha() -> String {
    "ab".repeat(32)
}

fn artifact(name: &str, size: u64) -> Value {
    json!({"type": "artifact", "name": name, "size": size})
}

/// An artifact whose upload is finished.
pub fn whole(name: &str, size: u64) -> StoredFile {
    let body = request(artifact(name, size).to_string().as_bytes()).unwrap();
    let run = RunId("run".into());
    let mut file = StoredFile::start("id".into(), run, "key".into(), body, Timestamp(0)).unwrap();
    file.finish(&sha(), Timestamp(0));
    file
}

fn checkpoint(parent: Option<&StoredFile>) -> Value {
    json!({"type": "checkpoint", "size": 1, "parent": parent.map(|file| &file.id)})
}

fn code<T>(result: Result<T>) -> Option<ErrorCode> {
    result.err().map(|fault| fault.code)
}

fn ask(world: &mut World, run: &RunId, input: UploadInput<'_>) -> Result<StoredFile> {
    world.ask(Input::Upload {
        run,
        instance: Some("own"),
        input,
    })
}

fn step(world: &mut World, file: &StoredFile, step: UploadStep) -> Result<StoredFile> {
    ask(world, &file.run_id, UploadInput::Step(&file.id, step))
}

fn start(world: &mut World, run: &RunId, key: &str, body: Value) -> Result<StoredFile> {
    let input = UploadInput::Start {
        request: request(body.to_string().as_bytes())?,
        key: Some(key.to_owned()),
        // Later ids sort earlier, so that no order can lean on them.
        fresh_id: format!("id{}", 999_999 - world.store.0.writes.get()),
    };
    let file = ask(world, run, input)?;
    step(
        world,
        &file,
        UploadStep::Opened(format!("open {}", file.id)),
    )
}

fn store_part(world: &mut World, file: &StoredFile, number: usize) -> Result<StoredFile> {
    let tag = format!("tag {number}");
    step(world, file, UploadStep::PartStored { number, tag })
}

fn finish(world: &mut World, file: &StoredFile) -> Result<StoredFile> {
    for number in 1..=file.parts.len() {
        store_part(world, file, number)?;
    }
    step(world, file, UploadStep::Finishing(sha()))?;
    step(world, file, UploadStep::Finished(sha()))
}

fn upload(world: &mut World, run: &RunId, key: &str, body: Value) -> Result<StoredFile> {
    let file = start(world, run, key, body)?;
    finish(world, &file)
}

fn end(world: &mut World, run: &RunId) {
    world.send(run, finished());
    world.exit(run, json!({"code": 0})).unwrap();
}

fn sizes(world: &World, run: &RunId) -> Vec<(String, u64)> {
    let listed = world.thread.artifacts(run).unwrap().artifacts;
    Vec::from_iter(listed.into_iter().map(|file| (file.name, file.size)))
}

fn checkpoint_ids(world: &World, run: &RunId) -> Vec<String> {
    let listed = world.thread.checkpoints(run, Some("own")).unwrap();
    Vec::from_iter(listed.checkpoints.into_iter().map(|one| one.checkpoint_id))
}

fn report_removal(world: &mut World, result: Result<(), String>) -> Vec<String> {
    let files = world.removals.remove(0);
    let ids = files.iter().map(|file| file.id.clone()).collect();
    let _ = world.handle(Input::FilesRemoved { files, result });
    ids
}

/// Lets the bucket remove all that it is asked to, and gives the ids.
fn removed(world: &mut World) -> Vec<String> {
    let mut ids = Vec::new();
    while !world.removals.is_empty() {
        ids.extend(report_removal(world, Ok(())));
    }
    ids.sort();
    ids
}

fn ids<const N: usize>(files: [&StoredFile; N]) -> Vec<String> {
    let mut ids = files.map(|file| file.id.clone()).to_vec();
    ids.sort();
    ids
}

#[test]
fn an_upload_resumes_after_a_restart_and_is_listed_only_once_whole() {
    let mut world = World::new(&[]);
    let run = world.active(json!({}));
    let body = || artifact("out/a.mp4", 40 * MIB);
    let file = start(&mut world, &run, "k", body()).unwrap();
    store_part(&mut world, &file, 3).unwrap();
    store_part(&mut world, &file, 1).unwrap();
    world.outage("1s");

    let resumed = start(&mut world, &run, "k", body()).unwrap();
    assert_eq!(resumed.id, file.id);
    assert_eq!(resumed.progress().parts, [1, 3]);
    let early = step(&mut world, &file, UploadStep::Finishing(sha()));
    assert_eq!(early.unwrap_err().message, "part 2 has not been stored yet");
    assert_eq!(sizes(&world, &run), []);
    assert!(world.thread.artifact(&run, "out/a.mp4").is_err());

    let whole = finish(&mut world, &file).unwrap();
    assert_eq!(whole.progress().parts, [1, 2, 3]);
    assert_eq!(sizes(&world, &run), [("out/a.mp4".to_owned(), 40 * MIB)]);
    assert_eq!(finish(&mut world, &file), Ok(whole.clone()));
    assert_eq!(start(&mut world, &run, "k", body()), Ok(whole.clone()));
    assert_eq!(step(&mut world, &file, UploadStep::Lost), Ok(whole));
    let conflicts = [
        start(&mut world, &run, "k", artifact("out/a.mp4", 1)),
        step(&mut world, &file, UploadStep::Finishing("0".repeat(64))),
    ];
    assert_eq!(
        conflicts.map(code),
        [Some(ErrorCode::IdempotencyConflict); 2]
    );
}

#[test]
fn a_part_must_have_its_exact_length_and_a_late_repeat_does_not_undo_it() {
    let mut world = World::new(&[]);
    let run = world.active(json!({}));
    let file = start(&mut world, &run, "k", artifact("a", 16 * MIB + 5)).unwrap();
    store_part(&mut world, &file, 1).unwrap();
    store_part(&mut world, &file, 2).unwrap();
    let mut send =
        |number, bytes| step(&mut world, &file, UploadStep::SendingPart { number, bytes });
    for (number, bytes) in [
        (0, Some(5)),
        (3, Some(0)),
        (1, Some(5)),
        (2, Some(6)),
        (2, None),
    ] {
        assert_eq!(code(send(number, bytes)), Some(ErrorCode::InvalidRequest));
    }
    let repeated = send(2, Some(5)).unwrap();
    assert_eq!(repeated.progress().parts, [1, 2]);
    assert!(file.needs_part(2) && !repeated.needs_part(2));
}

#[test]
fn an_upload_that_the_bucket_has_lost_or_soon_will_starts_afresh() {
    let mut world = World::new(&[]);
    let run = world.active(json!({}));
    end(&mut world, &run);
    let begin = |world: &mut World| start(world, &run, "k", artifact("a", 1)).unwrap();
    let lost = begin(&mut world);
    assert_eq!(
        code(step(&mut world, &lost, UploadStep::Lost)),
        Some(ErrorCode::NotFound)
    );
    assert_eq!(removed(&mut world), ids([&lost]));
    let old = begin(&mut world);
    store_part(&mut world, &old, 1).unwrap();
    world.pass("150h");
    assert!(begin(&mut world).progress().parts.is_empty());
    assert_eq!(removed(&mut world), ids([&old]));
}

#[test]
fn an_artifact_is_replaced_only_by_a_whole_one() {
    let mut world = World::new(&[]);
    let run = world.active(json!({}));
    let first = upload(&mut world, &run, "1", artifact("a", 1)).unwrap();
    let abandoned = start(&mut world, &run, "2", artifact("a", 2)).unwrap();
    let last = start(&mut world, &run, "3", artifact("a", 3)).unwrap();
    assert_eq!(removed(&mut world), ids([&abandoned]));
    assert_eq!(
        code(finish(&mut world, &abandoned)),
        Some(ErrorCode::NotFound)
    );
    assert_eq!(world.thread.artifact(&run, "a"), Ok(first.clone()));

    world.store.0.failing.set(true);
    assert_eq!(
        code(finish(&mut world, &last)),
        Some(ErrorCode::Unavailable)
    );
    world.store.0.failing.set(false);
    assert!(world.removals.is_empty());
    finish(&mut world, &last).unwrap();
    assert_eq!(sizes(&world, &run), [("a".to_owned(), 3)]);
    assert_eq!(removed(&mut world), ids([&first]));
}

#[test]
fn unfinished_uploads_count_towards_the_limits_and_what_is_replaced_does_not() {
    let mut world = World::new(&[]);
    let run = world.active(json!({}));
    let store = world.store.clone();
    let shelf = Shelf::Run(world.thread.run(&run).unwrap().key());
    let mut refusal = |key: &str, body| start(&mut world, &run, key, body).err().map(|f| f.message);
    assert_eq!(refusal("1", artifact("a", 4 * GIB)), None);
    assert_eq!(refusal("2", artifact("b", GIB)), None);
    assert_eq!(
        refusal("3", artifact("c", 1)).unwrap(),
        "the run's artifacts would be over the limit of 5 GiB"
    );
    assert_eq!(refusal("4", artifact("a", 4 * GIB)), None);
    assert_eq!(
        refusal("5", artifact("a", u64::MAX)).unwrap(),
        "the artifact is over the limit of 5 GiB"
    );
    assert_eq!(
        refusal("6", json!({"type": "checkpoint", "size": 2 * GIB})),
        None
    );
    assert_eq!(
        refusal("7", json!({"type": "checkpoint", "size": 2 * GIB + 1})).unwrap(),
        "the checkpoint is over the limit of 2 GiB"
    );
    // Uploading this many would make the test slow.
    for number in 3..limits::ARTIFACTS {
        let mut file = whole(&format!("file {number}"), 0);
        file.id = number.to_string();
        store.commit(&[Write::PutFile(shelf, &file)]).unwrap();
    }
    assert_eq!(refusal("last", artifact("last", 0)), None);
    assert_eq!(
        refusal("8", artifact("c", 0)).unwrap(),
        "the run's artifacts would be over the limit of 1000 files"
    );
    assert_eq!(refusal("9", artifact("b", 1)), None);
}

#[test]
fn a_bad_request_names_its_field() {
    let mut world = World::new(&[]);
    let run = world.active(json!({}));
    let typed = |text| json!({"type": "artifact", "name": "a", "size": 1, "contentType": text});
    let names = ["", "/a", "a/", "a//b", "../a", "a/./b", "a\\b", "a\nb"];
    let types = [
        "",
        "html",
        "text/",
        "text/html\r\nx: y",
        "text/é",
        "a/b, c/d",
    ];
    let cases = (names.map(|name| ("name", artifact(name, 1))).into_iter())
        .chain(types.map(|text| ("contentType", typed(text))))
        .chain([
            ("name", json!({"type": "artifact", "size": 1})),
            (
                "name",
                json!({"type": "checkpoint", "size": 1, "name": "a"}),
            ),
            (
                "parent",
                json!({"type": "artifact", "name": "a", "size": 1, "parent": "p"}),
            ),
            ("size", json!({"type": "checkpoint", "size": -1})),
        ]);
    for (field, body) in cases {
        let fault = start(&mut world, &run, "k", body.clone()).unwrap_err();
        assert!(
            fault.code == ErrorCode::InvalidRequest && fault.message.contains(field),
            "{body}: {fault:?}"
        );
    }
    let file = start(&mut world, &run, "k", typed("text/plain; charset=utf-8")).unwrap();
    store_part(&mut world, &file, 1).unwrap();
    let short = step(&mut world, &file, UploadStep::Finished("ab".into()));
    assert_eq!(code(short), Some(ErrorCode::InvalidRequest));
    let shouted = step(
        &mut world,
        &file,
        UploadStep::Finished(sha().to_uppercase()),
    );
    assert_eq!(shouted.unwrap().sha256, Some(sha()));
}

#[test]
fn only_the_agent_that_claimed_a_run_uploads_and_a_forced_cancel_ends_that() {
    let mut world = World::new(&[]);
    let run = world.active(json!({}));
    let kept = upload(&mut world, &run, "1", artifact("kept", 1)).unwrap();
    let file = start(&mut world, &run, "2", artifact("cut", 1)).unwrap();
    let stranger = world.handle(Input::Upload {
        run: &run,
        instance: Some("another"),
        input: UploadInput::Step(&file.id, UploadStep::Lost),
    });
    assert_eq!(code(stranger), Some(ErrorCode::Claimed));
    assert_eq!(
        code(world.thread.checkpoints(&run, None)),
        Some(ErrorCode::Claimed)
    );
    let neighbour = world.active(json!({"ifBusy": "parallel"}));
    let borrowed = ask(
        &mut world,
        &neighbour,
        UploadInput::Step(&file.id, UploadStep::Lost),
    );
    assert_eq!(code(borrowed), Some(ErrorCode::NotFound));

    world.cancel(&run, json!({"force": true})).unwrap();
    assert_eq!(code(finish(&mut world, &file)), Some(ErrorCode::Closed));
    assert_eq!(
        code(world.thread.checkpoints(&run, Some("own"))),
        Some(ErrorCode::Closed)
    );
    assert_eq!(world.thread.artifact(&run, "kept"), Ok(kept));
}

#[test]
fn a_checkpoint_must_follow_the_newest_and_the_one_before_is_kept() {
    let mut world = World::new(&[]);
    let run = world.active(json!({}));
    let first = upload(&mut world, &run, "1", checkpoint(None)).unwrap();
    let orphan = start(&mut world, &run, "x", checkpoint(None));
    assert_eq!(code(orphan), Some(ErrorCode::StaleCheckpoint));
    let second = upload(&mut world, &run, "2", checkpoint(Some(&first))).unwrap();
    let third = start(&mut world, &run, "3", checkpoint(Some(&second))).unwrap();
    assert_eq!(checkpoint_ids(&world, &run), [&*second.id, &*first.id]);
    assert!(
        world
            .thread
            .checkpoint(&run, Some("own"), &third.id)
            .is_err()
    );
    assert!(world.removals.is_empty());

    let third = finish(&mut world, &third).unwrap();
    assert_eq!(checkpoint_ids(&world, &run), [&*third.id, &*second.id]);
    assert_eq!(removed(&mut world), ids([&first]));
    assert_eq!(sizes(&world, &run), []);
    let repeated = upload(&mut world, &run, "3", checkpoint(Some(&second)));
    assert_eq!(repeated, Ok(third), "a reply may have been lost");
    let fork = start(&mut world, &run, "y", checkpoint(Some(&second)));
    assert_eq!(code(fork), Some(ErrorCode::StaleCheckpoint));
}

#[test]
fn an_agent_that_comes_back_cannot_overwrite_the_work_of_a_later_run() {
    let mut world = World::new(&[]);
    let lost = world.active(json!({}));
    let saved = upload(&mut world, &lost, "1", checkpoint(None)).unwrap();
    let next = world.create(json!({}));
    let early = start(&mut world, &next, "1", checkpoint(Some(&saved)));
    assert_eq!(
        code(early),
        Some(ErrorCode::StaleCheckpoint),
        "it is queued"
    );

    let late = start(&mut world, &lost, "2", checkpoint(Some(&saved))).unwrap();
    store_part(&mut world, &late, 1).unwrap();
    step(&mut world, &late, UploadStep::Finishing(sha())).unwrap();
    // The next run starts while the bucket joins the parts.
    end(&mut world, &lost);
    let finished = step(&mut world, &late, UploadStep::Finished(sha()));
    assert_eq!(code(finished), Some(ErrorCode::StaleCheckpoint));
    assert_eq!(removed(&mut world), ids([&late]));
    assert_eq!(checkpoint_ids(&world, &next), [&*saved.id]);

    end(&mut world, &next);
    world.outage("1m");
    let again = start(&mut world, &lost, "3", checkpoint(Some(&saved)));
    assert_eq!(
        code(again),
        Some(ErrorCode::StaleCheckpoint),
        "the later run is settled"
    );
    upload(&mut world, &lost, "4", artifact("still taken", 1)).unwrap();
    upload(&mut world, &next, "1", checkpoint(Some(&saved))).unwrap();
}

#[test]
fn a_run_that_waited_behind_a_retry_starts_after_it_though_it_is_older() {
    let mut world = World::new(&RUNNER);
    let first = world.active(json!({"retries": 1}));
    let waiting = world.create(json!({}));
    world.send(
        &first,
        json!({"type": "RUN_ERROR", "message": "gone", "code": "interrupted"}),
    );
    world.exit(&first, json!({"code": 1})).unwrap();
    let retry = world.record(&first).retried_as.unwrap();
    world.pass("1s");
    let saved = upload(&mut world, &retry, "1", checkpoint(None)).unwrap();
    end(&mut world, &retry);
    let late = start(&mut world, &retry, "2", checkpoint(Some(&saved)));
    assert_eq!(code(late), Some(ErrorCode::StaleCheckpoint));
    upload(&mut world, &waiting, "1", checkpoint(Some(&saved))).unwrap();
}

#[test]
fn files_go_with_their_run_and_checkpoints_with_the_last() {
    let mut world = World::new(&[("RETENTION", "1h")]);
    let first = world.active(json!({}));
    let whole = upload(&mut world, &first, "1", artifact("a", 1)).unwrap();
    let saved = upload(&mut world, &first, "2", checkpoint(None)).unwrap();
    let unfinished = start(&mut world, &first, "3", checkpoint(Some(&saved))).unwrap();
    end(&mut world, &first);
    let last = world.active(json!({}));
    let own = upload(&mut world, &last, "1", artifact("a", 1)).unwrap();

    world.delete(&first).unwrap();
    assert_eq!(removed(&mut world), ids([&whole, &unfinished]));
    assert_eq!(checkpoint_ids(&world, &last), [&*saved.id]);
    end(&mut world, &last);
    world.pass("1h");
    assert_eq!(world.times_emptied, 0, "the bucket has not confirmed");
    assert_eq!(removed(&mut world), ids([&saved, &own]));
    assert_eq!(world.times_emptied, 1);
}

#[test]
fn a_removal_outlasts_restarts_silence_and_failures_of_the_bucket_and_of_storage() {
    let mut world = World::new(&[]);
    let run = world.active(json!({}));
    for number in 0..150 {
        let name = number.to_string();
        start(&mut world, &run, &name, artifact(&name, 1)).unwrap();
    }
    end(&mut world, &run);
    world.delete(&run).unwrap();
    world.outage("1s");
    world.pass("1s");
    assert_eq!(world.removals.drain(..).count(), 1, "after a restart");
    world.pass("2m");
    assert_eq!(world.removals.len(), 1, "after no answer");

    let start = world.now;
    let mut attempts = 0;
    while world.now.since(start).as_secs() < 24 * 3600 {
        report_removal(&mut world, Err("the bucket is down".into()));
        attempts += 1;
        world.reload();
        while world.removals.is_empty() {
            world.pass_until(world.alarm.unwrap());
        }
    }
    assert!((24..45).contains(&attempts), "{attempts} attempts in a day");

    world.store.0.failing.set(true);
    report_removal(&mut world, Ok(()));
    world.store.0.failing.set(false);
    while world.removals.is_empty() {
        world.pass_until(world.alarm.unwrap());
    }
    assert_eq!(world.times_emptied, 0);
    assert_eq!(removed(&mut world).len(), 150);
    assert_eq!(
        world.store.files(Shelf::Trash, FileFilter::All),
        Ok(Vec::new())
    );
    assert_eq!(world.times_emptied, 1);
}
