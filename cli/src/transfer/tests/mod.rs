//! Transfers against a stand-in for the coordinator.

pub mod coordinator;

use std::{
    cell::Cell,
    fs::{self, File},
    time::Duration,
};

use coordinator::{Coordinator, PART_BYTES, refusal, reply, sha256};
use runwarden::protocol::{ErrorCode, NewUpload};
use tempfile::NamedTempFile;

use super::{Expected, Failure, Remote, download::parse_range, upload::Uploaded};

fn noise(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(length as u64);
    (0..length).map(|_| random.u8(..)).collect()
}

fn file_of(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

async fn upload(remote: &Remote, file: &NamedTempFile, key: &str) -> Result<Uploaded, Failure> {
    let describe = |size| NewUpload::artifact("file", size, None);
    remote.upload(file.reopen().unwrap(), key, describe).await
}

async fn download(coordinator: &Coordinator, listed: &[u8]) -> Result<Vec<u8>, Failure> {
    let into = NamedTempFile::new().unwrap();
    let expected = Expected {
        size: listed.len() as u64,
        sha256: &sha256(listed),
    };
    let counted = Cell::new(0);
    let progress = |bytes| counted.set(counted.get() + bytes);
    let remote = coordinator.remote(None);
    (remote.download(&["file"], expected, into.reopen().unwrap(), progress)).await?;
    assert_eq!(counted.get(), expected.size);
    Ok(fs::read(into).unwrap())
}

#[tokio::test]
async fn a_file_of_any_size_goes_up_and_comes_down() {
    let coordinator = Coordinator::start().await;
    for size in [
        0,
        1,
        PART_BYTES - 1,
        PART_BYTES,
        PART_BYTES + 1,
        7 * PART_BYTES,
    ] {
        let bytes = noise(size);
        let key = size.to_string();
        let uploaded = upload(&coordinator.remote(None), &file_of(&bytes), &key).await;
        assert_eq!(uploaded.unwrap().id, key);
        assert_eq!(coordinator.store().files["file"], bytes);
        assert_eq!(download(&coordinator, &bytes).await.unwrap(), bytes);
    }
}

#[tokio::test]
async fn whatever_a_gateway_answers_is_an_outage() {
    let coordinator = Coordinator::start().await;
    coordinator.fail(
        |line, store| match store.seen.iter().filter(|seen| *seen == line).count() {
            1 => Some(reply(200, "<h1>Sign in</h1>")),
            2 => Some(refusal(ErrorCode::Unauthorized)),
            3 => Some(reply(502, "")),
            _ => None,
        },
    );
    let bytes = noise(2500);
    let file = file_of(&bytes);
    upload(&coordinator.remote(None), &file, "k").await.unwrap();
    assert_eq!(download(&coordinator, &bytes).await.unwrap(), bytes);
}

#[tokio::test]
async fn the_same_key_sends_only_the_missing_parts() {
    let coordinator = Coordinator::start().await;
    let bytes = noise(3500);
    let file = file_of(&bytes);
    coordinator.fail(|line, store| {
        let has_the_others = (store.uploads.get("k")).is_some_and(|(_, parts)| parts.len() == 3);
        let code = match has_the_others {
            true => ErrorCode::NotConfigured,
            false => ErrorCode::Unavailable,
        };
        (line == "PUT /uploads/k/2").then(|| refusal(code))
    });
    let remote = coordinator.remote(None);
    let failure = upload(&remote, &file, "k").await.unwrap_err();
    assert_eq!(failure.code(), Some(ErrorCode::NotConfigured));

    coordinator.mend();
    coordinator.store().seen.clear();
    upload(&remote, &file, "k").await.unwrap();
    let store = coordinator.store();
    assert_eq!(
        store.seen,
        ["POST /uploads", "PUT /uploads/k/2", "POST /uploads/k"]
    );
    assert_eq!(store.files["file"], bytes);
}

#[tokio::test]
async fn an_upload_that_the_coordinator_lost_starts_again() {
    let coordinator = Coordinator::start().await;
    let mut losses = vec!["POST /uploads/k", "PUT /uploads/k/1"];
    coordinator.fail(move |line, store| {
        if losses.pop_if(|next| *next == line).is_some() {
            store.uploads.clear();
        }
        None
    });
    let bytes = noise(500);
    let file = file_of(&bytes);
    upload(&coordinator.remote(None), &file, "k").await.unwrap();
    assert_eq!(coordinator.store().files["file"], bytes);
}

#[tokio::test]
async fn an_outage_that_outlasts_the_patience_is_given_up() {
    let coordinator = Coordinator::start().await;
    coordinator.fail(|_, _| Some(reply(502, "")));
    let remote = coordinator.remote(Some(Duration::from_millis(200)));
    let failure = upload(&remote, &file_of(b"a"), "k").await.unwrap_err();
    assert!(matches!(failure, Failure::Stuck(_)), "{failure}");
}

#[tokio::test]
async fn no_byte_of_a_file_that_has_changed_is_sent() {
    for changed in [noise(10), noise(5000)] {
        let coordinator = Coordinator::start().await;
        let file = file_of(&noise(2500));
        let path = file.path().to_owned();
        coordinator.fail(move |_, _| fs::write(&path, &changed).map(|()| None).unwrap());
        let failure = upload(&coordinator.remote(None), &file, "k").await;
        assert!(matches!(failure, Err(Failure::Changed)));
        assert_eq!(coordinator.store().seen, ["POST /uploads"]);
    }
}

#[tokio::test]
async fn a_download_resumes_whether_or_not_its_range_is_honoured() {
    let bytes = noise(2500);
    for ignores_range in [false, true] {
        let coordinator = Coordinator::start().await;
        coordinator
            .store()
            .files
            .insert("file".into(), bytes.clone());
        coordinator.fail(move |_, store| {
            store.ignores_range = ignores_range;
            store.cut_after = Some(900 * if ignores_range { store.seen.len() } else { 1 });
            None
        });
        assert_eq!(download(&coordinator, &bytes).await.unwrap(), bytes);
        assert_eq!(coordinator.store().seen.len(), 3);
    }
}

#[tokio::test]
async fn a_download_that_differs_from_the_list_is_damaged() {
    let coordinator = Coordinator::start().await;
    for (stored, how) in [("abd", "SHA-256"), ("ab", "2 bytes"), ("abcd", "4 bytes")] {
        coordinator
            .store()
            .files
            .insert("file".into(), stored.into());
        let failure = download(&coordinator, b"abc").await.unwrap_err();
        assert!(matches!(&failure, Failure::Damaged(text) if text.contains(how)));
    }
}

#[tokio::test]
async fn a_full_disk_ends_a_download() {
    let coordinator = Coordinator::start().await;
    coordinator
        .store()
        .files
        .insert("file".into(), "abc".into());
    let expected = Expected {
        size: 3,
        sha256: &sha256(b"abc"),
    };
    let full = File::options().write(true).open("/dev/full").unwrap();
    let remote = coordinator.remote(None);
    let failure = remote.download(&["file"], expected, full, drop).await;
    assert!(failure.unwrap_err().to_string().contains("No space left"));
}

#[test]
fn any_text_gives_a_range_or_none() {
    assert_eq!(parse_range("bytes 5-9/10"), Some((5, Some(10))));
    assert_eq!(parse_range("bytes 5-9/*"), Some((5, None)));
    let pieces = ["bytes ", "-", "/", "*", "7", "99999999999999999999", "é"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let count = random.usize(..7);
        let text: String = (0..count).map(|_| random.choice(pieces).unwrap()).collect();
        if let Some((first, _)) = parse_range(&text) {
            assert!(text.starts_with(&format!("bytes {first}-")), "{text}");
        }
    }
}
