use super::*;

fn read_all(spool: &mut Spool, offset: u64, limit: u64) -> String {
    let (mut at, mut all) = (spool.seek(offset).unwrap(), Vec::new());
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
