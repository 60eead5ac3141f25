//! The ranges and headers of a download.

use super::files::{sha, whole};
use crate::engine::files::{Download, Span};

#[test]
fn a_range_is_read_as_the_standard_says() {
    let plan = |size, range, if_range| {
        let download = Download::plan(&whole("a", size), Some(range), if_range).ok()?;
        let Span { offset, length } = download.span;
        Some((download.status, offset, length))
    };
    let all = Some((200, 0, 10));
    for (range, expected) in [
        ("bytes=0-0", Some((206, 0, 1))),
        ("bytes=2-", Some((206, 2, 8))),
        ("Bytes = 2 - 4", Some((206, 2, 3))),
        ("bytes=9-99999999999999999999999", Some((206, 9, 1))),
        ("bytes=-3", Some((206, 7, 3))),
        ("bytes=-30", Some((206, 0, 10))),
        ("bytes=10-", None),
        ("bytes=-0", None),
        ("bytes=4-2", all),
        ("bytes=0-1,4-5", all),
        ("bytes=-", all),
        ("lines=1-2", all),
    ] {
        assert_eq!(plan(10, range, None), expected, "{range}");
    }
    assert_eq!(plan(0, "bytes=0-", None), None);
    assert_eq!(plan(0, "bytes=-1", None), Some((200, 0, 0)));
    let etag = format!("\"{}\"", sha());
    assert_eq!(plan(10, "bytes=2-", Some(&etag)), Some((206, 2, 8)));
    assert_eq!(plan(10, "bytes=2-", Some("\"older\"")), all);
}

#[test]
fn no_range_or_name_gives_bytes_outside_the_file_or_breaks_a_header() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = |pieces: &[&str]| -> String {
        (0..random.usize(1..6))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect()
    };
    for size in (0..5000).map(|case| case % 12) {
        let range = format!(
            "bytes={}",
            text(&["-", "-", "0", "1", "7", ",", " ", "é", "99999999999"])
        );
        let name = text(&["a", " ", "\"", ";", "%", "'", "é", "🎬", "\u{2028}"]);
        let Ok(download) = Download::plan(&whole(&name, size), Some(&range), None) else {
            continue;
        };
        assert!(
            download.span.offset + download.span.length <= size,
            "{range}"
        );
        let (_, header) = &download.headers[1];
        assert!(
            header.bytes().all(|byte| matches!(byte, b' '..=b'~')),
            "{header}"
        );
        assert_eq!(
            [header.matches('"').count(), header.matches(';').count()],
            [2, 2]
        );
    }
}
