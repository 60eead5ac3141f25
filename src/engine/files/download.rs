//! Which bytes a request for a file gets, and with which headers.

use super::StoredFile;
use crate::{
    engine::{fault::Result, text::hex},
    protocol::ErrorCode,
};

/// An agent wrote these bytes, and they are served from the dashboard's origin. So a browser must
/// save them, and must run nothing in them even if it does show them.
const GUARDS: [(&str, &str); 3] = [
    ("x-content-type-options", "nosniff"),
    ("content-security-policy", "sandbox; default-src 'none'"),
    ("cache-control", "no-store, no-transform"),
];

/// Some of a file's bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Span {
    pub offset: u64,
    pub length: u64,
}

pub(crate) struct Download {
    pub status: u16,
    pub span: Span,
    pub headers: Vec<(&'static str, String)>,
}

impl Download {
    /// `range` and `if_range` are the request's headers. It fails if the range is past the end.
    pub fn plan(file: &StoredFile, range: Option<&str>, if_range: Option<&str>) -> Result<Self> {
        let size = file.size();
        let etag = format!("\"{}\"", file.sha256.as_deref().unwrap_or_default());
        // A client that resumes a file which has since been replaced gets all of the new one.
        let range = range.filter(|_| if_range.is_none_or(|given| given == etag));
        let mut download = Self {
            status: 200,
            span: Span {
                offset: 0,
                length: size,
            },
            headers: vec![
                ("content-type", file.content_type().to_owned()),
                (
                    "content-disposition",
                    disposition(file.name().unwrap_or(&file.id)),
                ),
                ("accept-ranges", "bytes".to_owned()),
                ("etag", etag),
            ],
        };
        (download.headers).extend(GUARDS.map(|(name, value)| (name, value.to_owned())));
        if let Some(span) = range.and_then(|range| span_of(range, size)) {
            if span.length == 0 {
                return Err(ErrorCode::RangeNotSatisfiable
                    .because(format!("Range: it holds none of the file's {size} bytes")));
            }
            let last = span.offset + span.length - 1;
            let range = format!("bytes {}-{last}/{size}", span.offset);
            download.headers.push(("content-range", range));
            download.status = 206;
            download.span = span;
        }
        Ok(download)
    }
}

/// The part of a file that one range of bytes covers. For any other header this is `None`, and the
/// whole file is sent, as RFC 9110 section 14.2 allows.
fn span_of(header: &str, size: u64) -> Option<Span> {
    let (unit, range) = header.split_once('=')?;
    let (first, last) = range.split_once('-')?;
    if !unit.trim().eq_ignore_ascii_case("bytes") {
        return None;
    }
    let (offset, end) = match (first.trim(), last.trim()) {
        ("", count) if size > 0 => (size.saturating_sub(position(count)?), size),
        (first, "") => (position(first)?, size),
        (first, last) if position(first)? <= position(last)? => {
            (position(first)?, position(last)?.saturating_add(1))
        }
        _ => return None,
    };
    Some(Span {
        offset,
        length: end.min(size).saturating_sub(offset),
    })
}

fn position(digits: &str) -> Option<u64> {
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| digits.parse().unwrap_or(u64::MAX))
}

/// The name's last segment, exactly in `filename*` and roughly in `filename`, as RFC 6266 advises.
fn disposition(name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or(name);
    let is_plain = |c: char| matches!(c, ' '..='~') && !matches!(c, '"' | '\\' | '%' | ';');
    let plain = name.replace(|c| !is_plain(c), "_");
    let mut header = format!("attachment; filename=\"{plain}\"; filename*=UTF-8''");
    for byte in name.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            header.push(byte.into());
        } else {
            header.push('%');
            header.push_str(&hex(&[byte]).to_ascii_uppercase());
        }
    }
    header
}
