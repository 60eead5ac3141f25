//! Cuts a runner's stream, NDJSON or SSE, into the payloads that it carries.

use std::mem;

use crate::protocol::limits;

/// One NDJSON line or one SSE message's data. It may be anything at all.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Line {
    pub bytes: Vec<u8>,
    /// Whether `bytes` is only the start of something too large to be an event.
    pub is_cut: bool,
}

impl Line {
    /// An event of the largest size, and SSE's `data: ` before it.
    const LONGEST: usize = limits::EVENT_BYTES + 16;

    fn extend(&mut self, bytes: &[u8]) {
        let room = Self::LONGEST.saturating_sub(self.bytes.len());
        self.is_cut |= bytes.len() > room;
        self.bytes
            .extend_from_slice(bytes.get(..room).unwrap_or(bytes));
    }
}

/// The two formats cannot be confused line by line, so the content type is not needed.
#[derive(Default)]
pub(crate) struct LineReader {
    line: Line,
    /// The SSE message so far.
    data: Option<Line>,
    /// Whether the last byte was a carriage return, whose line feed may come in the next read.
    after_return: bool,
}

impl LineReader {
    pub fn feed(&mut self, mut bytes: &[u8], out: &mut Vec<Line>) {
        while let Some((&first, rest)) = bytes.split_first() {
            if mem::take(&mut self.after_return) && first == b'\n' {
                bytes = rest;
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
            let (text, rest) = bytes.split_at(end);
            self.line.extend(text);
            let Some((&terminator, rest)) = rest.split_first() else {
                return;
            };
            self.after_return = terminator == b'\r';
            self.end_line(out);
            bytes = rest;
        }
    }

    /// Gives what is left when the stream ends without a final line break.
    pub fn finish(&mut self, out: &mut Vec<Line>) {
        self.end_line(out);
        self.end_message(out);
    }

    fn end_line(&mut self, out: &mut Vec<Line>) {
        let line = mem::take(&mut self.line);
        let text = line
            .bytes
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&line.bytes);
        if let Some(value) = text.strip_prefix(b"data:") {
            if let Some(data) = &mut self.data {
                data.extend(b"\n");
            }
            let data = self.data.get_or_insert_default();
            data.extend(value.strip_prefix(b" ").unwrap_or(value));
            data.is_cut |= line.is_cut;
        } else if text.trim_ascii().is_empty() {
            self.end_message(out);
        } else if ![":", "event:", "id:", "retry:"]
            .iter()
            .any(|field| text.starts_with(field.as_bytes()))
        {
            self.end_message(out);
            out.push(line);
        }
    }

    fn end_message(&mut self, out: &mut Vec<Line>) {
        let is_payload = |data: &Line| !matches!(data.bytes.trim_ascii(), b"" | b"[DONE]");
        out.extend(self.data.take().filter(is_payload));
    }
}
