//! Writes an archive of files that the agent may be changing meanwhile.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Seek, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};
use tar::{Builder, EntryType, Header};
use tokio_util::sync::CancellationToken;

use super::{FOLDER, MANIFEST, PERMISSIONS};
use crate::{
    checkpoint::{
        manifest::Manifest,
        scan::{Item, Role, Scan, Stamp},
    },
    files,
};

/// A file up to this size is read into memory, so that it can be read again if it has changed.
pub const SMALL_BYTES: u64 = 4 << 20;
const READS: usize = 3;
const BUFFER_BYTES: usize = 256 << 10;

/// Why there is no archive. What was written must be thrown away.
#[derive(Debug)]
pub enum Failure {
    /// This file changed in a way that would spoil the archive. Another attempt may succeed.
    Unsteady(PathBuf),
    TooLarge,
    Io(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::FileTooLarge if error.raw_os_error().is_none() => Self::TooLarge,
            _ => Self::Io(error),
        }
    }
}

/// The files that are not in the archive as they were at one moment, each with the reason.
#[derive(Debug, Default)]
pub struct Flaws {
    pub changed: Vec<(PathBuf, String)>,
    pub skipped: Vec<(PathBuf, String)>,
}

pub struct Packer<W: Write> {
    tar: Builder<BufWriter<GzEncoder<Bounded<W>>>>,
    flaws: Flaws,
}

impl<W: Write> Packer<W> {
    pub fn start(
        out: W,
        limit: u64,
        manifest: &Manifest,
        token: &CancellationToken,
    ) -> Result<Self, Failure> {
        let bounded = Bounded {
            out,
            room: limit,
            token: token.clone(),
        };
        let gzip = GzEncoder::new(bounded, Compression::fast());
        let mut tar = Builder::new(BufWriter::with_capacity(BUFFER_BYTES, gzip));
        let json = serde_json::to_vec_pretty(manifest).map_err(io::Error::from)?;
        let mut header = header(EntryType::Regular, 0o600, 0, json.len() as u64);
        tar.append_data(&mut header, MANIFEST, &*json)?;
        Ok(Self {
            tar,
            flaws: Flaws::default(),
        })
    }

    /// Adds a file that is only ever appended to, as far as it has been written.
    pub fn add_log(&mut self, name: &Path, source: &Path) -> Result<(), Failure> {
        let file = open(source).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Failure::Unsteady(source.to_owned()),
            kind => Failure::Io(io::Error::new(
                kind,
                format!("cannot read {source:?}: {error}"),
            )),
        })?;
        let stamp = Stamp::of(&file.metadata()?);
        self.stream(name, &file, stamp, source)
    }

    pub fn add_folder(&mut self, root: &Path, scan: &Scan) -> Result<(), Failure> {
        self.flaws.skipped.extend_from_slice(&scan.skipped);
        for item in &scan.items {
            let name = Path::new(FOLDER).join(&item.path);
            let source = root.join(&item.path);
            let Stamp { mode, modified, .. } = item.stamp;
            if item.stamp.is_folder() {
                let mut header = header(EntryType::Directory, mode, modified, 0);
                self.tar.append_data(&mut header, name, io::empty())?;
            } else if item.stamp.is_link() {
                match fs::read_link(source) {
                    Ok(target) => self.add_link(&name, &target, item.stamp)?,
                    Err(error) => self.leave_out(item, &error)?,
                }
            } else {
                match open(&source) {
                    Ok(file) => self.add_file(&name, &file, item)?,
                    Err(error) => self.leave_out(item, &error)?,
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Flaws, Failure> {
        let gzip = self.tar.into_inner()?.into_inner();
        gzip.map_err(io::IntoInnerError::into_error)?.finish()?;
        Ok(self.flaws)
    }

    fn add_link(&mut self, name: &Path, target: &Path, stamp: Stamp) -> io::Result<()> {
        let mut header = header(EntryType::Symlink, stamp.mode, stamp.modified, 0);
        // `append_link` tidies a short target such as `a/./b`, which git would see as a change.
        match header.set_link_name_literal(target.as_os_str().as_bytes()) {
            Ok(()) => self.tar.append_data(&mut header, name, io::empty()),
            Err(_) => self.tar.append_link(&mut header, name, target),
        }
    }

    fn add_file(&mut self, name: &Path, file: &File, item: &Item) -> Result<(), Failure> {
        let mut stamp = Stamp::of(&file.metadata()?);
        let is_steady = if stamp.size > SMALL_BYTES {
            self.stream(name, file, stamp, &item.path)?;
            Stamp::of(&file.metadata()?) == stamp
        } else {
            let (bytes, is_steady) = match read_small(file, &mut stamp) {
                Ok(read) => read,
                Err(error) => return self.leave_out(item, &error),
            };
            let size = bytes.len() as u64;
            let mut header = header(EntryType::Regular, stamp.mode, stamp.modified, size);
            self.tar.append_data(&mut header, name, &*bytes)?;
            is_steady
        };
        match item.role {
            Role::GitState if !is_steady || stamp != item.stamp => {
                return Err(Failure::Unsteady(item.path.clone()));
            }
            Role::Work if !is_steady => {
                let why = "saved as it was read".to_owned();
                self.flaws.changed.push((item.path.clone(), why));
            }
            _ => {}
        }
        Ok(())
    }

    /// The header states the size first, so a file that turns out shorter spoils the archive.
    fn stream(
        &mut self,
        name: &Path,
        file: &File,
        stamp: Stamp,
        shown: &Path,
    ) -> Result<(), Failure> {
        let mut header = header(EntryType::Regular, stamp.mode, stamp.modified, stamp.size);
        let mut content = file.take(stamp.size);
        self.tar.append_data(&mut header, name, &mut content)?;
        match content.limit() {
            0 => Ok(()),
            _ => Err(Failure::Unsteady(shown.to_owned())),
        }
    }

    fn leave_out(&mut self, item: &Item, error: &io::Error) -> Result<(), Failure> {
        let path = item.path.clone();
        // Each of these means that the path is no longer what the scan saw.
        let gone = [libc::ENOENT, libc::ENOTDIR, libc::ELOOP, libc::EINVAL];
        if !error
            .raw_os_error()
            .is_some_and(|code| gone.contains(&code))
        {
            self.flaws.skipped.push((path, error.to_string()));
        } else if item.role == Role::Work {
            self.flaws.changed.push((path, "it vanished".to_owned()));
        } else {
            return Err(Failure::Unsteady(path));
        }
        Ok(())
    }
}

/// Opens a plain file. What has meanwhile become a link or a pipe is neither followed nor waited for.
fn open(path: &Path) -> io::Result<File> {
    files::open_plain(path)?.ok_or_else(|| io::Error::from_raw_os_error(libc::ENOENT))
}

/// The file's bytes, and whether it stayed as it was while they were read.
fn read_small(mut file: &File, stamp: &mut Stamp) -> io::Result<(Vec<u8>, bool)> {
    let mut bytes = Vec::with_capacity(stamp.size as usize);
    for _ in 0..READS {
        bytes.clear();
        file.take(stamp.size).read_to_end(&mut bytes)?;
        let after = Stamp::of(&file.metadata()?);
        if after == *stamp {
            return Ok((bytes, true));
        }
        if after.size > SMALL_BYTES {
            break;
        }
        *stamp = after;
        file.rewind()?;
    }
    Ok((bytes, false))
}

fn header(kind: EntryType, mode: u32, modified: u64, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode & PERMISSIONS);
    header.set_mtime(modified);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// Fails once the archive passes its limit, or nobody waits for it any longer.
struct Bounded<W> {
    out: W,
    room: u64,
    token: CancellationToken,
}

impl<W: Write> Write for Bounded<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.token.is_cancelled() {
            return Err(io::Error::other("it was given up"));
        }
        let room = self.room.checked_sub(bytes.len() as u64);
        self.room = room.ok_or(io::ErrorKind::FileTooLarge)?;
        self.out.write_all(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
