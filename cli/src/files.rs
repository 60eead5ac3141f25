//! Plain ways to open, read and store files, above all those of this program's own state.

use std::{
    fs::{DirBuilder, File, OpenOptions},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

/// The version of every stored format. A later release must go on reading this one.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// Makes a folder, and any above it, that only this user can enter.
pub fn create_folder(path: &Path) -> anyhow::Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create {}", path.display()))
}

/// Opens a file that only this user can read, for reading and appending.
pub fn append(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
}

/// Opens a file for reading, or returns `None` if it is no plain file. A link is an error, and a pipe
/// is not waited for.
pub fn open_plain(path: &Path) -> io::Result<Option<File>> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(path)?;
    Ok(file.metadata()?.is_file().then_some(file))
}

/// The hash of a file's bytes, in lower-case hex.
pub fn sha256(file: File) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut reader = io::BufReader::with_capacity(1 << 20, file);
    io::copy(&mut reader, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}

/// Replaces a JSON file in one step, adding its `version`.
pub fn save(path: &Path, content: &impl Serialize) -> anyhow::Result<()> {
    let write = || -> anyhow::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        let json = serde_json::to_vec_pretty(&Versioned {
            version: VERSION,
            content,
        })?;
        io::Write::write_all(&mut file, &json)?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn load<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    let read = || -> anyhow::Result<T> {
        let json = std::fs::read(path)?;
        let Versioned { version, content } =
            serde_json::from_slice::<Versioned<serde_json::Value>>(&json)?;
        ensure!(
            version <= VERSION,
            "it has version {version}, which needs a newer runwarden"
        );
        Ok(serde_json::from_value(content)?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Whether the cause of `error` is a full disk or a spent quota, either of which may pass.
pub fn is_disk_full(error: &anyhow::Error) -> bool {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| {
        matches!(
            cause.kind(),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
        )
    })
}
