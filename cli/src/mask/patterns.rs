//! Finds the values in a text: whole, overlapping, cut short, or only just begun.

use std::{borrow::Cow, collections::BTreeSet, ops::Range};

use aho_corasick::{AhoCorasick, Input, MatchKind};

use super::{SHORTEST_VALUE, spellings};

/// An automaton looks only for this many bytes of each pattern, so that a long key keeps it small.
const HEAD_BYTES: usize = 32;
/// How [`cut_mark`](crate::events::cut_mark) starts, and how it ends after its number.
const CUT_START: &str = "… [";
pub const CUT_END: &str = " bytes cut]";
/// Less than this of a value's end tells nothing, and matches by chance.
const SHORTEST_REMAINDER: usize = 4;

pub struct Patterns {
    /// Every spelling of every value, sorted.
    all: Vec<String>,
    /// Those that are followed from one piece of a text to the next, sorted.
    followed: Vec<String>,
    /// Whether any of `followed` starts with this byte.
    first_bytes: [bool; 256],
    /// Finds the heads of `all`, and [`CUT_END`].
    heads: AhoCorasick,
}

impl Patterns {
    /// The agent is not given the `withheld` values, so no text is held back for their sake.
    pub fn new(given: &[String], withheld: &[String]) -> Self {
        let spell = |values: &[String]| -> BTreeSet<String> {
            let spellings = values.iter().flat_map(|value| spellings::of(value));
            spellings.collect()
        };
        let followed = spell(given);
        let all: Vec<_> = followed.union(&spell(withheld)).cloned().collect();
        let mut first_bytes = [false; 256];
        for pattern in &followed {
            first_bytes[usize::from(pattern.as_bytes()[0])] = true;
        }
        Self {
            heads: automaton(&all, [CUT_END]),
            all,
            followed: followed.into_iter().collect(),
            first_bytes,
        }
    }

    pub fn all(&self) -> &[String] {
        &self.all
    }

    /// What to mask, in order of start. The ranges may overlap.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let mut from = 0;
        while let Some(head) = self.heads.find(Input::new(text).range(from..)) {
            let at = head.start();
            let whole = self.longest_at(&text.as_bytes()[at..]);
            found.extend(whole.map(|bytes| at..at + bytes));
            if text[at..].starts_with(CUT_END) {
                found.extend(self.cut_short(&text[..at]));
            }
            from = at + 1;
        }
        found.sort_by_key(|range| range.start);
        found
    }

    /// Puts one `mark` in the place of each value, or of each group of values that overlap.
    pub fn replace<'a>(&self, text: &'a str, mark: &str) -> Cow<'a, str> {
        let found = self.find(text);
        if found.is_empty() {
            return Cow::Borrowed(text);
        }
        let mut out = String::with_capacity(text.len());
        let done = write_marks(text, found, 0, mark, &mut out);
        Cow::Owned(out + &text[done..])
    }

    /// The length of the longest pattern that `text` starts with.
    pub fn longest_at(&self, text: &[u8]) -> Option<usize> {
        let start = text.get(..SHORTEST_VALUE)?;
        let first = self.all.partition_point(|other| other.as_bytes() < start);
        let alike = self.all[first..].iter().map(String::as_bytes);
        alike
            .take_while(|pattern| pattern.starts_with(start))
            .filter(|pattern| text.starts_with(pattern))
            .map(<[u8]>::len)
            .max()
    }

    /// Where the longest end of `text` starts that more text could turn into a value.
    pub fn open_tail(&self, text: &[u8]) -> Option<usize> {
        (0..text.len()).find(|&at| {
            self.first_bytes[usize::from(text[at])] && {
                let tail = &text[at..];
                let followed = &self.followed;
                let next = followed.partition_point(|other| other.as_bytes() <= tail);
                let next = followed.get(next);
                next.is_some_and(|pattern| pattern.as_bytes().starts_with(tail))
            }
        })
    }

    /// How many bytes at the start of `text` are the end of a value.
    pub fn remainder_at_start(&self, text: &str) -> Option<usize> {
        let remainders = self.all.iter().filter_map(|pattern| {
            let mut ends = pattern.char_indices().map(|(at, _)| &pattern[at..]);
            ends.find(|end| text.starts_with(end)).map(str::len)
        });
        let longest = remainders.max();
        longest.filter(|bytes| *bytes >= SHORTEST_REMAINDER)
    }

    /// The start of a value whose rest was cut. `text` ends with the number in the cut's mark.
    fn cut_short(&self, text: &str) -> Option<Range<usize>> {
        let kept = text.trim_end_matches(|c: char| c.is_ascii_digit());
        let kept = kept.strip_suffix(CUT_START)?;
        Some(self.open_tail(kept.as_bytes())?..kept.len())
    }
}

/// Writes `text` from `done` up to the end of the last range, with marks in place of the ranges,
/// and returns how far that is. A range that starts before `done` shares the mark before it.
pub fn write_marks(
    text: &str,
    ranges: impl IntoIterator<Item = Range<usize>>,
    mut done: usize,
    mark: &str,
    out: &mut String,
) -> usize {
    for range in ranges {
        if range.start >= done {
            out.extend([&text[done..range.start], mark]);
        }
        done = done.max(range.end);
    }
    done
}

/// Finds the head of any of the patterns, and any of the `others` whole.
pub fn automaton<'a>(
    patterns: &'a [String],
    others: impl IntoIterator<Item = &'a str>,
) -> AhoCorasick {
    let head = |pattern: &'a String| &pattern.as_bytes()[..pattern.len().min(HEAD_BYTES)];
    let others = others.into_iter().map(str::as_bytes);
    let needles: BTreeSet<_> = patterns.iter().map(head).chain(others).collect();
    AhoCorasick::builder()
        // Only a leftmost search uses the processor's vector instructions.
        .match_kind(MatchKind::LeftmostFirst)
        .build(needles)
        .expect("an environment is far smaller than the largest automaton")
}
