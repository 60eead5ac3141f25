//! Reads a stream of server-sent events.

/// Gathers the `data` of each message from chunks cut anywhere.
#[derive(Default)]
pub struct Decoder {
    line: Vec<u8>,
    data: Option<String>,
}

impl Decoder {
    /// The data of every message that `chunk` completes.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<String> {
        let mut messages = Vec::new();
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if !piece.ends_with(b"\n") {
                continue;
            }
            let line = String::from_utf8_lossy(&self.line);
            let line = line.trim_end_matches(['\r', '\n']);
            if line.is_empty() {
                messages.extend(self.data.take());
            } else if let Some(value) = line.strip_prefix("data:") {
                let value = value.strip_prefix(' ').unwrap_or(value);
                match &mut self.data {
                    Some(data) => data.extend(["\n", value]),
                    None => self.data = Some(value.to_owned()),
                }
            }
            self.line.clear();
        }
        messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_the_same_wherever_the_stream_is_cut() {
        let stream = ": hello\n\nid: 1\r\ndata: é\r\n\r\ndata:a\ndata: b\n\ndata: unfinished\n";
        for size in 1..stream.len() {
            let mut decoder = Decoder::default();
            let chunks = stream.as_bytes().chunks(size);
            let messages: Vec<_> = chunks.flat_map(|chunk| decoder.push(chunk)).collect();
            assert_eq!(messages, ["é", "a\nb"]);
        }
    }
}
