//! Which of an agent CLI's files make up one conversation, and where they go.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{Site, write};
use crate::{
    checkpoint::{
        conversation::{
            gather_earlier,
            transcripts::{Cli, Transcript, plain_files},
        },
        ledger::Ledger,
        manifest::Remembered,
    },
    homes::Homes,
};

const ID: &str = "12345678-aaaa";
const FOLDER: &str = "/new/my app.v2";

fn transcript(cli: Cli, homes: &Homes) -> Transcript<'_> {
    Transcript { cli, homes, id: ID }
}

fn listing(folder: &Path) -> Vec<String> {
    let names = plain_files(folder, |_| true).into_iter();
    names.map(|name| name.display().to_string()).collect()
}

/// Moves the conversation from a home with these files to a new one, and lists that.
fn moved(cli: Cli, files: &[&str], present: &[(&str, &str)]) -> Vec<String> {
    let root = tempfile::tempdir().unwrap();
    for name in files {
        write(&root.path().join("old").join(name), "saved");
    }
    for (name, content) in present {
        write(&root.path().join("new").join(name), content);
    }
    let [old, new] = ["old", "new"].map(|name| Homes::new(root.path().join(name), |_| None));
    let (shelf, _) = transcript(cli, &old).find().unwrap();
    // The whole shelf is offered, so this also shows that nothing else is taken from an archive.
    transcript(cli, &new)
        .install(&shelf, Path::new(FOLDER))
        .unwrap();
    listing(&root.path().join("new"))
}

#[test]
fn claudes_goes_to_the_project_of_the_new_path() {
    let files = [
        ".claude/.credentials.json",
        ".claude/projects/-old/12345678-aaaa.jsonl",
        ".claude/projects/-old/12345678-aaaa/subagents/agent-1.jsonl",
        ".claude/projects/-old/12345678-bbbb.jsonl",
        ".claude/projects/-old/12345678-bbbb/subagents/agent-1.jsonl",
        ".claude/projects/-old/memory/MEMORY.md",
    ];
    let expected = [
        ".claude/projects/-new-my-app-v2/12345678-aaaa/subagents/agent-1.jsonl",
        ".claude/projects/-new-my-app-v2/12345678-aaaa.jsonl",
    ];
    assert_eq!(moved(Cli::Claude, &files, &[]), expected);
}

#[test]
fn codexs_keeps_its_date_and_a_different_copy_is_kept_beside_it() {
    let own = ".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-12345678-aaaa.jsonl";
    let other = ".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-12345678-bbbb.jsonl";
    let files = [".codex/auth.json", own, other];
    assert_eq!(moved(Cli::Codex, &files, &[]), [own]);
    assert_eq!(moved(Cli::Codex, &files, &[(own, "saved")]), [own]);
    let replaced = format!("{own}.replaced");
    assert_eq!(
        moved(Cli::Codex, &files, &[(own, "saved, and more")]),
        [own, &replaced]
    );
}

#[test]
fn geminis_goes_to_the_project_that_gemini_has_or_will_adopt() {
    let files = [
        ".gemini/oauth_creds.json",
        ".gemini/tmp/old/chats/session-2026-01-02T03-04-12345678.jsonl",
        ".gemini/tmp/old/chats/session-2026-01-02T03-04-87654321.jsonl",
    ];
    let chat = "chats/session-2026-01-02T03-04-12345678.jsonl";
    let registry = format!(r#"{{"projects": {{"{FOLDER}": "app"}}}}"#);
    for present in [
        (".gemini/projects.json", &*registry),
        (".gemini/tmp/app/.project_root", FOLDER),
    ] {
        let expected = [present.0, &format!(".gemini/tmp/app/{chat}")];
        assert_eq!(moved(Cli::Gemini, &files, &[present]), expected);
    }
    let project = format!(".gemini/tmp/runwarden-{}", crate::names::hash(FOLDER));
    let expected = [
        format!("{project}/.project_root"),
        format!("{project}/{chat}"),
    ];
    assert_eq!(moved(Cli::Gemini, &files, &[]), expected);
}

#[test]
fn of_two_copies_the_one_that_was_written_last_is_saved() {
    let home = tempfile::tempdir().unwrap();
    let homes = Homes::new(home.path().to_owned(), |_| None);
    let file = |project| homes.claude.join(format!("projects/{project}/{ID}.jsonl"));
    assert_eq!(transcript(Cli::Claude, &homes).find(), None);
    for (project, seconds) in [("a", 1), ("b", 3), ("c", 2)] {
        write(&file(project), project);
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
        fs::File::open(file(project))
            .unwrap()
            .set_modified(time)
            .unwrap();
    }
    let (shelf, names) = transcript(Cli::Claude, &homes).find().unwrap();
    assert_eq!(shelf.join(&names[0]), file("b"));
}

#[test]
fn the_clis_own_variables_move_their_homes() {
    let homes = Homes::new("/home".into(), |name| Some(format!("/{name}").into()));
    let expected = [
        "/home/.claude.json",
        "/CLAUDE_CONFIG_DIR",
        "/CODEX_HOME",
        "/GEMINI_CLI_HOME/.gemini",
        "/XDG_DATA_HOME/opencode",
    ];
    assert_eq!(homes.private_paths(), expected.map(PathBuf::from));
    let unset = Homes::new("/home".into(), |_| Some("".into()));
    assert_eq!(unset.codex, Path::new("/home/.codex"));
}

#[tokio::test]
async fn the_last_export_stands_in_for_its_own_conversation_and_claims_only_what_it_holds() {
    let remembered = |id: &str, messages: &[&str]| -> Remembered {
        let holds = serde_json::json!({"firstRunId": "run_1", "messages": messages});
        let json =
            serde_json::json!({"agent": "opencode", "conversation": {"id": id}, "holds": holds});
        serde_json::from_value(json).unwrap()
    };
    let site = Site::new();
    let ledger = Ledger::new(&site.places, "thread");
    let latest = remembered("a", &["1", "2", "3"]);
    assert!(gather_earlier(&ledger, &latest).await.is_none());
    for messages in [&["1"][..], &["1", "2"]] {
        let file = ledger.scratch().unwrap().join("new");
        write(&file, messages.concat());
        ledger.keep_export(&remembered("a", messages), &file);
        fs::remove_file(file).unwrap();
    }
    let (held, gathered) = gather_earlier(&ledger, &latest).await.unwrap();
    assert_eq!(held, remembered("a", &["1", "2"]));
    assert_eq!(
        fs::read(gathered.shelf.join(&gathered.names[0])).unwrap(),
        b"12"
    );
    assert!(
        gather_earlier(&ledger, &remembered("b", &[]))
            .await
            .is_none()
    );
    ledger.clear().unwrap();
    assert!(gather_earlier(&ledger, &latest).await.is_none());
}
