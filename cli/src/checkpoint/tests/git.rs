//! Ignore rules and tracked files, checked against git itself.

use std::fs;

use super::{Site, mutate};
use crate::checkpoint::scan::git_index;

const PROJECT: &str = r"
    printf '%s\n' '*.log' '!keep.log' build/ /top 'logs' config > .gitignore
    mkdir -p build/deep build/other src/top src/gen .git/info
    printf '%s\n' 'gen/*' '!gen/wanted' '!mine.log' > src/.gitignore
    echo excluded > .git/info/exclude; echo src > .ignore
    touch a.log keep.log forced.log top excluded Cargo.lock build/out build/keep.log build/deep/forced
    touch build/deep/out build/other/out build/deep-er src/top/a src/mine.log src/gen/a src/gen/wanted
    git add -f forced.log build/deep/forced .gitignore; git commit -qm 1; git branch build
    touch later.log; git add -fN later.log";
const NOT_IGNORED: &str = "git ls-files --cached --others --exclude-standard | LC_ALL=C sort";

#[test]
fn what_git_ignores_is_left_out_unless_it_is_tracked() {
    for (options, afterwards) in [
        ("", "true"),
        ("", "git update-index --index-version 4"),
        ("", "git update-index --split-index"),
        ("--object-format=sha256", "true"),
        (
            "--object-format=sha256",
            "git update-index --index-version 4",
        ),
    ] {
        let site = Site::new();
        site.sh(&format!("git init -q {options}; {PROJECT}; {afterwards}"));
        let expected = site.sh(NOT_IGNORED);
        assert!(expected.contains("build/deep/forced") && !expected.contains("build/out"));
        assert_eq!(
            site.saved_files(),
            Vec::from_iter(expected.lines()),
            "{options} {afterwards}"
        );

        let check = "git fsck --strict; git status --short; git branch; git reflog";
        assert_eq!(site.restored().sh(check), site.sh(check));
    }
}

#[test]
fn the_locks_of_running_git_commands_are_not_saved() {
    let site = Site::new();
    site.sh(
        "git init -q -b main; touch yarn.lock; git add .; git commit -qm 1; git branch tmp_work
        cd .git; touch index.lock HEAD.lock refs/heads/main.lock gc.pid objects/pack/tmp_pack_1",
    );
    let other = site.restored();
    let left = other.sh("find . -name '*.lock' -o -name gc.pid -o -name 'tmp_pack*'");
    assert_eq!(left, "./yarn.lock\n");
    other.sh("git commit -q --allow-empty -m 2; git rev-parse tmp_work");
}

#[test]
fn a_repository_inside_another_has_its_own_rules() {
    let site = Site::new();
    site.sh("git init -q ../library; cd ../library; echo '*.tmp' > .gitignore; touch forced.tmp
        git add -f .; git commit -qm 1; cd ../work
        git init -q; echo '*.log' > .gitignore; git -c protocol.file.allow=always submodule -q add ../library
        git init -q clone; touch a.log clone/a.log library/a.log library/a.tmp");
    let expected = [
        ".gitignore",
        ".gitmodules",
        "clone/a.log",
        "library/.gitignore",
        "library/a.log",
        "library/forced.tmp",
    ];
    assert_eq!(site.saved_files(), expected);
    assert_eq!(
        site.restored().sh("git -C library status --short"),
        "?? a.log\n"
    );
}

#[test]
fn a_repository_above_the_folder_has_a_say_unless_it_ignores_the_whole_folder() {
    let site = Site::with("outer/packages/app", "home", "state");
    site.sh("git init -q ../..; echo '*.env' > ../../.gitignore; touch a.env b.env code; git add -f b.env");
    assert_eq!(site.saved_files(), ["b.env", "code"]);

    site.sh("git rm -q --cached b.env; echo '*' > ../../.gitignore; echo a.env > .gitignore");
    assert_eq!(site.saved_files(), [".gitignore", "b.env", "code"]);
}

#[test]
fn a_linked_work_tree_is_told_that_its_history_is_not_saved() {
    let site = Site::new();
    site.sh("git init -q ../main; git -C ../main commit -q --allow-empty -m 1; git -C ../main worktree add -q ../work");
    let skipped = site.scan().skipped;
    assert_eq!(skipped.len(), 1);
    assert!(skipped[0].1.contains("history is outside"));
}

#[test]
fn with_an_unreadable_index_any_file_may_be_tracked() {
    let site = Site::new();
    site.sh("git init -q; echo '*.log' > .gitignore; touch a.log; echo nonsense > .git/index");
    assert_eq!(site.saved_files(), [".gitignore", "a.log"]);
}

#[test]
fn no_index_makes_the_parser_panic() {
    let site = Site::new();
    site.sh(&format!("git init -q; {PROJECT}"));
    let mut random = fastrand::Rng::with_seed(7);
    for version in [3, 4] {
        site.sh(&format!("git update-index --index-version {version}"));
        let index = fs::read(site.path(".git/index")).unwrap();
        assert_eq!(git_index::parse(&index).unwrap().paths.len(), 4);
        let parsed = (0..3000).filter_map(|_| git_index::parse(&mutate(&index, &mut random)));
        assert!((1..3000).contains(&parsed.count()));
    }
}
