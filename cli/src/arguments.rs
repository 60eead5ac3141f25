//! Parsers for the values that people type on the command line.

use std::time::Duration;

use runwarden::protocol::{Limit, Phase, Status};
use serde::de::{DeserializeOwned, IntoDeserializer, value};

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = text.parse().ok().and_then(Limit::duration);
    duration.ok_or_else(|| {
        r#"expected a positive duration with a unit, such as "50ms" or "10s""#.to_owned()
    })
}

/// Parses a word that the API defines, whatever its case. `host-tool` and `host_tool` both stand
/// for `hostTool`. The error lists the words that there are.
pub fn api_word<T: DeserializeOwned>(text: &str) -> Result<T, value::Error> {
    let parse = |word: &str| T::deserialize(word.into_deserializer());
    let text = text.trim();
    let lower = text.to_lowercase();
    let mut parts = lower.split(['-', '_']);
    let mut camel_case = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let mut letters = part.chars();
        camel_case.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        camel_case.extend(letters);
    }
    parse(&camel_case).or_else(|_| parse(text))
}

pub fn status(text: &str) -> Result<Status, String> {
    match text.trim().to_lowercase().as_str() {
        "running" => Ok(Status::Running),
        "completed" | "complete" | "succeeded" | "success" => Ok(Status::Completed),
        "failed" | "fail" | "failure" | "error" => Ok(Status::Failed),
        "aborted" | "cancelled" | "canceled" => Ok(Status::Aborted),
        word if phase(word).is_ok() => Err(format!("that is a phase: use --phase {word}")),
        "waiting" => Err("use --waiting".to_owned()),
        _ => Err("expected `running`, `completed`, `failed` or `aborted`".to_owned()),
    }
}

pub fn phase(text: &str) -> Result<Phase, String> {
    match text.trim().to_lowercase().as_str() {
        "queued" => Ok(Phase::Queued),
        "starting" => Ok(Phase::Starting),
        "active" => Ok(Phase::Active),
        "stopping" => Ok(Phase::Stopping),
        "ended" => Ok(Phase::Ended),
        word @ ("running" | "completed" | "failed" | "aborted") => {
            Err(format!("that is a status: use --status {word}"))
        }
        _ => Err("expected `queued`, `starting`, `active`, `stopping` or `ended`".to_owned()),
    }
}

/// Text for an agent. A blank one usually comes from an unset shell variable.
pub fn text(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("the text cannot be empty"),
        _ => Ok(text.to_owned()),
    }
}

/// An empty id usually comes from an unset shell variable, and must not stand for every thread.
pub fn thread_id(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("a thread's id cannot be empty"),
        id => Ok(id.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use runwarden::protocol::Timeout;

    use super::*;

    #[test]
    fn a_status_is_understood_as_people_spell_it() {
        for (text, expected) in [
            ("Failed", Status::Failed),
            (" RUNNING ", Status::Running),
            ("cancelled", Status::Aborted),
            ("Canceled", Status::Aborted),
            ("success", Status::Completed),
        ] {
            assert_eq!(status(text), Ok(expected));
        }
        assert_eq!(phase("Queued"), Ok(Phase::Queued));
    }

    #[test]
    fn an_unclear_word_is_refused_with_the_way_to_say_it() {
        assert!(status("done").unwrap_err().contains("`completed`"));
        assert!(status("").unwrap_err().contains("`completed`"));
        assert!(status("Queued").unwrap_err().contains("--phase queued"));
        assert!(phase("failed").unwrap_err().contains("--status failed"));
    }

    #[test]
    fn a_limits_name_may_be_written_in_any_style() {
        for text in ["hostTool", "host-tool", "HOST_TOOL"] {
            assert_eq!(api_word(text), Ok(Timeout::HostTool));
        }
        assert_eq!(api_word("Stall"), Ok(Timeout::Stall));
        assert!(
            api_word::<Timeout>("stal")
                .unwrap_err()
                .to_string()
                .contains("`stall`")
        );
    }
}
