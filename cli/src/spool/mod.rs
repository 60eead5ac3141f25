//! The events that the coordinator has not acknowledged, on disk. docs/supervisor.md has the format.

#[cfg(test)]
mod tests;

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use runwarden::protocol::Exit;
use serde::{Deserialize, Serialize};

use crate::files;

const MANIFEST: &str = "spool.json";
const LOCK: &str = "lock";
/// A segment takes no more events once it has this many bytes.
const SEGMENT_BYTES: u64 = 4 * 1024 * 1024;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub agent_url: String,
    /// The `Runwarden-Instance` that claimed the run.
    pub instance: String,
    /// Stored only once the agent, who could read it, has gone.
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
    segments: VecDeque<Segment>,
    /// The last segment's file, while it takes events.
    writer: Option<File>,
    end: Position,
    _lock: File,
}

/// A place between two events.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    /// How many events come before it.
    pub offset: u64,
    /// How many bytes do, since this spool was opened.
    pub byte: u64,
}

#[derive(Clone, Copy)]
struct Segment {
    start: Position,
    end: Position,
}

impl Position {
    fn after(self, lines: &[u8]) -> Self {
        Self {
            offset: self.offset + memchr::memchr_iter(b'\n', lines).count() as u64,
            byte: self.byte + lines.len() as u64,
        }
    }
}

impl Spool {
    pub fn create(folder: PathBuf, manifest: Manifest) -> anyhow::Result<Self> {
        files::create_folder(&folder)?;
        let lock = Self::lock(&folder)?;
        files::save(&folder.join(MANIFEST), &manifest)?;
        Ok(Self::empty(folder, manifest, lock))
    }

    /// Opens a spool that a supervisor left. An event that it had only half written is dropped.
    pub fn open(folder: PathBuf) -> anyhow::Result<Self> {
        let manifest = files::load(&folder.join(MANIFEST))?;
        let lock = Self::lock(&folder)?;
        let mut offsets: Vec<u64> = fs::read_dir(&folder)?
            .flatten()
            .filter_map(|file| {
                file.file_name()
                    .to_str()?
                    .strip_suffix(".ndjson")?
                    .parse()
                    .ok()
            })
            .collect();
        offsets.sort_unstable();
        let mut spool = Self::empty(folder, manifest, lock);
        for offset in offsets {
            let path = spool.path(offset);
            let lines =
                fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            let start = Position {
                offset,
                ..spool.end
            };
            spool.end = start.after(whole_lines(&lines));
            spool.segments.push_back(Segment {
                start,
                end: spool.end,
            });
        }
        Ok(spool)
    }

    /// Opens a spool with its token, if its supervisor kept it for later and no one is sending it.
    pub fn open_kept(folder: PathBuf) -> Option<(Self, String)> {
        let token = files::load::<Manifest>(&folder.join(MANIFEST))
            .ok()?
            .agent_token?;
        Some((Self::open(folder).ok()?, token))
    }

    fn lock(folder: &Path) -> anyhow::Result<File> {
        files::try_lock(&folder.join(LOCK))?
            .with_context(|| format!("{} is in use by another runwarden", folder.display()))
    }

    fn empty(folder: PathBuf, manifest: Manifest, lock: File) -> Self {
        Self {
            folder,
            manifest,
            segments: VecDeque::new(),
            writer: None,
            end: Position::default(),
            _lock: lock,
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, offset: u64) -> PathBuf {
        self.folder.join(format!("{offset:020}.ndjson"))
    }

    pub fn end(&self) -> Position {
        self.end
    }

    /// Adds whole lines. They are not synced: they outlive this process, but not the machine.
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        let is_full = |last: &Segment| last.end.byte - last.start.byte >= SEGMENT_BYTES;
        let mut writer = match self.writer.take() {
            Some(writer) if !self.segments.back().is_none_or(is_full) => writer,
            _ => {
                let writer = files::append(&self.path(self.end.offset))?;
                self.segments.push_back(Segment {
                    start: self.end,
                    end: self.end,
                });
                writer
            }
        };
        writer.write_all(lines)?;
        self.writer = Some(writer);
        self.end = self.end.after(lines);
        if let Some(last) = self.segments.back_mut() {
            last.end = self.end;
        }
        Ok(())
    }

    /// The position after `offset` events. An empty spool counts on from there.
    pub fn seek(&mut self, offset: u64) -> anyhow::Result<Position> {
        if self.segments.is_empty() && self.end.byte == 0 {
            self.end.offset = offset;
        }
        if offset >= self.end.offset {
            return Ok(self.end);
        }
        let holds =
            |segment: &&Segment| (segment.start.offset..segment.end.offset).contains(&offset);
        let segment = self.segments.iter().find(holds);
        let segment = segment.with_context(|| {
            format!("the coordinator lacks event {offset}, and so does the spool")
        })?;
        let lines = self.bytes(segment, segment.start, u64::MAX)?;
        let skipped = lines
            .split_inclusive(|byte| *byte == b'\n')
            .take((offset - segment.start.offset) as usize);
        Ok(skipped.fold(segment.start, Position::after))
    }

    /// The whole events from `from` that fit in `limit` bytes, or else one, and where they end.
    pub fn read(&self, from: Position, limit: u64) -> anyhow::Result<(Vec<u8>, Position)> {
        let segment = self
            .segments
            .iter()
            .find(|segment| from.byte < segment.end.byte);
        let segment = segment.context("the spool has no more events")?;
        let mut lines = self.bytes(segment, from, limit)?;
        lines.truncate(whole_lines(&lines).len());
        let mut size = limit;
        while lines.is_empty() {
            anyhow::ensure!(size < segment.end.byte - from.byte, "the spool is damaged");
            size = size.saturating_mul(4);
            lines = self.bytes(segment, from, size)?;
            lines.truncate(memchr::memchr(b'\n', &lines).map_or(0, |at| at + 1));
        }
        let end = from.after(&lines);
        Ok((lines, end))
    }

    fn bytes(&self, segment: &Segment, from: Position, limit: u64) -> anyhow::Result<Vec<u8>> {
        let mut bytes = vec![0; limit.min(segment.end.byte - from.byte) as usize];
        let (path, at) = (
            self.path(segment.start.offset),
            from.byte - segment.start.byte,
        );
        let read = match &self.writer {
            Some(writer) if segment.end == self.end => writer.read_exact_at(&mut bytes, at),
            _ => File::open(&path).and_then(|file| file.read_exact_at(&mut bytes, at)),
        };
        read.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(bytes)
    }

    /// Deletes the full segments whose events are all among the first `offset`.
    pub fn release(&mut self, offset: u64) {
        while self.segments.len() > 1 && self.segments[0].end.offset <= offset {
            let _ = fs::remove_file(self.path(self.segments[0].start.offset));
            self.segments.pop_front();
        }
    }

    /// Stores all that `runwarden send` needs.
    pub fn keep(&mut self, agent_token: &str) -> anyhow::Result<()> {
        self.manifest.agent_token = Some(agent_token.to_owned());
        files::save(&self.folder.join(MANIFEST), &self.manifest)
    }

    /// Deletes the spool's own files, and its folder if that leaves it empty.
    pub fn remove(&mut self) {
        let segments = self
            .segments
            .iter()
            .map(|segment| self.path(segment.start.offset));
        for path in segments.chain([MANIFEST, LOCK].map(|name| self.folder.join(name))) {
            let _ = fs::remove_file(path);
        }
        let _ = fs::remove_dir(&self.folder);
    }
}

fn whole_lines(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memrchr(b'\n', bytes).map_or(0, |at| at + 1)]
}
