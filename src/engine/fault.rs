//! The coordinator's one error type.

use crate::protocol::{ErrorCode, ErrorReply, RunId};

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

/// Why a request was refused.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    pub code: ErrorCode,
    pub message: String,
    pub offset: Option<u64>,
    pub retried_as: Option<RunId>,
}

impl ErrorCode {
    pub(crate) fn because(self, message: impl Into<String>) -> Fault {
        Fault {
            code: self,
            message: message.into(),
            offset: None,
            retried_as: None,
        }
    }
}

impl Fault {
    pub fn invalid(message: impl Into<String>) -> Self {
        ErrorCode::InvalidRequest.because(message)
    }

    pub fn too_large(what: &str, limit: usize) -> Self {
        ErrorCode::TooLarge.because(format!(
            "{what} is over the limit of {}",
            crate::engine::text::size(limit as u64)
        ))
    }

    pub fn no_run() -> Self {
        ErrorCode::NotFound.because("there is no such run")
    }

    /// Storage holds something that this code did not write.
    pub fn unreadable(cause: impl std::fmt::Display) -> Self {
        ErrorCode::Unavailable.because(format!("stored data could not be read: {cause}"))
    }

    pub fn status(&self) -> u16 {
        self.code.status()
    }

    pub fn reply(&self) -> ErrorReply {
        ErrorReply {
            error: self.message.clone(),
            code: self.code.as_str().to_owned(),
            offset: self.offset,
            retried_as: self.retried_as.clone(),
        }
    }
}
