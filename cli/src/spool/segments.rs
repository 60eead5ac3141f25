//! The spool's files of events. Each is named after the offset of its first event.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use anyhow::{Context, ensure};

use super::position::Position;
use crate::files;

/// A segment takes no more events once it has this many bytes.
const SEGMENT_BYTES: u64 = 4 * 1024 * 1024;

#[derive(Clone, Copy)]
struct Segment {
    start: Position,
    end: Position,
}

impl Segment {
    fn bytes(&self) -> u64 {
        self.end.byte - self.start.byte
    }
}

pub struct Segments {
    folder: PathBuf,
    segments: VecDeque<Segment>,
    /// The last segment's file, while it takes events.
    writer: Option<File>,
    end: Position,
}

impl Segments {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            segments: VecDeque::new(),
            writer: None,
            end: Position::default(),
        }
    }

    /// Finds the segments in `folder`. A last line without a line feed is ignored.
    pub fn open(folder: PathBuf) -> anyhow::Result<Self> {
        let offset_of = |file: fs::DirEntry| {
            let name = file.file_name();
            name.to_str()?.strip_suffix(".ndjson")?.parse().ok()
        };
        let mut offsets: Vec<u64> = fs::read_dir(&folder)?
            .flatten()
            .filter_map(offset_of)
            .collect();
        offsets.sort_unstable();
        let mut all = Self::new(folder);
        for offset in offsets {
            let path = all.path(offset);
            let lines =
                fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            let start = Position { offset, ..all.end };
            let end = start.after(whole_lines(&lines));
            all.segments.push_back(Segment { start, end });
            all.end = end;
        }
        Ok(all)
    }

    fn path(&self, offset: u64) -> PathBuf {
        self.folder.join(format!("{offset:020}.ndjson"))
    }

    pub fn end(&self) -> Position {
        self.end
    }

    /// Adds all of the lines, or none of them.
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        let last = self
            .segments
            .back()
            .filter(|last| last.bytes() < SEGMENT_BYTES);
        let (mut writer, start) = match (self.writer.take(), last) {
            (Some(writer), Some(last)) => (writer, last.start),
            _ => (files::append(&self.path(self.end.offset))?, self.end),
        };
        let is_new = start == self.end;
        if let Err(error) = writer.write_all(lines) {
            // A part may have been written. The next attempt starts a new file, so even if this
            // clean-up fails, no line is ever continued by another.
            let _ = writer.set_len(self.end.byte - start.byte);
            if is_new {
                let _ = fs::remove_file(self.path(start.offset));
            }
            return Err(error);
        }
        self.writer = Some(writer);
        self.end = self.end.after(lines);
        if !is_new {
            self.segments.pop_back();
        }
        let end = self.end;
        self.segments.push_back(Segment { start, end });
        Ok(())
    }

    /// The position after `offset` events, which must be before the end.
    pub fn seek(&self, offset: u64) -> anyhow::Result<Position> {
        let holds =
            |segment: &&Segment| (segment.start.offset..segment.end.offset).contains(&offset);
        let segment = self.segments.iter().find(holds).with_context(|| {
            format!("the coordinator lacks event {offset}, and so does the spool")
        })?;
        let lines = self.bytes(segment, segment.start, u64::MAX)?;
        Ok(segment.start.skip_to(offset, &lines))
    }

    /// The whole events from `from` that fit in `limit` bytes and one segment, but at least one.
    pub fn read(&self, from: Position, limit: u64) -> anyhow::Result<Vec<u8>> {
        let holds =
            |segment: &&Segment| (segment.start.byte..segment.end.byte).contains(&from.byte);
        let segment = self.segments.iter().find(holds);
        let segment = segment.with_context(|| format!("the spool lacks event {}", from.offset))?;
        let mut lines = self.bytes(segment, from, limit)?;
        lines.truncate(whole_lines(&lines).len());
        let mut size = limit;
        while lines.is_empty() {
            ensure!(size < segment.end.byte - from.byte, "the spool is damaged");
            size = size.saturating_mul(4);
            lines = self.bytes(segment, from, size)?;
            lines.truncate(memchr::memchr(b'\n', &lines).map_or(0, |at| at + 1));
        }
        Ok(lines)
    }

    fn bytes(&self, segment: &Segment, from: Position, limit: u64) -> anyhow::Result<Vec<u8>> {
        let mut bytes = vec![0; limit.min(segment.end.byte - from.byte) as usize];
        let path = self.path(segment.start.offset);
        let at = from.byte - segment.start.byte;
        let read = match &self.writer {
            Some(writer) if segment.end == self.end => writer.read_exact_at(&mut bytes, at),
            _ => File::open(&path).and_then(|file| file.read_exact_at(&mut bytes, at)),
        };
        read.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(bytes)
    }

    /// Deletes the segments whose events are all among the first `offset`, except the last.
    pub fn release(&mut self, offset: u64) {
        while self.segments.len() > 1 && self.segments[0].end.offset <= offset {
            self.delete_first();
        }
    }

    /// Deletes every segment. The next one will start at `end`.
    pub fn restart_at(&mut self, end: Position) {
        self.writer = None;
        while !self.segments.is_empty() {
            self.delete_first();
        }
        self.end = end;
    }

    fn delete_first(&mut self) {
        if let Some(first) = self.segments.pop_front() {
            let _ = fs::remove_file(self.path(first.start.offset));
        }
    }
}

fn whole_lines(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memrchr(b'\n', bytes).map_or(0, |at| at + 1)]
}
