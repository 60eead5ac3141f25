//! What happens to files that cannot be uploaded at once.

use std::{fs, io::Write, time::Duration};

use futures_util::FutureExt;
use runwarden::protocol::ErrorCode;

use super::{Sandbox, access, assert_warns, hand_in};
use crate::{
    collect::Collector,
    files,
    link::{
        Delivery,
        kept_spool::{self, Kept},
    },
    transfer::tests::coordinator::{Coordinator, refusal, reply},
};

const PATIENCE: Duration = Duration::from_secs(60);

fn names(coordinator: &Coordinator) -> Vec<String> {
    coordinator.store().files.keys().cloned().collect()
}

#[tokio::test]
async fn what_could_not_go_is_sent_later_as_it_was() {
    let sandbox = Sandbox::new("");
    let coordinator = Coordinator::start().await;
    let collector = Collector::new(sandbox.settings(&["*"], true));
    collector.begin().await;
    sandbox.sh(r#"echo first > a; echo b > "$(printf 'b\377')""#);
    coordinator.fail(|_, _| Some(refusal(ErrorCode::NotConfigured)));
    let warnings = hand_in(&collector, &coordinator).await;
    let unsent = ("artifact.unsent", "not_configured); to upload later, run:");
    assert_warns(&warnings, &[("artifact.renamed", "b%FF"), unsent]);

    let spool = sandbox.path("state/spool/instance");
    assert!(
        kept_spool::resend(&spool, PATIENCE)
            .await
            .unwrap()
            .is_none()
    );
    drop(collector);
    let refused = kept_spool::resend(&spool, PATIENCE).await.unwrap();
    assert!(matches!(refused, Some(Delivery::Stuck(_))));

    coordinator.mend();
    sandbox.sh("echo second > a; rm b*; mv ../state/spool/instance ../moved");
    let sent = kept_spool::resend(&sandbox.path("moved"), PATIENCE).await;
    assert!(matches!(sent.unwrap(), Some(Delivery::Done)));
    assert_eq!(names(&coordinator), ["a", "b%FF", "changes.patch"]);
    assert_eq!(coordinator.store().files["a"], b"first\n");
    assert!(!sandbox.path("moved").exists());
}

#[tokio::test]
async fn an_upload_that_is_cut_short_says_why_and_resumes() {
    let sandbox = Sandbox::new("seq 1000 > a");
    let coordinator = Coordinator::start().await;
    coordinator.fail(|line, _| {
        let is_finish = line.starts_with("POST /uploads/");
        is_finish.then(|| reply(502, ""))
    });
    let collector = Collector::new(sandbox.settings(&["a"], false));
    let remote = coordinator.remote(None);
    let trouble = async {
        while remote.trouble().is_none() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        () = collector.upload(&remote) => panic!("the upload cannot finish"),
        () = trouble => {}
    }
    let warnings = collector.close(access(&coordinator), false).await;
    assert_warns(&warnings, &[("artifact.unsent", "502 Bad Gateway")]);
    drop(collector);

    coordinator.mend();
    coordinator.store().seen.clear();
    let kept = Kept::open(sandbox.path("state/spool/instance")).unwrap();
    let sent = kept.deliver("token", PATIENCE).await.unwrap();
    assert!(matches!(sent, Delivery::Done));
    assert_eq!(names(&coordinator), ["a"]);
    assert!(!coordinator.store().seen.concat().contains("PUT"));
}

#[tokio::test]
async fn files_are_kept_even_if_the_upload_never_began() {
    let sandbox = Sandbox::new("touch a");
    let collector = Collector::new(sandbox.settings(&["a"], true));
    collector.begin().await;
    let coordinator = Coordinator::start().await;
    let warnings = collector.close(access(&coordinator), false).await;
    assert_warns(&warnings, &[("artifact.unsent", "\"a\" and 1 more")]);
}

#[tokio::test]
async fn a_file_that_keeps_changing_goes_as_a_copy() {
    let sandbox = Sandbox::new("echo a > log; touch other");
    let coordinator = Coordinator::start().await;
    let log = sandbox.path("work/log");
    coordinator.fail(move |line, _| {
        writeln!(files::append(&log).unwrap(), "{line}").unwrap();
        None
    });
    let collector = Collector::new(sandbox.settings(&["*"], false));
    let warnings = hand_in(&collector, &coordinator).await;
    assert_warns(&warnings, &[("artifact.changed", "\"log\"")]);
    assert_eq!(names(&coordinator), ["log", "other"]);
    let written = fs::read(sandbox.path("work/log")).unwrap();
    assert!(written.starts_with(&coordinator.store().files["log"]));
}

#[tokio::test]
async fn a_refused_file_costs_no_other() {
    let sandbox = Sandbox::new("touch a b c");
    let coordinator = Coordinator::start().await;
    coordinator.fail(|_, store| (store.seen.len() == 1).then(|| refusal(ErrorCode::TooLarge)));
    let collector = Collector::new(sandbox.settings(&["*"], false));
    let warnings = hand_in(&collector, &coordinator).await;
    assert_warns(&warnings, &[("artifact.limit", "413 too_large")]);
    assert_eq!(names(&coordinator).len(), 2);
}

#[tokio::test]
async fn nothing_is_kept_for_a_run_that_takes_no_more() {
    let sandbox = Sandbox::new("touch a");
    let coordinator = Coordinator::start().await;
    coordinator.fail(|_, _| Some(refusal(ErrorCode::Closed)));
    let collector = Collector::new(sandbox.settings(&["a"], false));
    let warnings = hand_in(&collector, &coordinator).await;
    assert_warns(&warnings, &[("artifact.unsent", "410 closed")]);
    assert_eq!(sandbox.sh("ls -A ../state/spool/instance"), "");
}

#[tokio::test]
async fn artifacts_go_although_the_state_folder_cannot_be_written() {
    let sandbox = Sandbox::new("touch a ../state");
    let coordinator = Coordinator::start().await;
    let collector = Collector::new(sandbox.settings(&["a"], true));
    assert_warns(
        &collector.begin().await,
        &[("diff.failed", "cannot create")],
    );
    assert_warns(&hand_in(&collector, &coordinator).await, &[]);
    assert_eq!(names(&coordinator), ["a"]);
}

#[tokio::test]
async fn a_close_that_is_dropped_during_the_last_diff_leaves_what_send_needs() {
    let sandbox = Sandbox::new("echo a > a");
    let coordinator = Coordinator::start().await;
    let collector = Collector::new(sandbox.settings(&["a"], true));
    collector.begin().await;
    collector.search().await;
    let closed = collector.close(access(&coordinator), false).now_or_never();
    assert!(closed.is_none());
    let list = sandbox.path("state/spool/instance/artifacts/artifacts.json");
    let list: serde_json::Value = files::load(&list).unwrap();
    assert_eq!(list["access"]["agentToken"], "token");
}
