//! One upload, from its request to its last part.

use std::time::Duration;

use super::StoredFile;
use crate::{
    engine::{
        fault::{Fault, Result},
        text::{self, quote},
    },
    protocol::{
        ErrorCode, NewUpload, RunId, Timestamp, Upload, UploadKind, check_artifact_name, limits,
    },
};

/// R2 wants 5 MiB or more, and Cloudflare lets a request have 100 MB. Each part costs two requests
/// to the object, and a broken one is sent again whole.
const PART_BYTES: u64 = 16 << 20;
/// R2 drops an upload that is still unfinished after seven days.
const RESUMABLE_FOR: Duration = Duration::from_secs(6 * 24 * 3600);

pub(crate) enum UploadInput<'a> {
    /// Starts an upload, or finds the one that has the same key. A new one gets `fresh_id`.
    Start {
        request: NewUpload,
        key: Option<String>,
        fresh_id: String,
    },
    /// Moves on the upload that has this id.
    Step(&'a str, UploadStep),
}

/// The bucket is used between two steps, and other inputs may come meanwhile. So each step checks
/// everything again.
pub(crate) enum UploadStep {
    /// The bucket has opened the upload, under this name.
    Opened(String),
    /// A part is about to go to the bucket. `bytes` is its `Content-Length`.
    SendingPart {
        number: usize,
        bytes: Option<u64>,
    },
    PartStored {
        number: usize,
        tag: String,
    },
    /// The bucket is about to be told to join the parts. This has the file's SHA-256.
    Finishing(String),
    Finished(String),
    /// The bucket no longer has the upload, or one of its parts.
    Lost,
}

impl StoredFile {
    pub fn start(
        id: String,
        run_id: RunId,
        key: String,
        request: NewUpload,
        now: Timestamp,
    ) -> Result<Self> {
        check(&request)?;
        let parts = match request.size.div_ceil(PART_BYTES) {
            // An empty file needs nothing from the bucket, so its one part counts as stored.
            0 => vec![Some(String::new())],
            count => vec![None; count as usize],
        };
        Ok(Self {
            id,
            run_id,
            key,
            request,
            part_bytes: PART_BYTES,
            at: now,
            multipart: None,
            parts,
            sha256: None,
            removal: None,
        })
    }

    pub fn needs_opening(&self) -> bool {
        self.multipart.is_none() && self.size() > 0 && !self.is_whole()
    }

    pub fn is_too_old_to_resume(&self, now: Timestamp) -> bool {
        !self.is_whole() && now.since(self.at) >= RESUMABLE_FOR
    }

    pub fn progress(&self) -> Upload {
        let is_stored = |number: &u32| !matches!(self.parts.get(*number as usize - 1), Some(None));
        Upload {
            upload_id: self.id.clone(),
            part_bytes: self.part_bytes,
            parts: (1..=self.part_count() as u32).filter(is_stored).collect(),
            done: self.is_whole(),
        }
    }

    pub fn check_part(&self, number: usize, bytes: Option<u64>) -> Result<()> {
        let count = self.part_count();
        if !(1..=count).contains(&(number as u64)) {
            return Err(Fault::invalid(format!(
                "part: this upload's parts are 1 to {count}"
            )));
        }
        let before = (number as u64 - 1) * self.part_bytes;
        let expected = self.part_bytes.min(self.size() - before);
        if bytes != Some(expected) {
            return Err(Fault::invalid(format!(
                "Content-Length: it is required, and must be {expected} for part {number}"
            )));
        }
        Ok(())
    }

    pub fn set_part(&mut self, number: usize, tag: String) {
        if self.multipart.is_some()
            && let Some(part) = self.parts.get_mut(number.wrapping_sub(1))
        {
            *part = Some(tag);
        }
    }

    /// A part is stored only once. A repeat that was delayed on its way would otherwise undo it, just
    /// as its sender finishes the upload.
    pub fn needs_part(&self, number: usize) -> bool {
        self.parts.get(number.wrapping_sub(1)) == Some(&None)
    }

    pub fn check_finish(&self, sha256: &str) -> Result<()> {
        if sha256.len() != 64 || !sha256.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Fault::invalid("sha256: must be 64 hex digits"));
        }
        if (self.sha256.as_ref()).is_some_and(|own| !own.eq_ignore_ascii_case(sha256)) {
            return Err(ErrorCode::IdempotencyConflict
                .because("this upload was finished with another sha256"));
        }
        match self.parts.iter().position(Option::is_none) {
            Some(index) => Err(Fault::invalid(format!(
                "part {} has not been stored yet",
                index + 1
            ))),
            None => Ok(()),
        }
    }

    pub fn finish(&mut self, sha256: &str, at: Timestamp) {
        self.sha256 = Some(sha256.to_ascii_lowercase());
        self.at = at;
        self.multipart = None;
        self.parts.clear();
    }

    fn part_count(&self) -> u64 {
        self.size().div_ceil(self.part_bytes.max(1)).max(1)
    }
}

fn check(request: &NewUpload) -> Result<()> {
    let (what, limit) = match request.kind {
        UploadKind::Artifact => {
            check_artifact(request)?;
            ("the artifact", limits::ARTIFACT_BYTES)
        }
        UploadKind::Checkpoint if request.name.is_some() || request.content_type.is_some() => {
            return Err(Fault::invalid(
                "a checkpoint has no name and no contentType",
            ));
        }
        UploadKind::Checkpoint => ("the checkpoint", limits::CHECKPOINT_BYTES),
    };
    if request.size > limit {
        let limit = text::size(limit);
        return Err(ErrorCode::TooLarge.because(format!("{what} is over the limit of {limit}")));
    }
    Ok(())
}

fn check_artifact(request: &NewUpload) -> Result<()> {
    let name = (request.name.as_deref()).ok_or_else(|| Fault::invalid("name: it is required"))?;
    check_artifact_name(name).map_err(|why| Fault::invalid(format!("name: {why}")))?;
    if request.parent.is_some() {
        return Err(Fault::invalid("parent: only a checkpoint has one"));
    }
    match request.content_type.as_deref() {
        Some(given) if !is_media_type(given) => Err(Fault::invalid(format!(
            "contentType: {} is not a media type such as text/plain",
            quote(given)
        ))),
        _ => Ok(()),
    }
}

/// It becomes a header, so it must be printable ASCII.
fn is_media_type(text: &str) -> bool {
    let essence = text.split(';').next().unwrap_or_default().trim();
    let is_token = |part: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$&^_.+-".contains(&byte);
        !part.is_empty() && part.bytes().all(is_allowed)
    };
    text.len() <= limits::NAME_BYTES
        && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && (essence.split_once('/')).is_some_and(|(kind, sub)| is_token(kind) && is_token(sub))
}
