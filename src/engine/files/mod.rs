//! The rules for one artifact or checkpoint. Its bytes are in a bucket, and only its books are here.
//!
//! `thread/uploads.rs` has the rules that involve a thread's other files and runs.

mod download;
mod upload;

use serde::{Deserialize, Serialize};

pub(crate) use download::{Download, Span};
pub(crate) use upload::{UploadInput, UploadStep};

use crate::{
    engine::retry::Retry,
    protocol::{Artifact, Checkpoint, NewUpload, RunId, Timestamp},
};

/// A file's row. The field names are a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredFile {
    /// It is random, so a removal that is still under way can never hit a newer file.
    pub id: String,
    pub run_id: RunId,
    /// The upload's `Idempotency-Key`.
    pub key: String,
    pub request: NewUpload,
    pub part_bytes: u64,
    /// When the upload started or, once the file is whole, when it finished.
    pub at: Timestamp,
    /// The bucket's name for the upload, while that is open.
    pub multipart: Option<String>,
    /// The bucket's tag for each part that it has, until the file is whole.
    pub parts: Vec<Option<String>>,
    /// Set once the file is whole.
    pub sha256: Option<String>,
    /// Set if removing it from the bucket has failed.
    pub removal: Option<Retry>,
}

impl StoredFile {
    /// An artifact's name. A checkpoint has none.
    pub fn name(&self) -> Option<&str> {
        self.request.name.as_deref()
    }

    pub fn size(&self) -> u64 {
        self.request.size
    }

    pub fn is_whole(&self) -> bool {
        self.sha256.is_some()
    }

    /// Its key in the bucket. An empty file has no object there.
    pub fn object(&self) -> String {
        format!("{}/{}", self.run_id, self.id)
    }

    fn content_type(&self) -> &str {
        (self.request.content_type.as_deref()).unwrap_or("application/octet-stream")
    }

    pub fn as_artifact(&self) -> Option<Artifact> {
        Some(Artifact {
            name: self.name()?.to_owned(),
            size: self.size(),
            sha256: self.sha256.clone()?,
            content_type: self.content_type().to_owned(),
        })
    }

    pub fn as_checkpoint(&self) -> Option<Checkpoint> {
        Some(Checkpoint {
            checkpoint_id: self.id.clone(),
            run_id: self.run_id.clone(),
            size: self.size(),
            sha256: self.sha256.clone()?,
            at: self.at,
        })
    }
}
