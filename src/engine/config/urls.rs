//! The little that the coordinator needs to know of a URL. The `url` crate would bring its Unicode
//! tables into the Worker for it.

use std::net::IpAddr;

/// The scheme, host and port of an HTTP URL.
pub(crate) fn origin_of(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let host = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    let is_http = ["http", "https"]
        .iter()
        .any(|http| scheme.eq_ignore_ascii_case(http));
    (is_http && !host.is_empty() && !url.contains(char::is_whitespace))
        .then(|| format!("{scheme}://{host}").to_ascii_lowercase())
}

/// Loopback is left out, because that is local development, where an address works.
pub(super) fn is_remote_ip_address(url: &str) -> bool {
    let origin = origin_of(url).unwrap_or_default();
    let (_, host) = origin.split_once("://").unwrap_or_default();
    let host = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next(),
        None => host.split(':').next(),
    };
    host.and_then(|host| host.parse::<IpAddr>().ok())
        .is_some_and(|address| !address.is_loopback())
}

pub(super) fn http_url(text: &str) -> Result<String, String> {
    // The value is not repeated: a URL can hold a secret.
    origin_of(text)
        .map(|_| text.to_owned())
        .ok_or_else(|| "it is not an http(s) URL".to_owned())
}
