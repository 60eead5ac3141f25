//! One file that is to be handed in.

use std::{
    ffi::OsString,
    fs::{File, Metadata},
    io::{self, Read},
    path::{Path, PathBuf},
};

use runwarden::protocol::NewUpload;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::{
    files, names,
    transfer::{Failure, Stamp},
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Parcel {
    pub name: String,
    /// The upload's `Idempotency-Key`, and the name of the outbox's own file. Other bytes get
    /// another key.
    pub key: String,
    /// The file in the working folder. `None` if the outbox has its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    original: Option<Original>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Original {
    /// A whole path without links. A `PathBuf` could not be stored unless it were UTF-8.
    path: OsString,
    stamp: Stamp,
}

impl Parcel {
    /// A file in the working folder.
    pub fn found(name: String, path: PathBuf, metadata: &Metadata) -> Self {
        let original = Original {
            path: path.into(),
            stamp: Stamp::of(metadata),
        };
        Self {
            name,
            key: names::id(),
            original: Some(original),
        }
    }

    /// A file that is written straight into the outbox.
    pub fn made(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            key: names::id(),
            original: None,
        }
    }

    pub fn describe(&self, size: u64) -> NewUpload {
        let content_type = match Path::new(&self.name).extension() {
            Some(extension) if extension == "patch" || extension == "diff" => Some("text/x-diff"),
            _ => mime_guess::from_path(&self.name).first_raw(),
        };
        NewUpload::artifact(&self.name, size, content_type.map(str::to_owned))
    }

    /// Opens the bytes that the key stands for. `outbox` is the outbox's folder.
    pub fn open(&self, outbox: &Path) -> Result<File, Failure> {
        let Some(original) = &self.original else {
            return Ok(File::open(outbox.join(&self.key))?);
        };
        let file = original.open()?;
        original.stamp.check(&file)?;
        Ok(file)
    }

    /// Copies the file into the outbox as it is now. The copy has a new key if the file has changed.
    pub fn copy(&self, outbox: &Path) -> io::Result<Self> {
        let Some(original) = &self.original else {
            return Ok(self.clone());
        };
        let file = original.open()?;
        let mut copy = NamedTempFile::new_in(outbox)?;
        // A file that keeps growing has no end to read to.
        io::copy(
            &mut (&file).take(file.metadata()?.len()),
            copy.as_file_mut(),
        )?;
        let mut parcel = Self::made(&self.name);
        if original.stamp.check(&file).is_ok() {
            parcel.key.clone_from(&self.key);
        }
        copy.persist(outbox.join(&parcel.key))?;
        Ok(parcel)
    }
}

impl Original {
    /// Since the search, the file may have become a link, or a pipe that nobody writes to.
    fn open(&self) -> io::Result<File> {
        let path = Path::new(&self.path);
        let replaced = || io::Error::other("something that is no plain file has taken its place");
        if path.canonicalize()? != path {
            return Err(replaced());
        }
        files::open_plain(path)?.ok_or_else(replaced)
    }
}
