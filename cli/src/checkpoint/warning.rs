//! What can go wrong with a checkpoint, by code.

use std::path::PathBuf;

/// No checkpoint could be restored, for a reason that may pass.
pub const UNRESTORED: &str = "checkpoint.unrestored";
pub const DAMAGED: &str = "checkpoint.damaged";
/// The folder does not continue the thread's newest checkpoint.
pub const STALE_FOLDER: &str = "checkpoint.stale_folder";
pub const UNSAVED: &str = "checkpoint.unsaved";
pub const TOO_LARGE: &str = "checkpoint.too_large";
pub const REFUSED: &str = "checkpoint.refused";
pub const CHANGED: &str = "checkpoint.file_changed";
pub const SKIPPED: &str = "checkpoint.file_skipped";
/// The folder was saved or restored, but the conversation was not.
pub const NO_CONVERSATION: &str = "checkpoint.no_conversation";
pub const UNNOTED: &str = "checkpoint.unnoted";

/// How many files a warning names.
const NAMED: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    pub code: &'static str,
    pub message: String,
}

impl Warning {
    pub(super) fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
        }
    }

    pub(super) fn caused(code: &'static str, what: &str, cause: &anyhow::Error) -> Self {
        Self::new(code, format!("{what}: {cause:#}"))
    }

    /// One warning about all of `files`, each with its reason. Names are quoted and escaped.
    pub(super) fn about_files(
        code: &'static str,
        what: &str,
        files: &[(PathBuf, String)],
    ) -> Option<Self> {
        let named = files.iter().take(NAMED);
        let mut list = Vec::from_iter(named.map(|(path, why)| format!("{path:?} ({why})")));
        if files.len() > NAMED {
            list.push(format!("and {} more", files.len() - NAMED));
        }
        (!list.is_empty()).then(|| Self::new(code, format!("{what}: {}", list.join(", "))))
    }

    /// Whether a checkpoint was saved in spite of it.
    pub(super) fn leaves_checkpoint(&self) -> bool {
        ![UNSAVED, TOO_LARGE].contains(&self.code)
    }
}
