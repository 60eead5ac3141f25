//! What is saved of a folder, and how it comes back.

use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt};

use super::{Site, token, write};
use crate::checkpoint::capture::Captured;

const LISTING: &str = r"find . -mindepth 1 \( -type f -printf '%P %m %s %Ts\n' \) \
    -o -printf '%P %y %m %l\n' | LC_ALL=C sort";

#[test]
fn modes_times_links_empty_folders_and_odd_names_come_back() {
    let site = Site::new();
    site.sh(
        "mkdir -p empty/inner private locked; echo 1 > locked/file; chmod 555 locked
        chmod 700 private; echo run > tool; chmod 755 tool; touch -d 2001-02-03 old; chmod 444 old
        ln -s tool near; ln -s a/.//b/ untidy; ln -s ../outside out; ln -s \"$PWD/..\" absolute
        ln -s $(printf 'long/%.0s' $(seq 40))end far; echo private > ../outside",
    );
    let long = format!("{0}/{0}", "n".repeat(200));
    let names = [
        "with space",
        "naïve/日本語",
        "two\nlines",
        "..dots",
        "a..b/...",
        "-rf",
        r"back\slash",
        &long,
    ];
    for name in names {
        write(&site.path(name), name);
    }
    let not_text = OsStr::from_bytes(b"bytes\xff");
    write(&site.places.folder.join(not_text), "bytes");

    let other = site.restored();
    assert_eq!(other.sh(LISTING), site.sh(LISTING));
    for name in names {
        assert_eq!(fs::read_to_string(other.path(name)).unwrap(), name);
    }
    assert_eq!(
        fs::read(other.places.folder.join(not_text)).unwrap(),
        b"bytes"
    );
    assert!(!other.path("out").exists(), "the link was followed");
    for site in [site, other] {
        site.sh("chmod 755 locked");
    }
}

#[test]
fn a_pipe_is_left_out_with_a_warning_that_shows_its_name_as_text() {
    let site = Site::new();
    site.sh("echo 1 > file; mkfifo .gitignore \"$(printf 'red\\033[31m')\"");
    let captured = site.capture().if_changed(None, site.root.path(), &token());
    let Ok(Captured::Archive { flaws, .. }) = captured else {
        panic!("there is no archive");
    };
    assert_eq!(flaws.len(), 1);
    assert_eq!(flaws[0].code, "checkpoint.file_skipped");
    assert!(
        flaws[0]
            .message
            .contains(r#""red\u{1b}[31m" (it is a socket, a pipe"#)
    );
    assert_eq!(site.saved_files(), ["file"]);
}

#[test]
fn a_home_in_the_working_folder_gives_away_no_credential_and_leaves_it_empty() {
    let site = Site::with("work", "work", "work/.local/state/runwarden");
    for name in [
        ".claude.json",
        ".claude/.credentials.json",
        ".codex/auth.json",
        ".gemini/oauth_creds.json",
        ".local/share/opencode/auth.json",
        ".local/state/runwarden/spool/1/spool.json",
        ".runwarden-restore/folder/half",
        "lost+found/1",
        "runwarden.toml",
    ] {
        write(&site.path(name), "private");
    }
    assert!(site.places.is_empty().unwrap());
    write(&site.path(".local/notes"), "work");
    assert!(!site.places.is_empty().unwrap());
    assert_eq!(site.saved_files(), [".local/notes", "runwarden.toml"]);
}

#[test]
fn the_state_folder_may_be_the_working_folder_or_hold_it() {
    let same = Site::with("work", "home", "work");
    same.sh("mkdir spool; echo token > spool/spool.json; echo 1 > file");
    assert_eq!(same.saved_files(), ["file"]);

    let inner = Site::with("runner/threads/1", "home", "runner");
    inner.sh("mkdir spool; echo 1 > spool/file");
    assert_eq!(inner.saved_files(), ["spool/file"]);
}

#[test]
fn the_fingerprint_follows_all_that_is_saved_and_nothing_else() {
    let site = Site::new();
    site.sh("git init -q; echo build > .gitignore; mkdir src; echo 1 > src/a; git add .; git commit -qm 1");
    let site = site.restored();
    let index = || fs::read(site.path(".git/index")).unwrap();
    let restored_index = index();
    let mut last = site.fingerprint();
    for (script, is_change) in [
        ("git status; cat src/a", false),
        ("mkdir src/build; echo 1 > src/build/out", false),
        ("touch .git/index.lock", false),
        ("rm .git/index.lock", false),
        (
            "touch -r src/a ../time; echo 2 > src/a; touch -r ../time src/a",
            true,
        ),
        // Git itself may miss that edit, since it compares whole seconds.
        ("echo longer > src/a", true),
        ("git add src/a", true),
        ("git update-index --chmod=+x src/a", true),
        ("chmod +x src/a", true),
        ("git commit -qm 2", true),
        ("mv src/a src/b", true),
        ("mkdir empty", true),
        ("ln -s a link", true),
        ("ln -sf b link", true),
        ("rm src/b", true),
    ] {
        site.sh(script);
        let next = site.fingerprint();
        assert_eq!(next != last, is_change, "{script}");
        assert_ne!(index(), restored_index, "git status rewrites the index");
        last = next;
    }
}

#[test]
fn an_unchanged_folder_makes_no_archive_unless_the_conversation_has_changed() {
    let site = Site::new();
    site.sh("echo 1 > file");
    let known = site.fingerprint();
    let mut capture = site.capture();
    let nowhere = site.root.path().join("missing");
    let captured = capture.if_changed(Some(&known), &nowhere, &token());
    assert!(matches!(captured, Ok(Captured::Unchanged)));

    capture.conversation.seed = b"one more turn".to_vec();
    let captured = capture.if_changed(Some(&known), site.root.path(), &token());
    assert!(matches!(captured, Ok(Captured::Archive { .. })));
}
