//! Trouble while an archive is being written.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{Site, manifest, noise, token, write};
use crate::checkpoint::{
    archive::pack::{Failure, Flaws, Packer, SMALL_BYTES},
    capture::Captured,
};

/// Packs the folder as it was listed before `script` ran.
fn pack_after(site: &Site, script: &str) -> Result<(Vec<u8>, Flaws), Failure> {
    let scan = site.scan();
    scan.settle();
    site.sh(script);
    let mut bytes = Vec::new();
    let mut packer = Packer::start(&mut bytes, u64::MAX, &manifest(), &token())?;
    packer.add_folder(&site.places.folder, &scan)?;
    let flaws = packer.finish()?;
    Ok((bytes, flaws))
}

/// Runs a script once a large file is being read, which is when 100 KB have been written.
struct Meddler<'a> {
    site: &'a Site,
    script: Option<&'a str>,
    bytes: Vec<u8>,
}

impl Write for Meddler<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(script) = self.script.take_if(|_| self.bytes.len() > 100_000) {
            self.site.sh(script);
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn pack_during(site: &Site, script: &str) -> Result<(Vec<u8>, Flaws), Failure> {
    let mut meddler = Meddler {
        site,
        script: Some(script),
        bytes: Vec::new(),
    };
    let (_, flaws) = site.capture().write(&mut meddler, &token())?;
    Ok((meddler.bytes, flaws))
}

fn names(files: &[(PathBuf, String)]) -> Vec<&str> {
    files
        .iter()
        .map(|(path, _)| path.to_str().unwrap())
        .collect()
}

#[test]
fn files_that_vanish_or_turn_into_something_else_are_named_and_the_rest_is_saved() {
    let site = Site::new();
    site.sh("mkdir d; touch d/inner gone linked piped rewritten; ln -s gone unlinked; echo private > ../outside");
    let script = "rm -r d gone linked piped unlinked; ln -s ../outside linked; mkfifo piped; echo longer > rewritten";
    let (archive, flaws) = pack_after(&site, script).unwrap();
    assert_eq!(
        names(&flaws.changed),
        ["d/inner", "gone", "linked", "piped", "unlinked"]
    );

    let other = Site::new();
    other.restore(&archive);
    assert_eq!(
        other.sh("find . ! -type d; cat rewritten"),
        "./rewritten\nlonger\n"
    );
}

#[test]
fn a_large_file_may_grow_while_it_is_read_but_not_shrink() {
    let site = Site::new();
    let content = noise(SMALL_BYTES as usize + 1);
    write(&site.path("large"), &content);
    write(&site.path("next"), "whole");
    let (archive, flaws) = pack_during(&site, "echo more >> large").unwrap();
    assert_eq!(names(&flaws.changed), ["large"]);
    let other = Site::new();
    other.restore(&archive);
    assert!(fs::read(other.path("large")).unwrap() == content);
    assert_eq!(other.sh("cat next"), "whole");

    let failure = pack_during(&site, ": > large").unwrap_err();
    assert!(matches!(failure, Failure::Unsteady(path) if path == Path::new("large")));
}

#[test]
fn a_repository_that_moves_on_after_it_was_listed_is_not_saved_in_pieces() {
    for script in ["git commit -qam 2", "git add file", "git gc -q"] {
        let site = Site::new();
        site.sh("git init -q; echo 1 > file; git add .; git commit -qm 1; echo 2 > file");
        let failure = pack_after(&site, script).unwrap_err();
        assert!(
            matches!(failure, Failure::Unsteady(path) if path.starts_with(".git")),
            "{script}"
        );
    }
}

#[test]
fn a_commit_while_the_work_is_read_leaves_the_saved_repository_whole() {
    let site = Site::new();
    site.sh("git init -q; echo 1 > file; git add .; git commit -qm first");
    write(&site.path("-large"), noise(1 << 20));
    let (archive, _) = pack_during(&site, "echo 2 > file; git commit -qam second").unwrap();
    let other = Site::new();
    other.restore(&archive);
    assert_eq!(
        other.sh("git fsck --strict; git log --format=%s; cat file"),
        "first\n2\n"
    );
}

#[test]
fn a_full_disk_is_an_error() {
    let site = Site::new();
    write(&site.path("file"), "1");
    let full = File::options().write(true).open("/dev/full").unwrap();
    let failure = site.capture().write(full, &token()).err().unwrap();
    assert!(matches!(failure, Failure::Io(error) if error.kind() == io::ErrorKind::StorageFull));
}

#[test]
fn a_folder_past_the_limit_is_a_warning_that_names_its_largest_file() {
    let site = Site::new();
    write(&site.path("small"), "1");
    write(&site.path("video.mp4"), noise(1_100_000));
    let mut capture = site.capture();
    capture.limit = 1 << 20;
    let Ok(Captured::TooLarge(warning)) = capture.if_changed(None, site.root.path(), &token())
    else {
        panic!("it is within the limit");
    };
    assert!(warning.message.contains("limit of 1 MiB"), "{warning:?}");
    assert!(warning.message.ends_with(r#""video.mp4""#), "{warning:?}");
}

#[test]
fn an_archive_that_nobody_waits_for_is_given_up() {
    let site = Site::new();
    let token = token();
    token.cancel();
    assert!(site.capture().write(io::sink(), &token).is_err());
}
