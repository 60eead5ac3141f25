//! Restoring is whole or not at all, and stays inside its folder.

use std::{fs, io::Write};

use flate2::{Compression, write::GzEncoder};
use tar::{Builder, EntryType, Header};

use super::{Site, manifest, mutate, noise, token, write};
use crate::checkpoint::{archive::unpack::Failure, staging::Staged};

const MANIFEST: &str = r#"{"version": 1, "firstRunId": "run_1", "folder": "/work"}"#;
const EVERYTHING: &str = "cd ..; find . -mindepth 1 | LC_ALL=C sort";

/// An entry's type, its name, and its content or its link's target.
type Entry<'a> = (EntryType, &'a str, &'a str);

/// Names are written as they are, which `tar` itself would refuse.
fn tar(manifest: &str, entries: &[Entry<'_>]) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    for (kind, name, text) in [(EntryType::Regular, "manifest.json", manifest)]
        .iter()
        .chain(entries)
    {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        header.set_mode(0o755);
        let content = if kind.is_file() { text } else { "" };
        if !kind.is_file() {
            header.set_link_name_literal(text).unwrap();
        }
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The archive is refused, and nothing is left of the attempt.
fn refusal(archive: &[u8]) -> Failure {
    let site = Site::new();
    let failure = Staged::new(&site.places, archive, &token()).err().unwrap();
    assert_eq!(site.sh(EVERYTHING), "./work\n", "{failure:?}");
    failure
}

#[test]
fn no_name_or_link_leads_out_of_the_folder() {
    use EntryType::{Directory, Fifo, Link, Regular, Symlink};
    let elsewhere = tempfile::tempdir().unwrap();
    let absolute = elsewhere.path().join("file");
    let absolute = absolute.to_str().unwrap();
    let cases: [&[Entry<'_>]; 10] = [
        &[(Regular, "folder/../../../file", "x")],
        &[(Regular, absolute, "x")],
        &[(Regular, "other/file", "x")],
        &[
            (Symlink, "folder/up", "../../.."),
            (Regular, "folder/up/file", "x"),
        ],
        &[
            (Symlink, "folder/up", "../../.."),
            (Directory, "folder/up", ""),
        ],
        &[
            (Symlink, "folder/file", absolute),
            (Regular, "folder/file", "x"),
        ],
        &[(Symlink, "folder", "../..")],
        &[(Symlink, "conversation/id.jsonl", absolute)],
        &[(Link, "folder/file", absolute)],
        &[(Fifo, "folder/pipe", "")],
    ];
    for entries in cases {
        let failure = refusal(&gzip(&tar(MANIFEST, entries)));
        assert!(
            matches!(failure, Failure::Damaged(_)),
            "{entries:?}: {failure:?}"
        );
        assert_eq!(fs::read_dir(elsewhere.path()).unwrap().count(), 0);
    }
}

#[test]
fn an_archive_that_is_cut_short_or_altered_is_damaged() {
    let site = Site::new();
    write(&site.path("file"), noise(50_000));
    let archive = site.archive();
    let mut altered = archive.clone();
    altered[25_000] ^= 1;
    let no_manifest = gzip(&tar("[]", &[]));
    let cut = |length| &archive[..length];
    for bytes in [
        cut(0),
        cut(25_000),
        cut(archive.len() - 1),
        &altered,
        &no_manifest,
        b"text",
    ] {
        assert!(matches!(refusal(bytes), Failure::Damaged(_)));
    }
}

#[test]
fn a_later_version_is_not_taken_for_damage() {
    let Failure::Passing(error) = refusal(&gzip(&tar(r#"{"version": 2}"#, &[]))) else {
        panic!("it counts as damaged");
    };
    assert!(error.to_string().contains("needs a newer runwarden"));
}

#[test]
fn a_name_that_only_the_file_system_finds_taken_is_not_taken_for_damage() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("folder")).unwrap();
    let archive = gzip(&tar(MANIFEST, &[]));
    let unpacked = crate::checkpoint::archive::unpack::unpack(&*archive, root.path(), &token());
    assert!(matches!(unpacked, Err(Failure::Passing(_))), "{unpacked:?}");
}

#[test]
fn version_1_opens() {
    let json = r#"{"version": 1, "firstRunId": "run_1", "folder": "/work", "agent": "codex",
        "conversation": {"id": "c"}, "holds": {"firstRunId": "run_1", "messages": ["m"]}, "more": 1}"#;
    let archive = gzip(&tar(
        json,
        &[(EntryType::Regular, "folder/src/file", "text")],
    ));
    let site = Site::new();
    let staged = Staged::new(&site.places, &*archive, &token()).unwrap();
    let remembered = staged.manifest().remembered.as_ref().unwrap();
    assert_eq!(remembered.agent, "codex");
    assert_eq!(remembered.conversation.id, "c");
    assert_eq!(remembered.messages_of("run_1").unwrap(), ["m"]);
    staged.move_in(&site.places, None).unwrap();
    assert_eq!(site.sh("cat src/file"), "text");
}

#[test]
fn random_damage_never_panics_or_leaves_anything_behind() {
    let entries = [
        (EntryType::Directory, "folder/d", ""),
        (EntryType::Symlink, "folder/l", "../../.."),
        (EntryType::Regular, "folder/d/file", "text"),
    ];
    let sound = tar(MANIFEST, &entries);
    let site = Site::new();
    let mut random = fastrand::Rng::with_seed(3);
    let mut opened = 0;
    for _ in 0..400 {
        let mut bytes = mutate(&sound, &mut random);
        // With its checksum mended, a damaged header gets as far as this crate's own code.
        for start in [0, 1024, 1536, 2048] {
            if let Some(block) = bytes.get_mut(start..start + 512) {
                let mut header = Header::from_byte_slice(block).clone();
                header.set_cksum();
                block.copy_from_slice(header.as_bytes());
            }
        }
        opened += usize::from(Staged::new(&site.places, &*gzip(&bytes), &token()).is_ok());
    }
    assert!((1..400).contains(&opened));
    assert_eq!(site.sh(EVERYTHING), "./work\n");
}

#[test]
fn the_config_file_that_is_there_stays_and_what_a_killed_restore_left_goes() {
    let site = Site::new();
    site.sh("mkdir src; echo 1 > src/file; echo saved > runwarden.toml");
    let other = Site::new();
    other.sh("mkdir -p src .runwarden-restore/folder; touch .runwarden-restore/folder/half; echo given > runwarden.toml");
    other.restore(&site.archive());
    assert_eq!(
        other.sh("ls -A; cat src/file runwarden.toml"),
        "runwarden.toml\nsrc\n1\ngiven\n"
    );
}

#[test]
fn a_move_that_fails_is_undone() {
    let site = Site::new();
    site.sh("touch a b c d e blocked f g h");
    let other = Site::new();
    other.sh("mkdir blocked");
    let staged = Staged::new(&other.places, &*site.archive(), &token()).unwrap();
    let error = staged.move_in(&other.places, None).unwrap_err();
    assert!(error.to_string().ends_with("blocked\" is in the way"));
    drop(staged);
    assert_eq!(other.sh("ls -A"), "blocked\n");
}

#[test]
fn a_stale_folder_is_moved_aside_whole_and_the_baseline_comes_back() {
    let site = Site::new();
    site.sh("echo new > file; mkdir ../baseline; echo start > ../baseline/bundle");
    let other = Site::new();
    other.sh("echo old > file; echo cache > .gitignore; touch cache");
    let staged = Staged::new(&other.places, &*site.archive(), &token()).unwrap();
    assert_eq!(*staged.manifest(), manifest());
    let aside = other.root.path().join("aside");
    staged.move_in(&other.places, Some(&aside)).unwrap();
    staged.install_baseline(&other.places).unwrap();
    drop(staged);
    assert_eq!(
        other.sh("ls -A; cat file ../baseline/*"),
        "file\nnew\nstart\n"
    );
    assert_eq!(
        other.sh("cd ../aside; ls -A; cat file"),
        ".gitignore\ncache\nfile\nold\n"
    );
}
