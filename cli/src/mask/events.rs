//! Masks a run's events, in order.
//!
//! A message, a tool call's arguments and a stream of output each come in pieces. If a piece ends
//! as a value begins, that end is held back. It goes out with the next piece, or in an event of its
//! own just before the event that ends its message or call.

use std::borrow::Cow;

use runwarden::protocol::{Json, scan::Node};

use super::{
    Masker,
    json::{self, Keys},
    pieces::{Deltas, Output},
    suspects::{Suspects, line_around},
};

const OUTPUT_EVENT: &str = "agent.output";
/// Under this key an event may have the model's own, which holds the same piece unmasked.
const RAW_KEY: &str = "rawEvent";
/// Past this many messages and calls, the oldest is released, so that memory stays bounded.
const MOST_HELD: usize = 1024;

pub struct EventMasker {
    masker: Masker,
    suspects: Suspects,
    /// The messages and calls of which something is held back, oldest first.
    deltas: Vec<(SpanId, Deltas)>,
    /// The same for the streams of output.
    outputs: Vec<Output>,
}

/// What the types of a span's events start with, such as `TOOL_CALL`, and its id.
type SpanId = (String, String);

impl EventMasker {
    pub fn new(masker: Masker) -> Self {
        Self {
            suspects: Suspects::new(&masker.0),
            masker,
            deltas: Vec::new(),
            outputs: Vec::new(),
        }
    }

    pub fn masker(&self) -> &Masker {
        &self.masker
    }

    /// Takes events, one on each line, and returns those to put in their place.
    pub fn mask(&mut self, lines: Vec<u8>) -> Vec<u8> {
        let mut out = Vec::new();
        let mut done = 0;
        while done < lines.len() {
            let line = if self.deltas.is_empty() && self.outputs.is_empty() {
                self.suspects.next(&self.masker.0, &lines, done)
            } else {
                Some(line_around(&lines, done))
            };
            let Some(line) = line else { break };
            out.extend_from_slice(&lines[done..line.start]);
            done = line.end;
            self.event(String::from_utf8_lossy(&lines[line]).trim_end(), &mut out);
        }
        if done == 0 {
            return lines;
        }
        out.extend_from_slice(&lines[done..]);
        out
    }

    /// Returns events with all that is still held back.
    pub fn finish(&mut self) -> Vec<u8> {
        let mut out = Vec::new();
        self.release_deltas(|_| true, &mut out);
        self.release_outputs(|_| true, &mut out);
        out
    }

    fn event(&mut self, line: &str, out: &mut Vec<u8>) {
        let keys = ["type", "toolCallId", "messageId", "delta", "name", "value"];
        let [kind, call, message, delta, name, value] =
            Node::pick_from(line, keys).unwrap_or_default();
        let kind = kind.text();
        let (family, edge) = kind.rsplit_once('_').unwrap_or_default();
        let id = if family == "TOOL_CALL" { call } else { message };
        let span = (family.to_owned(), id.text().into_owned());
        let name = name.string().filter(|_| kind == "CUSTOM");
        let name = name.unwrap_or_default();
        let is_own = name == OUTPUT_EVENT || name.starts_with("supervisor.");
        match (family, edge) {
            ("RUN", "FINISHED" | "ERROR") => out.append(&mut self.finish()),
            // A command's last line may be like the first line of a value.
            ("STEP", "FINISHED") => self.release_outputs(Output::is_at_line_end, out),
            (_, "END") => self.release_deltas(|held| *held == span, out),
            _ => {}
        }
        let is_rewritten = match edge {
            "CONTENT" | "ARGS" | "CHUNK" if delta.is_string() => self.delta(span, line, delta, out),
            _ => name == OUTPUT_EVENT && self.output(value, out),
        };
        if !is_rewritten {
            out.extend_from_slice(self.whole(line, &kind, is_own).as_bytes());
            out.push(b'\n');
        }
    }

    /// Masks an event by itself. One that has no value in it stays as it is, byte for byte.
    fn whole<'a>(&self, line: &'a str, kind: &str, is_own: bool) -> Cow<'a, str> {
        let keys = if is_own { Keys::Kept } else { Keys::Masked };
        let mut out = String::new();
        let mut copied = 0;
        Node::scan(line, |key, value| {
            let masked = match &*key {
                "name" if is_own => return,
                "message" if kind == "RUN_ERROR" && value.is_string() => {
                    let message = Json::of(&self.masker.error(&value.text()));
                    Cow::Owned(message.as_str().to_owned())
                }
                key => self.member(key, value, keys),
            };
            if let Cow::Owned(masked) = masked {
                // The value is a slice of the line, so its address says where it is.
                let start = value.raw().as_ptr().addr() - line.as_ptr().addr();
                out.extend([&line[copied..start], &masked]);
                copied = start + value.raw().len();
            }
        });
        match copied {
            0 => Cow::Borrowed(line),
            _ => Cow::Owned(out + &line[copied..]),
        }
    }

    fn member<'a>(&self, key: &str, value: Node<'a>, keys: Keys) -> Cow<'a, str> {
        match key {
            // A client refuses an event whose fixed words have changed.
            "type" | "role" | "timestamp" => Cow::Borrowed(value.raw()),
            _ => json::mask(&self.masker.0, value.raw(), keys),
        }
    }

    /// Returns false, and writes nothing, if the delta can pass as it is.
    fn delta(&mut self, span: SpanId, line: &str, delta: Node<'_>, out: &mut Vec<u8>) -> bool {
        let held = self.deltas.iter().position(|(held, _)| *held == span);
        let mut deltas = held.map_or_else(Deltas::default, |at| self.deltas.remove(at).1);
        let members = || self.other_members(line, delta);
        let is_rewritten = deltas.push(&self.masker.0, &delta.text(), members, out);
        if deltas.is_holding() {
            self.deltas.push((span, deltas));
        }
        if self.deltas.len() > MOST_HELD {
            self.deltas.remove(0).1.finish(&self.masker.0, out);
        }
        is_rewritten
    }

    /// An event's members other than its delta, masked, and each followed by a comma.
    fn other_members(&self, line: &str, delta: Node<'_>) -> String {
        // Nearly always the delta comes last, and the rest can be copied without parsing it again.
        let start = || {
            let inner = line.strip_prefix('{')?.strip_suffix('}')?;
            inner.strip_suffix(delta.raw())?.strip_suffix(r#""delta":"#)
        };
        if let Some(start) = start()
            && !start.contains('\\')
            && !start.contains(RAW_KEY)
            && self.masker.0.find(start).is_empty()
        {
            return start.to_owned();
        }
        let mut members = String::new();
        Node::scan(line, |key, value| {
            if key != "delta" && key != RAW_KEY {
                let value = self.member(&key, value, Keys::Masked);
                members.extend([Json::of(&key).as_str(), ":", &value, ","]);
            }
        });
        members
    }

    /// Returns false, and writes nothing, if the output can pass as it is.
    fn output(&mut self, value: Node<'_>, out: &mut Vec<u8>) -> bool {
        let [stream, text, partial] = value.pick(["stream", "text", "partial"]);
        let stream = stream.text();
        let (Some(text), "stdout" | "stderr") = (text.string(), &*stream) else {
            return false;
        };
        let held = self.outputs.iter().position(|held| held.name() == stream);
        let mut output = held.map_or_else(|| Output::new(&stream), |at| self.outputs.remove(at));
        let is_rewritten = output.push(&self.masker.0, &text, partial.raw() == "true", out);
        self.outputs.extend(output.is_holding().then_some(output));
        is_rewritten
    }

    fn release_deltas(&mut self, is_over: impl Fn(&SpanId) -> bool, out: &mut Vec<u8>) {
        for (_, deltas) in self.deltas.extract_if(.., |(span, _)| is_over(span)) {
            deltas.finish(&self.masker.0, out);
        }
    }

    fn release_outputs(&mut self, is_over: impl Fn(&Output) -> bool, out: &mut Vec<u8>) {
        for output in self.outputs.extract_if(.., |output| is_over(output)) {
            output.finish(&self.masker.0, out);
        }
    }
}
