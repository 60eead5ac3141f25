//! Artifacts and checkpoints: how an agent hands them in, and how they are listed.

use serde::{Deserialize, Serialize};

use super::{RunId, Timestamp, limits};

/// The body of `POST /_agent/:id/uploads`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct NewUpload {
    /// What the file is.
    #[serde(rename = "type")]
    pub kind: UploadKind,
    /// Its length in bytes.
    pub size: u64,
    /// An artifact's relative path, with `/` between its segments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// An artifact's media type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// For a checkpoint: the thread's newest one, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
}

impl NewUpload {
    /// A file for the app and the run's viewers.
    pub fn artifact(name: impl Into<String>, size: u64, content_type: Option<String>) -> Self {
        Self {
            kind: UploadKind::Artifact,
            size,
            name: Some(name.into()),
            content_type,
            parent: None,
        }
    }

    /// A checkpoint that follows `parent`.
    pub fn checkpoint(size: u64, parent: Option<String>) -> Self {
        Self {
            kind: UploadKind::Checkpoint,
            size,
            name: None,
            content_type: None,
            parent,
        }
    }
}

/// The kinds of file that an agent can hand in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum UploadKind {
    /// A result of the run.
    Artifact,
    /// What the thread's next agent needs in order to go on in a new sandbox.
    Checkpoint,
}

/// How far an upload has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Upload {
    /// Names it. A checkpoint keeps this as its id.
    pub upload_id: String,
    /// The length of every part but the last.
    pub part_bytes: u64,
    /// The numbers of the parts that are stored, from 1.
    pub parts: Vec<u32>,
    /// Whether the file is whole.
    pub done: bool,
}

/// The body of `POST /_agent/:id/uploads/:uploadId`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct FinishUpload {
    /// The SHA-256 of the whole file, in lower-case hex.
    pub sha256: String,
}

impl FinishUpload {
    /// Finishes a file that has this hash.
    pub fn new(sha256: impl Into<String>) -> Self {
        Self {
            sha256: sha256.into(),
        }
    }
}

/// A file that a run has handed in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Artifact {
    /// A relative path.
    pub name: String,
    /// Its length in bytes.
    pub size: u64,
    /// Its SHA-256 in lower-case hex, as the agent gave it.
    pub sha256: String,
    /// Its media type.
    pub content_type: String,
}

/// The reply to `GET /runs/:id/artifacts`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Artifacts {
    /// In order of name.
    pub artifacts: Vec<Artifact>,
}

/// A saved state of a thread's workspace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Checkpoint {
    /// Names it.
    pub checkpoint_id: String,
    /// The run that saved it.
    pub run_id: RunId,
    /// Its length in bytes.
    pub size: u64,
    /// Its SHA-256 in lower-case hex, as the agent gave it.
    pub sha256: String,
    /// When it became whole.
    pub at: Timestamp,
}

/// The reply to `GET /_agent/:id/checkpoints`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Checkpoints {
    /// The thread's newest, and then the one before it.
    pub checkpoints: Vec<Checkpoint>,
}

/// Checks that a name is a relative path that cannot lead out of a folder. The error says why not.
pub fn check_artifact_name(name: &str) -> Result<(), String> {
    if !(1..=limits::ARTIFACT_NAME_BYTES).contains(&name.len()) {
        return Err(format!(
            "must be 1 to {} bytes",
            limits::ARTIFACT_NAME_BYTES
        ));
    }
    // Windows, where files may be downloaded, takes a backslash for a separator.
    if name.contains(|c: char| c.is_control() || c == '\\') {
        return Err("must not hold a control character or a backslash".to_owned());
    }
    if name
        .split('/')
        .any(|segment| matches!(segment, "" | "." | ".."))
    {
        return Err("must be a relative path, with no empty, `.` or `..` segment".to_owned());
    }
    Ok(())
}
