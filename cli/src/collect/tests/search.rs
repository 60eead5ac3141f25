//! Which files the patterns choose.

use runwarden::protocol::{check_artifact_name, limits};

use super::{Sandbox, assert_warns};
use crate::collect::{
    Pattern, Settings, Warning, search, warnings::Warnings, workspace::Workspace,
};

const TREE: &str = "mkdir -p out/deep empty .git; touch .git/config top.mp4 out/a.mp4 out/.b \
    out/deep/c.mp4 '[id].html'";

fn find(sandbox: &Sandbox, patterns: &[&str]) -> (Vec<String>, Vec<Warning>) {
    let settings = Settings {
        state: sandbox.path("work/state"),
        ..sandbox.settings(patterns, false)
    };
    let workspace = Workspace::new(&settings);
    let warnings = Warnings::default();
    let found = search::find(
        &workspace,
        &settings.patterns,
        Some("changes.patch"),
        &warnings,
    );
    let names = found.into_iter().map(|parcel| parcel.name).collect();
    (names, warnings.take())
}

#[test]
fn a_glob_means_the_same_however_it_is_written() {
    let sandbox = Sandbox::new(&format!(
        "{TREE}; mkdir state .codex; touch state/token .codex/auth.json .claude.json"
    ));
    let absolute = format!("{}/out/*", sandbox.path("work").display());
    let out = "out/.b out/a.mp4 out/deep/c.mp4";
    let all = "[id].html out/.b out/a.mp4 out/deep/c.mp4 top.mp4";
    for (patterns, expected) in [
        (&["out"][..], out),
        (&["out/"], out),
        (&["./out/*"], out),
        (&[" out//./** "], out),
        (&["out/**/*"], out),
        (&[&absolute], out),
        (&["out", "out/a.mp4"], out),
        (&["."], all),
        (&["./"], all),
        (&["**"], all),
        (&["*"], all),
        (&["*/"], out),
        (&["*.mp4"], "top.mp4"),
        (&["out/**/*.mp4"], "out/a.mp4 out/deep/c.mp4"),
        (&["{top,out/deep/c}.mp4"], "out/deep/c.mp4 top.mp4"),
        (&["top.mp4", "out/?.mp4"], "top.mp4 out/a.mp4"),
        (&["[id].html"], "[id].html"),
        (&["\\[id\\].*"], "[id].html"),
        (&["!out/deep", "out", "!**/.*"], "out/a.mp4"),
    ] {
        let (names, warnings) = find(&sandbox, patterns);
        assert_eq!(names.join(" "), expected, "{patterns:?}");
        assert_warns(&warnings, &[]);
    }
}

#[test]
fn a_glob_that_matches_nothing_is_a_warning() {
    let sandbox = Sandbox::new(TREE);
    for pattern in ["dist/*", "empty", "top.mp4/", ".git/config", "/elsewhere/*"] {
        let (names, warnings) = find(&sandbox, &[pattern, "top.mp4"]);
        assert_eq!(names, ["top.mp4"]);
        assert_warns(&warnings, &[("artifact.no_match", pattern)]);
    }
}

#[test]
fn what_is_no_glob_is_refused() {
    for (text, why) in [
        ("", "empty"),
        ("!", "empty"),
        ("../out", "stay in the working folder"),
        ("out/../../x", "stay in the working folder"),
        ("~/out", "stay in the working folder"),
        ("out/[a", "is not a glob"),
        ("{a,b", "is not a glob"),
    ] {
        assert!(text.parse::<Pattern>().unwrap_err().contains(why), "{text}");
    }
}

#[test]
fn any_text_is_refused_or_finds_only_files_in_the_folder() {
    let sandbox = Sandbox::new(&format!("{TREE}; touch ../secret; ln -s .. up"));
    let pieces = [
        "*", "**", "/", ".", "..", "out", "up", "secret", "{", "}", ",", "[", "]", "!", "\\", "é",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..400 {
        let count = random.usize(..6);
        let text: String = (0..count).map(|_| random.choice(pieces).unwrap()).collect();
        if text.parse::<Pattern>().is_ok() {
            for name in find(&sandbox, &[&text]).0 {
                assert!(check_artifact_name(&name).is_ok(), "{text}: {name}");
                assert!(!name.contains("secret") && !name.contains(".git"), "{text}");
            }
        }
    }
}

#[test]
fn odd_files_get_a_warning_and_cost_nothing_else() {
    let sandbox = Sandbox::new(
        r#"mkdir out v1; touch ../secret v1/a changes.patch; cd out
        touch 'a b' 'é..ü' "$(printf 'bad\377')" "$(printf 'two\nlines')"; mkfifo fifo
        ln -s ../../secret file-out; ln -s ../.. folder-out; ln -s absent gone; ln -s . loop
        ln -s ../v1 latest; ln -s 'a b' same"#,
    );
    let (names, warnings) = find(&sandbox, &["out", "changes.patch"]);
    let expected = ["a b", "bad%FF", "latest/a", "same", "two%0Alines", "é..ü"];
    assert_eq!(names, expected.map(|name| format!("out/{name}")));
    assert_warns(
        &warnings,
        &[
            ("artifact.renamed", "out/bad%FF"),
            ("artifact.renamed", "out/two%0Alines"),
            ("artifact.skipped", "a pipe"),
            ("artifact.skipped", "leads out"),
            ("artifact.skipped", "leads out"),
            ("artifact.skipped", "leads nowhere"),
            ("artifact.skipped", "a folder that holds it"),
            ("artifact.skipped", "another artifact has its name"),
        ],
    );
}

#[test]
fn the_limits_cut_off_the_later_files_and_leave_room_for_the_diff() {
    let sandbox = Sandbox::new(
        "truncate -s 3G big1 big2; touch report; mkdir many; cd many; touch $(seq 1000 1999)
        mkdir ../pipes; cd ../pipes; mkfifo $(seq 25)",
    );
    let (names, warnings) = find(&sandbox, &["big*", "report", "many"]);
    assert_eq!(names[..3], ["big1", "report", "many/1000"]);
    assert_eq!(names.len(), limits::ARTIFACTS - 1);
    assert_warns(
        &warnings,
        &[
            ("artifact.limit", "\"big2\" was left out"),
            ("artifact.limit", "3, starting with \"many/1997\""),
        ],
    );
    let (_, warnings) = find(&sandbox, &["pipes"]);
    assert_warns(&warnings[20..], &[("artifact.skipped", "and 5 more")]);
}
