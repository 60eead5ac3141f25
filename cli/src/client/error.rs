//! Why a request failed, and whether it was the coordinator that refused it.
//!
//! A tunnel, proxy or gateway in front of the coordinator may answer anything while it is down, and
//! coordinators do not mark their replies. So a reply counts as the coordinator's only if it has
//! one of the coordinator's error codes together with the status that belongs to that code.

use std::{error::Error, fmt};

use reqwest::StatusCode;
use runwarden::protocol::{ErrorCode, ErrorReply};
use url::Url;

/// Why a request failed. It displays as one line.
#[derive(Clone, Debug)]
pub enum ApiError {
    /// No whole reply came.
    Unreachable(String),
    /// The reply is one that a coordinator gives.
    Refused {
        status: StatusCode,
        reply: ErrorReply,
    },
    /// Something other than a coordinator answered: a gateway, or another site.
    Foreign {
        status: StatusCode,
        origin: String,
        /// The body, if it had the shape of a coordinator's error.
        reply: Option<ErrorReply>,
    },
}

impl ApiError {
    /// Classifies a reply that is not the one that was asked for.
    pub fn from_reply(url: &Url, status: StatusCode, body: &[u8]) -> Self {
        let fits = |reply: &ErrorReply| reply.kind().is_some_and(|kind| status == kind.status());
        match serde_json::from_slice(body).ok() {
            Some(reply) if fits(&reply) => Self::Refused { status, reply },
            reply => Self::Foreign {
                status,
                origin: origin(url),
                reply,
            },
        }
    }

    /// The coordinator's error code, if the reply was the coordinator's.
    pub fn kind(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused { reply, .. } => reply.kind(),
            _ => None,
        }
    }

    /// The status of the reply, whoever gave it.
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Unreachable(_) => None,
            Self::Refused { status, .. } | Self::Foreign { status, .. } => Some(*status),
        }
    }

    /// Whether the coordinator was not reached, or asked for the request to be repeated.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::Foreign { .. } => true,
            Self::Refused { status, .. } => {
                status.is_server_error() || matches!(status.as_u16(), 408 | 429)
            }
        }
    }

    /// Whether this is a final refusal with so common a code that a gateway may use it too. Such a
    /// refusal is believed only once it has lasted: see [`Doubt`](super::Doubt).
    pub fn is_imitable(&self) -> bool {
        use ErrorCode::{InvalidRequest, MethodNotAllowed, NotFound, TooLarge, Unauthorized};
        matches!(
            self.kind(),
            Some(InvalidRequest | Unauthorized | NotFound | MethodNotAllowed | TooLarge)
        )
    }

    /// Whether the same request may succeed later.
    pub fn is_passing(&self) -> bool {
        self.is_outage() || self.is_imitable()
    }
}

impl From<reqwest::Error> for ApiError {
    fn from(error: reqwest::Error) -> Self {
        let place = error.url().map_or("the coordinator".into(), origin);
        let mut cause: &dyn Error = &error;
        while let Some(source) = cause.source() {
            cause = source;
        }
        Self::Unreachable(format!("cannot reach {place}: {cause}"))
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(why) => f.write_str(why),
            Self::Refused { status, reply } => {
                write!(f, "{} ({} {})", reply.error, status.as_u16(), reply.code)
            }
            Self::Foreign {
                status,
                origin,
                reply,
            } => {
                write!(f, "{origin} answered {status}")?;
                if let Some(reply) = reply {
                    write!(f, " ({}: {})", reply.code, reply.error)?;
                }
                f.write_str(", and not as a Runwarden coordinator would")
            }
        }
    }
}

impl Error for ApiError {}

pub(super) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

#[cfg(test)]
impl ApiError {
    /// The error for a reply with this status and body.
    pub fn answered(status: u16, body: &str) -> Self {
        let url = Url::parse("http://coordinator.test/").unwrap();
        Self::from_reply(&url, StatusCode::from_u16(status).unwrap(), body.as_bytes())
    }

    /// The error for a reply with this status and the body `{error, code}`.
    pub fn coded(status: u16, code: &str) -> Self {
        let body = serde_json::json!({"error": "no", "code": code});
        Self::answered(status, &body.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_no_coordinator_gives_is_an_outage() {
        let pages = [200, 302, 400, 401, 403, 404, 410, 413, 502]
            .map(|status| ApiError::answered(status, "<h1>down</h1>"));
        let coded = [
            (404, "no_route"),
            (403, "unauthorized"),
            (404, "closed"),
            (200, "claimed"),
        ];
        let coded = coded.map(|(status, code)| ApiError::coded(status, code));
        for error in pages.iter().chain(&coded) {
            assert!(error.is_outage() && error.kind().is_none(), "{error}");
        }
        assert!(
            coded[0]
                .to_string()
                .contains("404 Not Found (no_route: no)")
        );
    }

    #[test]
    fn the_coordinators_replies_are_outages_or_imitable_or_final() {
        for (status, code, is_outage, is_imitable) in [
            (503, "unavailable", true, false),
            (408, "request_timeout", true, false),
            (429, "too_many_tails", true, false),
            (401, "unauthorized", false, true),
            (404, "not_found", false, true),
            (413, "too_large", false, true),
            (409, "claimed", false, false),
            (410, "closed", false, false),
        ] {
            let error = ApiError::coded(status, code);
            assert_eq!(error.kind().unwrap().as_str(), code);
            assert_eq!(error.is_outage(), is_outage, "{code}");
            assert_eq!(error.is_imitable(), is_imitable, "{code}");
        }
    }
}
