//! The ids of runs and calls, as people type and paste them.

use url::{Url, form_urlencoded};

use crate::client;

const RUN_PREFIX: &str = "run_";
const RUN_DIGITS: usize = 40;

/// A run's id, or a link that holds one.
#[derive(Clone, Debug)]
pub struct RunReference {
    pub id: String,
    pub link: Option<RunLink>,
}

/// What a link to a run says besides the id.
#[derive(Clone, Debug)]
pub struct RunLink {
    pub base: Url,
    /// The viewer token of a link from the dashboard's Share button.
    pub token: Option<String>,
}

/// Accepts an id, a dashboard link (`…/#/runs/ID?token=…`) or one of the run's URLs in the API.
pub fn run(text: &str) -> Result<RunReference, &'static str> {
    let text = id(text)?;
    let Some(start) = text.find(&format!("/{RUN_PREFIX}")) else {
        if text.contains("://") {
            return Err("this link does not name a run");
        }
        let id = canonical(&text);
        return Ok(RunReference { id, link: None });
    };
    let rest = &text[start + 1..];
    let id = canonical(rest.split(['/', '?', '#', '\\']).next().unwrap_or(rest));
    // A shell may have put a backslash before the `?` and the `=` when the link was pasted.
    let query = rest
        .split_once('?')
        .map(|(_, query)| query.replace('\\', ""));
    let token = form_urlencoded::parse(query.unwrap_or_default().as_bytes())
        .find(|(name, value)| name == "token" && !value.is_empty())
        .map(|(_, token)| token.into_owned());
    let has_host = !text.starts_with("runs/");
    let base = client::parse_base(&text).ok().filter(|_| has_host);
    let link = base.map(|base| RunLink { base, token });
    Ok(RunReference { id, link })
}

/// Mends the case of a run's id, and the prefix that a double click leaves out.
fn canonical(id: &str) -> String {
    let lower = id.to_ascii_lowercase();
    let digits = lower.strip_prefix(RUN_PREFIX).unwrap_or(&lower);
    if digits.len() == RUN_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return format!("{RUN_PREFIX}{digits}");
    }
    id.to_owned()
}

/// An id without the spaces, quotes and punctuation that come along when it is copied from text.
///
/// This also refuses `.` and `..`, which a URL would resolve to another route.
pub fn id(text: &str) -> Result<String, &'static str> {
    let surrounds = |c: char| c.is_whitespace() || "\"'`“”‘’<>(),:;.\u{200b}\u{feff}".contains(c);
    match text.trim_matches(surrounds) {
        "" => Err("this is not an id"),
        id => Ok(id.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "run_0123456789abcdef0123456789abcdef01234567";

    #[test]
    fn an_id_means_the_same_however_it_was_copied() {
        for text in [
            format!(" {ID}\n"),
            format!("\"{ID}\","),
            format!("`{ID}`:"),
            format!("{ID}."),
            ID.to_uppercase(),
            ID[4..].to_owned(),
            format!("/runs/{ID}"),
            format!("runs/{ID}"),
            format!("#/runs/{ID}"),
        ] {
            let reference = run(&text).unwrap();
            assert_eq!(reference.id, ID, "{text}");
            assert!(reference.link.is_none(), "{text}");
        }
    }

    #[test]
    fn a_link_gives_the_id_the_address_and_the_token() {
        for (text, base, token) in [
            ("https://e.test/#/runs/ID", "https://e.test/", None),
            ("<https://e.test/a/#/runs/ID/>", "https://e.test/a", None),
            (
                "https://e.test/#/runs/ID?q=x&token=t",
                "https://e.test/",
                Some("t"),
            ),
            (
                r"https://e.test/#/runs/ID\?token\=t",
                "https://e.test/",
                Some("t"),
            ),
            (
                "localhost:8787/#/runs/ID?token=",
                "http://localhost:8787/",
                None,
            ),
            (
                "https://e.test/runs/ID/stream?token=t",
                "https://e.test/",
                Some("t"),
            ),
            ("https://e.test/_agent/ID", "https://e.test/", None),
        ] {
            let reference = run(&text.replace("ID", ID)).unwrap();
            let link = reference.link.unwrap();
            let found = (&*reference.id, link.base.as_str(), link.token.as_deref());
            assert_eq!(found, (ID, base, token), "{text}");
        }
    }

    #[test]
    fn what_names_no_run_is_refused() {
        for text in [
            "",
            " ",
            ".",
            "..",
            "\"\"",
            "https://e.test/#/?status=failed",
        ] {
            assert!(run(text).is_err(), "{text}");
        }
    }

    #[test]
    fn any_text_gives_an_error_or_an_id_that_stays_in_its_route() {
        let pieces = [
            "http://", "/", "run_", "#", "?", "token=", "é", ".", "\\", "%", " ", "a",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let count = random.usize(..8);
            let text: String = (0..count).map(|_| random.choice(pieces).unwrap()).collect();
            if let Ok(RunReference { id, .. }) = run(&text) {
                assert!(!matches!(&*id, "" | "." | ".."), "{text}");
            }
        }
    }
}
