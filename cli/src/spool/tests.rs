use super::*;

fn read_all(spool: &mut Spool, offset: u64, limit: u64) -> String {
    let mut at = spool.seek(offset).unwrap();
    let mut all = Vec::new();
    while at != spool.end() {
        let lines;
        (lines, at) = spool.read(at, limit).unwrap();
        all.extend(lines);
    }
    String::from_utf8(all).unwrap()
}

fn stored(manifest: &str, segments: &[(u64, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("spool.json"), manifest).unwrap();
    for (offset, lines) in segments {
        fs::write(folder.path().join(format!("{offset:020}.ndjson")), lines).unwrap();
    }
    folder
}

const VERSION_1: &str = r#"{"version":1,"agentUrl":"http://c/_agent/r","instance":"i","agentToken":"t","exit":{"code":3}}"#;

#[test]
fn a_spool_of_version_1_opens_without_its_half_written_event() {
    let folder = stored(VERSION_1, &[(7, "a\nb\n"), (9, "c\nhal")]);
    let mut spool = Spool::open(folder.path().into()).unwrap();
    assert_eq!(spool.manifest.exit.as_ref().unwrap().code, Some(3));
    assert_eq!(read_all(&mut spool, 8, 100), "b\nc\n");
    assert_eq!(spool.end().offset, 10);
    assert!(spool.seek(6).is_err());
    assert!(Spool::open(folder.path().into()).is_err(), "it is locked");
}

#[test]
fn a_spool_from_a_later_release_is_refused() {
    let folder = stored(r#"{"version":2}"#, &[]);
    let error = Spool::open(folder.path().into()).err().unwrap();
    assert!(format!("{error:#}").contains("newer runwarden"));
}

#[test]
fn events_come_back_once_from_any_offset_and_leave_when_acknowledged() {
    let folder = stored(VERSION_1, &[]);
    let mut spool = Spool::open(folder.path().into()).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let lines: Vec<_> = (0..60)
        .map(|n| format!("{n}{}\n", "x".repeat(random.usize(..600_000))))
        .collect();
    lines
        .iter()
        .for_each(|line| spool.append(line.as_bytes()).unwrap());
    for offset in [0, 1, 17, 41, 59, 60] {
        spool.release(offset as u64);
        let limit = random.u64(1..1_000_000);
        assert!(read_all(&mut spool, offset as u64, limit) == lines[offset..].concat());
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    spool.remove();
    assert!(!folder.path().exists());
}

/// Puts a folder where the segment that starts at `offset` would go, so that writing it fails.
fn block(spool: &Spool, offset: u64) -> PathBuf {
    let path = spool.folder().join(format!("{offset:020}.ndjson"));
    fs::create_dir(&path).unwrap();
    path
}

#[test]
fn events_are_held_while_the_disk_refuses_them_and_written_once_it_recovers() {
    let folder = stored(VERSION_1, &[(0, "a\n")]);
    let mut spool = Spool::open(folder.path().into()).unwrap();
    let blocker = block(&spool, 1);
    spool.append(b"b\nc\n").unwrap();
    spool.append(b"d\n").unwrap();
    assert!(spool.disk_error().is_some());
    for (offset, rest) in [(0, "a\nb\nc\nd\n"), (1, "b\nc\nd\n"), (3, "d\n")] {
        assert_eq!(read_all(&mut spool, offset, 1), rest);
        assert_eq!(read_all(&mut spool, offset, 100), rest);
    }
    let error = spool.keep("t").unwrap_err().to_string();
    assert!(
        error.contains("the last 3 events and the exit are lost"),
        "{error}"
    );

    fs::remove_dir(blocker).unwrap();
    spool.append(b"e\n").unwrap();
    assert!(spool.disk_error().is_none());
    drop(spool);
    let mut reopened = Spool::open(folder.path().into()).unwrap();
    assert_eq!(read_all(&mut reopened, 0, 100), "a\nb\nc\nd\ne\n");
}

#[test]
fn acknowledged_events_leave_memory_and_no_gap_is_left_on_disk() {
    let folder = stored(VERSION_1, &[(0, "a\n")]);
    let mut spool = Spool::open(folder.path().into()).unwrap();
    let blocker = block(&spool, 1);
    spool.append(b"b\n").unwrap();
    spool.release(2);
    assert_eq!(spool.held_bytes(), 0);
    fs::remove_dir(blocker).unwrap();
    spool.append(b"c\n").unwrap();
    drop(spool);
    let mut reopened = Spool::open(folder.path().into()).unwrap();
    assert_eq!(read_all(&mut reopened, 2, 100), "c\n");
    assert!(
        reopened.seek(0).is_err(),
        "event 0 would be followed by event 2"
    );
}

#[test]
fn memory_is_bounded_first_by_waiting_and_then_by_failing() {
    let folder = stored(VERSION_1, &[]);
    let mut spool = Spool::open(folder.path().into()).unwrap();
    block(&spool, 0);
    let mebibyte = "x".repeat(1024 * 1024 - 1) + "\n";
    for held in 0..24 {
        assert_eq!(spool.has_room(), held < 8);
        spool.append(mebibyte.as_bytes()).unwrap();
    }
    let error = spool.append(b"a\n").unwrap_err().to_string();
    assert!(error.starts_with("cannot write to"), "{error}");
    assert_eq!(spool.end().offset, 24);
}

#[test]
fn a_full_disk_is_told_from_other_errors() {
    let error = anyhow::Error::new(fs::write("/dev/full", "x").unwrap_err());
    assert!(files::is_disk_full(&error.context("cannot write")));
    let manifest = Manifest::new("http://c".into(), "i".into());
    assert!(Spool::create("/dev/null/spool".into(), manifest).is_err());
}
