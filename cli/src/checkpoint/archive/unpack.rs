//! Unpacks an archive into a new folder, and never writes outside it.
//!
//! Every file is created anew, and only in a folder that was created here. So no link is ever
//! followed, whatever the archive holds. `tar`'s own `unpack` is not used, because its errors do not
//! tell a damaged archive from a full disk, and only damage may lead to an older checkpoint.

use std::{
    collections::HashSet,
    fmt::Display,
    fs::{self, File, Permissions},
    io::{self, BufReader, Read, Write},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Component, Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use flate2::read::GzDecoder;
use serde::Deserialize;
use tar::{Archive, Entry, EntryType};
use tokio_util::sync::CancellationToken;

use super::{BASELINE, CONVERSATION, FOLDER, MANIFEST, PERMISSIONS};
use crate::checkpoint::manifest::{self, Manifest};

const MANIFEST_BYTES: u64 = 16 << 20;
const BUFFER_BYTES: usize = 256 << 10;
const OWNER_ALL: u32 = 0o700;

#[derive(Debug)]
pub enum Failure {
    /// Nobody will ever restore this checkpoint.
    Damaged(String),
    /// It may be sound, but cannot be restored here and now.
    Passing(anyhow::Error),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Passing(error)
    }
}

#[derive(Debug)]
pub struct Unpacked {
    pub manifest: Manifest,
    /// The folders of the work that their owner cannot write to, with their modes. These are set
    /// last, because such a folder can be neither filled nor moved. Inner ones come first.
    pub locked: Vec<(PathBuf, u32)>,
}

struct Unpacker<'a> {
    root: &'a Path,
    folders: HashSet<PathBuf>,
    /// The names of the files and links.
    files: HashSet<PathBuf>,
    locked: Vec<(PathBuf, u32)>,
    buffer: Vec<u8>,
    token: &'a CancellationToken,
}

/// `root` must be empty. It gets the archive's top folders.
pub fn unpack(
    bytes: impl Read,
    root: &Path,
    token: &CancellationToken,
) -> Result<Unpacked, Failure> {
    let gzip = BufReader::with_capacity(BUFFER_BYTES, GzDecoder::new(bytes));
    let mut archive = Archive::new(gzip);
    let mut entries = archive.entries().map_err(damaged)?;
    let first = entries.next().ok_or_else(|| damaged("it is empty"))?;
    let manifest = read_manifest(first.map_err(damaged)?)?;
    let mut unpacker = Unpacker {
        root,
        folders: HashSet::from([PathBuf::new()]),
        files: HashSet::new(),
        locked: Vec::new(),
        buffer: vec![0; BUFFER_BYTES],
        token,
    };
    for top in [FOLDER, CONVERSATION, BASELINE] {
        unpacker.make_folder(Path::new(top))?;
    }
    for entry in entries {
        unpacker.add(entry.map_err(damaged)?)?;
    }
    // The checksum comes after the archive's end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
    let mut locked = unpacker.locked;
    locked.sort_by(|a, b| b.cmp(a));
    Ok(Unpacked { manifest, locked })
}

fn read_manifest(entry: Entry<'_, impl Read>) -> Result<Manifest, Failure> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    if *entry.path_bytes() != *MANIFEST.as_bytes() {
        return Err(damaged("it does not start with a manifest"));
    }
    let mut json = Vec::new();
    let mut content = entry.take(MANIFEST_BYTES);
    content.read_to_end(&mut json).map_err(damaged)?;
    let Versioned { version } = serde_json::from_slice(&json).map_err(damaged)?;
    if version > manifest::VERSION {
        let error = anyhow::anyhow!("it has version {version}, which needs a newer runwarden");
        return Err(error.into());
    }
    serde_json::from_slice(&json).map_err(damaged)
}

impl Unpacker<'_> {
    fn add(&mut self, mut entry: Entry<'_, impl Read>) -> Result<(), Failure> {
        let name = entry.path().map_err(damaged)?.into_owned();
        let is_plain = |part| matches!(part, Component::Normal(_));
        let tops = [FOLDER, CONVERSATION, BASELINE];
        if !name.components().all(is_plain) || !tops.iter().any(|top| name.starts_with(top)) {
            return Err(damaged(format_args!("{name:?} leads out of its folder")));
        }
        let header = entry.header();
        let mode = header.mode().map_err(damaged)? & PERMISSIONS;
        let modified = Duration::from_secs(header.mtime().map_err(damaged)?);
        let work = name.strip_prefix(FOLDER).ok();
        let path = self.root.join(&name);
        let unwritten = |error| unwritten(&name, error);
        self.make_folder(name.parent().unwrap_or(&name))?;
        if header.entry_type() != EntryType::Directory
            && (self.folders.contains(&name) || !self.files.insert(name.clone()))
        {
            return Err(repeated(&name));
        }
        match header.entry_type() {
            EntryType::Directory => {
                self.make_folder(&name)?;
                let open = Permissions::from_mode(mode | OWNER_ALL);
                fs::set_permissions(path, open).map_err(unwritten)?;
                let locked = work.filter(|_| mode & OWNER_ALL != OWNER_ALL);
                self.locked
                    .extend(locked.map(|path| (path.to_owned(), mode)));
                Ok(())
            }
            EntryType::Symlink if work.is_some() => {
                let target = entry.link_name().map_err(damaged)?;
                let target = target.ok_or_else(|| damaged("a link has no target"))?;
                symlink(target, path).map_err(unwritten)
            }
            EntryType::Regular => {
                let mut file = File::create_new(path).map_err(unwritten)?;
                file.set_permissions(Permissions::from_mode(mode))
                    .map_err(unwritten)?;
                self.copy(&mut entry, &mut file, &name)?;
                let modified = UNIX_EPOCH.checked_add(modified).unwrap_or(UNIX_EPOCH);
                file.set_modified(modified).map_err(unwritten)
            }
            _ => Err(damaged(format_args!("{name:?} is not a plain file"))),
        }
    }

    fn copy(
        &mut self,
        entry: &mut Entry<'_, impl Read>,
        file: &mut File,
        name: &Path,
    ) -> Result<(), Failure> {
        while !self.token.is_cancelled() {
            let length = entry.read(&mut self.buffer).map_err(damaged)?;
            if length == 0 {
                return Ok(());
            }
            let written = file.write_all(&self.buffer[..length]);
            written.map_err(|error| unwritten(name, error))?;
        }
        Err(anyhow::anyhow!("it was given up").into())
    }

    fn make_folder(&mut self, name: &Path) -> Result<(), Failure> {
        let is_missing = |folder: &&Path| !self.folders.contains(*folder);
        let missing: Vec<_> = name.ancestors().take_while(is_missing).collect();
        for folder in missing.into_iter().rev() {
            if self.files.contains(folder) {
                return Err(repeated(folder));
            }
            fs::create_dir(self.root.join(folder)).map_err(|error| unwritten(folder, error))?;
            self.folders.insert(folder.to_owned());
        }
        Ok(())
    }
}

fn damaged(why: impl Display) -> Failure {
    Failure::Damaged(why.to_string())
}

fn repeated(name: &Path) -> Failure {
    let shown = name.strip_prefix(FOLDER).unwrap_or(name);
    damaged(format_args!("{shown:?} is in it twice"))
}

/// Even a name that is taken is no damage: this file system may not tell `a` from `A`.
fn unwritten(name: &Path, error: io::Error) -> Failure {
    let shown = name.strip_prefix(FOLDER).unwrap_or(name);
    Failure::Passing(anyhow::Error::new(error).context(format!("cannot write {shown:?}")))
}
