//! The coordinator's address, as people write it.

use anyhow::Context;
use url::{Host, Url};

use crate::variables;

/// Routes that people copy along with the address.
const ROUTES: [&str; 5] = ["runs", "ag-ui", "health", "index.html", "openapi.json"];
/// Routes whose next segment is a run's id.
const RUN_ROUTES: [&str; 4] = ["runs", "_agent", "_bridge", "tool-exec"];

/// `RUNWARDEN_URL`.
pub fn base_from_env() -> anyhow::Result<Url> {
    let text = variables::text(variables::URL).with_context(|| {
        format!(
            "set {} to the coordinator's address, such as http://localhost:8787",
            variables::URL
        )
    })?;
    parse_base(&text).context(variables::URL)
}

/// Parses a URL that a program wrote, and changes nothing in it.
pub fn parse_url(text: &str) -> anyhow::Result<Url> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .with_context(|| format!("{text:?} is not an http:// or https:// URL"))
}

/// Parses a coordinator's address that a person wrote. It may be in quotes, lack its scheme, or be
/// the address of one of the coordinator's routes or dashboard pages.
pub fn parse_base(text: &str) -> anyhow::Result<Url> {
    let text = text.trim().trim_matches(['"', '\'', '`', '<', '>']);
    let mut url = if text.contains(":/") || text.starts_with('/') {
        parse_url(text)?
    } else {
        with_scheme(text).with_context(|| format!("{text:?} is not an http:// or https:// URL"))?
    };
    url.set_fragment(None);

    let segments: Vec<_> = url.path().split('/').filter(|s| !s.is_empty()).collect();
    let names_a_run = |pair: &[&str]| RUN_ROUTES.contains(&pair[0]) && pair[1].starts_with("run_");
    let route_at = segments.windows(2).position(names_a_run).or_else(|| {
        let last = segments.last()?;
        ROUTES.contains(last).then(|| segments.len() - 1)
    });
    let prefix = segments[..route_at.unwrap_or(segments.len())].join("/");
    url.set_path(&prefix);
    if route_at.is_some() {
        url.set_query(None);
    }
    Ok(url)
}

/// Only this machine is assumed to speak plain HTTP, so a guess never exposes a key to the network.
fn with_scheme(text: &str) -> Option<Url> {
    let plain = Url::parse(&format!("http://{text}")).ok()?;
    let is_local = match plain.host()? {
        Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
        Host::Ipv4(address) => address.is_loopback() || address.is_unspecified(),
        Host::Ipv6(address) => address.is_loopback() || address.is_unspecified(),
    };
    if is_local {
        return Some(plain);
    }
    Url::parse(&format!("https://{text}")).ok()
}

/// `base` plus `path`, whose segments are escaped.
pub fn join(base: &Url, path: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_means_the_same_however_it_is_written() {
        for (text, base) in [
            ("http://localhost:8787", "http://localhost:8787/"),
            ("localhost:8787", "http://localhost:8787/"),
            (" \"LOCALHOST:8787//\" ", "http://localhost:8787/"),
            ("127.0.0.1:8787/runs", "http://127.0.0.1:8787/"),
            ("[::1]:8787", "http://[::1]:8787/"),
            ("example.test", "https://example.test/"),
            ("example.test:80", "https://example.test:80/"),
            ("HTTPS://example.test/runs/", "https://example.test/"),
            ("https://e.test/runs?status=failed", "https://e.test/"),
            ("https://e.test/a/runs/run_1/events", "https://e.test/a"),
            ("https://e.test/_agent/run_1", "https://e.test/"),
            ("https://e.test/ag-ui", "https://e.test/"),
            ("https://e.test/#/runs/run_1?token=t", "https://e.test/"),
            ("https://e.test/index.html#/", "https://e.test/"),
            ("https://e.test/runs/runs", "https://e.test/runs"),
            ("https://e.test/runs/eu/", "https://e.test/runs/eu"),
        ] {
            assert_eq!(parse_base(text).unwrap().as_str(), base, "{text}");
        }
    }

    #[test]
    fn what_is_no_web_address_is_refused() {
        for text in [
            "ftp://e.test",
            "http://",
            "not a url",
            "/runs",
            ":8787",
            "''",
        ] {
            let error = parse_base(text).unwrap_err().to_string();
            assert!(
                error.contains("is not an http:// or https:// URL"),
                "{text}"
            );
        }
    }

    #[test]
    fn any_text_gives_a_web_address_or_an_error() {
        let pieces = [
            "http", "://", ":", "/", "runs", "run_1", "#", "?", "@", "é", "..", "[", "'", "a.b",
            "80",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let count = random.usize(..8);
            let text: String = (0..count).map(|_| random.choice(pieces).unwrap()).collect();
            if let Ok(url) = parse_base(&text) {
                assert!(url.scheme().starts_with("http") && url.has_host(), "{text}");
                assert!(join(&url, &["x"]).path().ends_with("/x"), "{text}");
            }
        }
    }

    #[test]
    fn path_segments_stay_segments() {
        let base = parse_url("https://example.test/prefix/").unwrap();
        assert_eq!(
            join(&base, &["runs", "a/b?c"]).as_str(),
            "https://example.test/prefix/runs/a%2Fb%3Fc"
        );
    }
}
