//! The events that the coordinator has not acknowledged. docs/link.md has the format on disk.
//!
//! While the disk cannot be written, the newest events are held in memory. The disk always has the
//! older ones, without a gap, so the spool of a killed supervisor can still be sent.

mod position;
mod segments;
#[cfg(test)]
mod tests;

use std::{
    collections::VecDeque,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
pub use position::Position;
use runwarden::protocol::{Exit, ag_ui::may_wait};
use segments::Segments;
use serde::{Deserialize, Serialize};

use crate::{file_lock::FileLock, files};

const MANIFEST: &str = "spool.json";
const LOCK: &str = "lock";
/// Small appends are joined into chunks of about this size, so that there are few of them.
const HELD_CHUNK_BYTES: usize = 64 * 1024;
/// With this many bytes held in memory, writers should wait.
const CROWDED_BYTES: u64 = 8 * 1024 * 1024;
/// With this many, appending fails. The margin is for output that has already been read.
const MOST_HELD_BYTES: u64 = 24 * 1024 * 1024;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub agent_url: String,
    /// The `Runwarden-Instance` that claimed the run.
    pub instance: String,
    /// Stored only once the agent has gone, since the agent could read the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_token: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit: Option<Exit>,
}

impl Manifest {
    pub fn new(agent_url: String, instance: String) -> Self {
        Self {
            agent_url,
            instance,
            agent_token: None,
            exit: None,
        }
    }
}

pub struct Spool {
    folder: PathBuf,
    pub manifest: Manifest,
    /// `None` until the folder and its manifest exist, which a full disk can delay.
    lock: Option<FileLock>,
    disk: Segments,
    /// The events after those on disk, in the pieces in which they were appended.
    held: VecDeque<Vec<u8>>,
    /// Why the last write failed, if it did.
    disk_error: Option<String>,
    end: Position,
    /// The offset of the last event of the last piece that must not be held back.
    last_urgent: Option<u64>,
}

impl Spool {
    /// A full disk is no error: the files are created once there is space.
    pub fn create(folder: PathBuf, manifest: Manifest) -> anyhow::Result<Self> {
        let mut spool = Self::new(Segments::new(folder.clone()), folder, manifest, None);
        match spool.create_files() {
            Err(error) if !files::is_disk_full(&error) => Err(error),
            _ => Ok(spool),
        }
    }

    /// Opens a spool that a supervisor left. An event that it had only half written is dropped.
    pub fn open(folder: PathBuf) -> anyhow::Result<Self> {
        let manifest = files::load(&folder.join(MANIFEST))?;
        let lock = lock(&folder)?;
        let disk = Segments::open(folder.clone())?;
        Ok(Self::new(disk, folder, manifest, Some(lock)))
    }

    /// Opens a spool with its token, if its supervisor kept it for later and no one is sending it.
    pub fn open_kept(folder: PathBuf) -> Option<(Self, String)> {
        let token = files::load::<Manifest>(&folder.join(MANIFEST))
            .ok()?
            .agent_token?;
        Some((Self::open(folder).ok()?, token))
    }

    fn new(disk: Segments, folder: PathBuf, manifest: Manifest, lock: Option<FileLock>) -> Self {
        Self {
            folder,
            manifest,
            lock,
            end: disk.end(),
            disk,
            held: VecDeque::new(),
            disk_error: None,
            last_urgent: None,
        }
    }

    /// Whether any event from `from` on must go at the usual pace, even while nobody watches.
    pub fn is_urgent(&self, from: Position) -> bool {
        self.last_urgent.is_some_and(|urgent| urgent >= from.offset)
    }

    fn create_files(&mut self) -> anyhow::Result<()> {
        if self.lock.is_none() {
            files::create_folder(&self.folder)?;
            let lock = lock(&self.folder)?;
            files::save(&self.folder.join(MANIFEST), &self.manifest)?;
            self.lock = Some(lock);
        }
        Ok(())
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn end(&self) -> Position {
        self.end
    }

    /// Adds whole lines. They are not synced, so they outlive this process but not the machine.
    /// It fails only if the disk cannot be written and too much is already held in memory.
    pub fn append(&mut self, lines: &[u8]) -> anyhow::Result<()> {
        if self.write_held() && self.write(lines) {
            self.end = self.disk.end();
        } else {
            self.hold(lines)?;
        }
        let mut events = lines.trim_ascii_end().split(|byte| *byte == b'\n');
        if !events.all(may_wait) {
            self.last_urgent = Some(self.end.offset.saturating_sub(1));
        }
        Ok(())
    }

    /// Keeps lines in memory while the disk does not take them.
    fn hold(&mut self, lines: &[u8]) -> anyhow::Result<()> {
        if let Some(error) = &self.disk_error
            && self.held_bytes() >= MOST_HELD_BYTES
        {
            bail!("cannot write to {}: {error}", self.folder.display());
        }
        match self.held.back_mut() {
            Some(last) if last.len() < HELD_CHUNK_BYTES => last.extend_from_slice(lines),
            _ => self.held.push_back(lines.to_vec()),
        }
        self.end = self.end.after(lines);
        Ok(())
    }

    /// Whether the lines are now on disk.
    fn write(&mut self, lines: &[u8]) -> bool {
        let written = self
            .create_files()
            .and_then(|()| Ok(self.disk.append(lines)?));
        self.disk_error = written.err().map(|error| error.root_cause().to_string());
        self.disk_error.is_none()
    }

    /// Moves what is held in memory to the disk, and says whether all of it is there.
    fn write_held(&mut self) -> bool {
        while let Some(piece) = self.held.pop_front() {
            if !self.write(&piece) {
                self.held.push_front(piece);
                return false;
            }
        }
        true
    }

    fn held_bytes(&self) -> u64 {
        self.end.byte - self.disk.end().byte
    }

    /// Why events are being held in memory, if they are.
    pub fn disk_error(&self) -> Option<&str> {
        self.disk_error.as_deref()
    }

    /// False while the disk cannot be written and writers should wait.
    pub fn has_room(&mut self) -> bool {
        if self.held_bytes() >= CROWDED_BYTES {
            self.write_held();
        }
        self.held_bytes() < CROWDED_BYTES
    }

    /// The position after `offset` events. A spool that has never had any counts on from there.
    pub fn seek(&mut self, offset: u64) -> anyhow::Result<Position> {
        if self.end == Position::default() {
            self.end.offset = offset;
            self.disk.restart_at(self.end);
        }
        if offset >= self.end.offset {
            return Ok(self.end);
        }
        if offset < self.disk.end().offset {
            return self.disk.seek(offset);
        }
        let skip = |at: Position, piece: &Vec<u8>| at.skip_to(offset, piece);
        Ok(self.held.iter().fold(self.disk.end(), skip))
    }

    /// The whole events from `from` that fit in `limit` bytes, but at least one, and their end.
    pub fn read(&self, from: Position, limit: u64) -> anyhow::Result<(Vec<u8>, Position)> {
        let lines = match from.byte.checked_sub(self.disk.end().byte) {
            None => self.disk.read(from, limit)?,
            Some(skip) => self.read_held(skip as usize, limit as usize),
        };
        anyhow::ensure!(!lines.is_empty(), "the spool has no more events");
        let end = from.after(&lines);
        Ok((lines, end))
    }

    fn read_held(&self, mut skip: usize, limit: usize) -> Vec<u8> {
        let pieces = self.held.iter().map(|piece| {
            let skipped = skip.min(piece.len());
            skip -= skipped;
            &piece[skipped..]
        });
        let mut lines = Vec::new();
        for line in pieces.flat_map(|piece| piece.split_inclusive(|byte| *byte == b'\n')) {
            if !lines.is_empty() && lines.len() + line.len() > limit {
                break;
            }
            lines.extend_from_slice(line);
        }
        lines
    }

    /// Frees the files and the memory whose events are all among the first `offset`.
    pub fn release(&mut self, offset: u64) {
        self.disk.release(offset);
        while let Some(piece) = self.held.front() {
            let end = self.disk.end().after(piece);
            if end.offset > offset {
                break;
            }
            self.disk.restart_at(end);
            self.held.pop_front();
        }
    }

    /// Stores all that `runwarden send` needs.
    pub fn keep(&mut self, agent_token: &str) -> anyhow::Result<()> {
        // The exit is not stored without its events, or a run could complete with some missing.
        if !self.write_held()
            && let Some(error) = &self.disk_error
        {
            bail!(
                "cannot write to {}: {error}; the last {} events and the exit are lost",
                self.folder.display(),
                self.end.offset - self.disk.end().offset,
            );
        }
        self.create_files()?;
        self.manifest.agent_token = Some(agent_token.to_owned());
        files::save(&self.folder.join(MANIFEST), &self.manifest)
    }

    /// Deletes the spool's own files, and its folder if that leaves it empty.
    pub fn remove(&mut self) {
        self.held.clear();
        self.disk.restart_at(self.end);
        for name in [MANIFEST, LOCK] {
            let _ = fs::remove_file(self.folder.join(name));
        }
        let _ = fs::remove_dir(&self.folder);
    }
}

fn lock(folder: &Path) -> anyhow::Result<FileLock> {
    FileLock::try_take(&folder.join(LOCK))?
        .with_context(|| format!("{} is in use by another runwarden", folder.display()))
}
