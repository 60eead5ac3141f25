//! Why a transfer was given up.

use std::{error::Error, fmt, io};

use runwarden::protocol::ErrorCode;

use crate::client::ApiError;

#[derive(Debug)]
pub enum Failure {
    /// The coordinator said no, and would say so again.
    Refused(ApiError),
    /// An outage outlasted the patience of the [`Remote`](super::Remote).
    Stuck(ApiError),
    /// The local file could not be read or written.
    File(io::Error),
    /// The local file changed while it was being read.
    Changed,
    /// What came down is not what the coordinator had listed. The text says how it differs.
    Damaged(String),
}

impl Failure {
    /// The code of the coordinator's refusal, if this is one.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused(error) => error.kind(),
            _ => None,
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::File(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(error) | Self::Stuck(error) => error.fmt(f),
            Self::File(error) => error.fmt(f),
            Self::Changed => f.write_str("the file changed while it was being read"),
            Self::Damaged(how) => write!(f, "the file is damaged: {how}"),
        }
    }
}

impl Error for Failure {}
