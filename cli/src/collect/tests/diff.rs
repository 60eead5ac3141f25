//! The patch must turn a copy of the folder from before the agent into the folder after it.

use std::fs;

use super::{Sandbox, access, assert_warns, hand_in, sh};
use crate::{
    collect::{Collector, Settings, baseline::baseline_file},
    transfer::tests::coordinator::Coordinator,
};

const FILES: &str = r"seq 100 > moved; echo a > edited; echo b > deleted; echo c > script
    printf '\0\1' > binary; echo d > to-folder; mkdir to-link; echo e > to-link/e; ln -s a link
    touch blank; echo g > program; chmod +x program";
const WORK: &str = r#"mv moved renamed; echo z >> edited; rm deleted; chmod +x script
    printf '\0\2\3' > binary; printf 'no line feed' > 'new é "file"'; touch empty
    echo x > "$(printf 'bad\377\nname')"; rm to-folder; mkdir to-folder; echo f > to-folder/f
    rm -r to-link; ln -s to-folder to-link; ln -sf b link; printf 'a\r\nb\r\n' > dos"#;
const COMMIT: &str = "git add -A; git commit -qm work";
/// Lists every file with its mode and its content, or where it leads.
const STATE: &str = r"find . -name .git -prune -o -name '*.log' -o -type l -printf '%p %l\n' \
    -o -type f -printf '%p %m\n' -exec cksum {} \; | sort";

/// Runs `agent` in the sandbox's `folder`, and returns the patch.
async fn patch_of(sandbox: &Sandbox, folder: &str, agent: &str) -> String {
    let coordinator = Coordinator::start().await;
    let collector = Collector::new(Settings {
        folder: sandbox.path(folder),
        ..sandbox.settings(&[], true)
    });
    sandbox.sh("cp -a . ../before");
    assert_warns(&collector.begin().await, &[]);
    sh(&sandbox.path(folder), agent);
    let everything = r"find . -printf '%p %s %T@ %C@\n' | sort";
    let untouched = sandbox.sh(everything);
    assert_warns(&hand_in(&collector, &coordinator).await, &[]);
    assert_eq!(sandbox.sh(everything), untouched);
    assert_eq!(sandbox.sh("ls -A ../state/spool/instance"), "");
    let patch = coordinator.store().files["changes.patch"].clone();
    fs::write(sandbox.path("changes.patch"), &patch).unwrap();
    String::from_utf8_lossy(&patch).into_owned()
}

/// Applies the patch in `folder`, which is in the copy from before.
#[track_caller]
fn assert_applies(sandbox: &Sandbox, folder: &str) {
    let apply = format!("git apply {}", sandbox.path("changes.patch").display());
    sh(&sandbox.path(folder), &apply);
    assert_eq!(sh(&sandbox.path("before"), STATE), sandbox.sh(STATE));
}

#[tokio::test]
async fn every_kind_of_change_is_covered_in_every_kind_of_folder() {
    let rewrite = "git add -A; git commit -q --amend -m other; git reflog expire --expire=now --all
        git gc -q --prune=now";
    let committed = format!("git init -q; {COMMIT}; echo dirty >> edited; echo u > untracked");
    let sha256 = format!("git init -q --object-format=sha256; {COMMIT}");
    for (before, after) in [
        ("", ""),
        ("", &*format!("git init -q; {COMMIT}")),
        ("git init -q", ""),
        (&committed, rewrite),
        (&committed, "rm -rf .git"),
        (&committed, "echo damaged > .git/index"),
        (&sha256, COMMIT),
    ] {
        let sandbox = Sandbox::new(&format!("{FILES}\n{before}"));
        let patch = patch_of(&sandbox, "work", &format!("{WORK}\n{after}")).await;
        assert!(patch.contains("rename from moved\nrename to renamed\n"));
        assert!(
            ["untracked", "+dirty", "blank", "program"]
                .iter()
                .all(|old| !patch.contains(old))
        );
        assert_applies(&sandbox, "before");
    }
}

#[tokio::test]
async fn settings_and_attributes_change_nothing() {
    let sandbox = Sandbox::new(&format!(
        r"git init -q; {FILES}; printf 'a\r\n' > dos; echo '$Id$' >> edited
        printf 'dos text eol=crlf\nedited -diff\nnew* filter=broken diff=broken\n' > .gitattributes
        {COMMIT}; echo empty > .git/excluded
        for setting in diff.noprefix=true diff.external=false color.ui=always diff.context=0 \
            diff.renames=false core.fileMode=false core.excludesFile=.git/excluded \
            diff.broken.textconv=false filter.broken.clean=false; do
            git config ${{setting%=*}} ${{setting#*=}}
        done"
    ));
    let patch = patch_of(&sandbox, "work", WORK).await;
    assert!(patch.contains("+++ b/edited\n@@ -1,2 +1,3 @@\n a\n $Id$\n+z\n"));
    assert_applies(&sandbox, "before");
}

#[tokio::test]
async fn what_git_ignores_is_left_out_unless_it_is_tracked() {
    let sandbox = Sandbox::new(
        "git init -q; echo '*.log' > .gitignore; echo 1 | tee tracked.log later > old.log
        git add -f tracked.log; echo private.log > .git/info/exclude",
    );
    let agent = "echo later >> .gitignore; echo 2 | tee tracked.log old.log new.log > later";
    let patch = patch_of(&sandbox, "work", agent).await;
    let changed: Vec<_> = (patch.lines())
        .filter_map(|line| line.strip_prefix("+++ b/"))
        .collect();
    assert_eq!(changed, [".gitignore", "later", "tracked.log"]);
}

#[tokio::test]
async fn a_subfolders_patch_applies_there_and_at_the_top() {
    for place in ["before", "before/a b/c"] {
        let sandbox = Sandbox::new(&format!(
            "git init -q; echo '*.log' > .gitignore; mkdir -p 'a b/c'; cd 'a b/c'; {FILES}; {COMMIT}"
        ));
        let patch = patch_of(&sandbox, "work/a b/c", &format!("{WORK}; touch a.log")).await;
        assert!(patch.contains("rename to a b/c/renamed\n") && !patch.contains("a.log"));
        assert_applies(&sandbox, place);
    }
}

#[tokio::test]
async fn a_folder_that_its_repository_ignores_stands_alone() {
    let sandbox = Sandbox::new("git init -q; echo runner/ > .gitignore; mkdir -p runner/thread");
    let patch = patch_of(&sandbox, "work/runner/thread", "echo a > new").await;
    assert!(patch.starts_with("diff --git a/new b/new\n"), "{patch}");
}

#[tokio::test]
async fn repositories_inside_the_folder_are_covered() {
    for outer in ["", &format!("git init -q; {COMMIT} 2>&1")] {
        let sandbox = Sandbox::new(&format!(
            "(git init -q clone; cd clone; echo '*.log' > .gitignore; {FILES}; {COMMIT})\n{outer}"
        ));
        let agent =
            format!("git init -q fresh; echo a > fresh/a; cd clone; {WORK}; touch a.log; {COMMIT}");
        let patch = patch_of(&sandbox, "work", &agent).await;
        assert!(!patch.contains("Subproject") && !patch.contains("a.log"));
        assert_applies(&sandbox, "before");
    }
}

#[tokio::test]
async fn no_change_is_an_empty_patch_even_with_the_state_in_the_folder() {
    let sandbox = Sandbox::new("echo a > a");
    let coordinator = Coordinator::start().await;
    let collector = Collector::new(Settings {
        folder: sandbox.path(""),
        ..sandbox.settings(&[], true)
    });
    assert_warns(&collector.begin().await, &[]);
    sandbox.sh("mkfifo fifo; echo secret > ../state/token");
    assert_warns(&hand_in(&collector, &coordinator).await, &[]);
    assert_eq!(coordinator.store().files["changes.patch"], b"");
}

#[tokio::test]
async fn a_retry_in_another_sandbox_covers_the_lost_runs_work() {
    let coordinator = Coordinator::start().await;
    let lost = Sandbox::new(FILES);
    let retry = Sandbox::new(&format!("mkdir ../before; cd ../before; {FILES}"));
    let collector = Collector::new(Settings {
        has_retries: true,
        ..lost.settings(&[], true)
    });
    assert_warns(&collector.begin().await, &[]);
    lost.sh(WORK);
    collector.upload(&coordinator.remote(None)).await;
    assert_warns(&collector.close(access(&coordinator), true).await, &[]);

    let baseline = baseline_file(&retry.path("state"), "run_1");
    fs::create_dir_all(baseline.parent().unwrap()).unwrap();
    fs::copy(baseline_file(&lost.path("state"), "run_1"), &baseline).unwrap();
    lost.sh(&format!("cp -a . {}", retry.path("work").display()));
    let collector = Collector::new(retry.settings(&[], true));
    assert_warns(&collector.begin().await, &[]);
    retry.sh("echo more > more");
    assert_warns(&hand_in(&collector, &coordinator).await, &[]);
    let patch = coordinator.store().files["changes.patch"].clone();
    fs::write(retry.path("changes.patch"), patch).unwrap();
    assert_applies(&retry, "before");
    assert!(!baseline.exists());
}

#[tokio::test]
async fn a_damaged_baseline_is_a_warning_and_the_diff_starts_afresh() {
    let sandbox = Sandbox::new("echo a > old");
    let baseline = baseline_file(&sandbox.path("state"), "run_1");
    fs::create_dir_all(baseline.parent().unwrap()).unwrap();
    fs::write(baseline, "damaged").unwrap();
    let collector = Collector::new(sandbox.settings(&[], true));
    let lack = [("diff.incomplete", "the run that was lost")];
    assert_warns(&collector.begin().await, &lack);
    sandbox.sh("echo b > new");
    let coordinator = Coordinator::start().await;
    assert_warns(&hand_in(&collector, &coordinator).await, &[]);
    assert!(coordinator.store().files["changes.patch"].starts_with(b"diff --git a/new "));
}

#[tokio::test]
async fn the_agents_home_and_what_the_user_ignores_everywhere_are_left_out() {
    let sandbox = Sandbox::new("git init -q; echo .env > ../ignore");
    let agent = "mkdir .claude; echo a | tee .claude/.credentials.json .claude.json .env > new";
    let patch = patch_of(&sandbox, "work", agent).await;
    let changed: Vec<_> = (patch.lines())
        .filter_map(|line| line.strip_prefix("+++ b/"))
        .collect();
    assert_eq!(changed, ["new"]);
}

#[tokio::test]
async fn a_retry_that_finds_work_but_no_baseline_says_so() {
    let sandbox = Sandbox::new("echo a > restored");
    let lack = [("diff.incomplete", "left no baseline")];
    // The first retry leaves a baseline for the second.
    for (spool, expected) in [("first", &lack[..]), ("second", &[])] {
        let collector = Collector::new(Settings {
            has_retries: true,
            spool: sandbox.path(spool),
            ..sandbox.settings(&[], true)
        });
        collector.expect_baseline();
        assert_warns(&collector.begin().await, expected);
    }
}
