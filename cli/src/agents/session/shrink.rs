//! Shortens a line of JSON of any length as it streams past. The result is still JSON, so the ids
//! before and after a huge value can still be read.
//!
//! The longer the output has grown, the less is kept: first long strings are cut, then arrays lose
//! their remaining items, and then inner objects lose their remaining members.

use crate::events::{cut_mark, is_continuation};

const KIB: usize = 1024;
/// How much of a string is kept while the output is under [`CUT_ARRAYS`], and after that.
const STRING_BYTES: [usize; 2] = [256 * KIB, 256];
/// From this much output on, strings are kept short and arrays lose their remaining items.
const CUT_ARRAYS: usize = 768 * KIB;
/// From this much on, inner objects lose their remaining members too.
const CUT_OBJECTS: usize = 1024 * KIB;
/// Nothing is kept past this. Replacing bad UTF-8 can triple it, and it then still fits an event.
const FULL: usize = 1280 * KIB;

#[derive(Default)]
pub struct Shrinker {
    out: Vec<u8>,
    read: u64,
    /// The opening bracket of each container that the output is inside.
    containers: Vec<u8>,
    /// While the rest of a container is being dropped: how many brackets until its end.
    dropping: usize,
    string: Option<InString>,
}

struct InString {
    room: usize,
    cut: u64,
    escape: Escape,
}

#[derive(Clone, Copy, PartialEq)]
enum Escape {
    None,
    Started,
    /// In `\uXXXX`, with this many digits to come.
    Digits(u8),
}

impl Shrinker {
    pub fn starting_with(bytes: &[u8]) -> Self {
        let mut shrinker = Self::default();
        shrinker.push(bytes);
        shrinker
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.read += bytes.len() as u64;
        for &byte in bytes {
            if self.out.len() >= FULL {
                return;
            }
            match self.string.take() {
                Some(string) => self.in_string(string, byte),
                None => self.between_strings(byte),
            }
        }
    }

    /// The short line, and how many bytes the long one had.
    pub fn finish(self) -> (String, u64) {
        (String::from_utf8_lossy(&self.out).into_owned(), self.read)
    }

    fn in_string(&mut self, mut string: InString, byte: u8) {
        let escaped = string.escape != Escape::None;
        if byte == b'"' && !escaped {
            if string.cut > 0 {
                self.keep(cut_mark(string.cut).as_bytes());
            }
            return self.keep(b"\"");
        }
        string.escape = match (string.escape, byte) {
            (Escape::None, b'\\') => Escape::Started,
            (Escape::Started, b'u') => Escape::Digits(4),
            (Escape::Digits(left @ 2..), _) => Escape::Digits(left - 1),
            _ => Escape::None,
        };
        // A cut must not fall inside an escape or a character.
        let must_follow = escaped || is_continuation(byte);
        if string.cut == 0 && (string.room > 0 || must_follow) {
            string.room = string.room.saturating_sub(1);
            self.keep(&[byte]);
        } else {
            string.cut += 1;
        }
        self.string = Some(string);
    }

    fn between_strings(&mut self, byte: u8) {
        match byte {
            b' ' | b'\t' | b'\r' => return,
            b'"' => {
                self.string = Some(InString {
                    room: STRING_BYTES[usize::from(self.out.len() >= CUT_ARRAYS)],
                    cut: 0,
                    escape: Escape::None,
                });
            }
            b'[' | b'{' if self.dropping > 0 => self.dropping += 1,
            b'[' | b'{' => self.containers.push(byte),
            b']' | b'}' => {
                self.dropping = self.dropping.saturating_sub(1);
                if self.dropping == 0 {
                    self.containers.pop();
                }
            }
            b',' if self.dropping == 0 => {
                let limit = match self.containers[..] {
                    [.., b'['] => CUT_ARRAYS,
                    [_, .., b'{'] => CUT_OBJECTS,
                    _ => FULL,
                };
                self.dropping = usize::from(self.out.len() >= limit);
            }
            _ => {}
        }
        self.keep(&[byte]);
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.dropping == 0 {
            self.out.extend_from_slice(bytes);
        }
    }
}
