//! Finds, in one scan and without parsing, the few events that masking may have to change.

use std::{collections::BTreeSet, ops::Range};

use aho_corasick::{AhoCorasick, Input};

use super::{
    json::string_bytes,
    patterns::{CUT_END, Patterns, automaton},
    spellings::escape,
};

const DELTA_KEY: &str = r#""delta""#;
/// An event that has any of these may hold only a part of a value.
const SIGNS_OF_A_PART: [&str; 3] = [CUT_END, r#""partial":true"#, r#""RUN_ERROR""#];
/// What follows the text in the event for a whole line of output.
const OUTPUT_END: &str = r#""}}"#;
/// This much of the end of a value's first line is enough to suspect a line of output.
const LINE_END_BYTES: usize = 8;

pub struct Suspects {
    /// Besides a value, these make an event suspect.
    signs: BTreeSet<String>,
    automaton: AhoCorasick,
}

impl Suspects {
    pub fn new(patterns: &Patterns) -> Self {
        let all = patterns.all();
        let mut signs = BTreeSet::from(SIGNS_OF_A_PART.map(str::to_owned));
        for (line, _) in all.iter().filter_map(|pattern| pattern.split_once('\n')) {
            let start = line.floor_char_boundary(line.len().saturating_sub(LINE_END_BYTES));
            signs.insert(escape(&line[start..]) + OUTPUT_END);
        }
        // An agent's own events pass as it wrote them, and JSON has several escapes for a character.
        // No writer escapes a letter or a digit of ASCII.
        let characters = all.iter().flat_map(|pattern| pattern.chars());
        let escapable = characters.filter(|c| !c.is_ascii_alphanumeric());
        for c in escapable.collect::<BTreeSet<_>>() {
            let unit = c.encode_utf16(&mut [0; 2])[0];
            signs.extend([format!(r"\u{unit:04x}"), format!(r"\u{unit:04X}")]);
            signs.extend((c == '/').then(|| r"\/".to_owned()));
        }
        let others = signs.iter().map(String::as_str).chain([DELTA_KEY]);
        Self {
            automaton: automaton(all, others),
            signs,
        }
    }

    /// The first suspect among the lines that start at `from` or later, with its line feed.
    pub fn next(&self, patterns: &Patterns, lines: &[u8], mut from: usize) -> Option<Range<usize>> {
        loop {
            let found = self.automaton.find(Input::new(lines).range(from..))?;
            let needle = &lines[found.range()];
            let is_suspect = if needle == DELTA_KEY.as_bytes() {
                string_value(&lines[found.end()..])
                    .and_then(|delta| patterns.open_tail(delta))
                    .is_some()
            } else {
                str::from_utf8(needle).is_ok_and(|needle| self.signs.contains(needle))
            };
            if is_suspect || patterns.longest_at(&lines[found.start()..]).is_some() {
                return Some(line_around(lines, found.start()));
            }
            from = found.start() + 1;
        }
    }
}

/// The line that has the byte `at`, with its line feed.
pub fn line_around(lines: &[u8], at: usize) -> Range<usize> {
    let start = memchr::memrchr(b'\n', &lines[..at]).map_or(0, |end| end + 1);
    let end = memchr::memchr(b'\n', &lines[at..]).map_or(lines.len(), |end| at + end + 1);
    start..end
}

/// What is between the quotes of the string that follows a key, still escaped.
fn string_value(after_key: &[u8]) -> Option<&[u8]> {
    let value = after_key.trim_ascii_start().strip_prefix(b":")?;
    let value = Some(value.trim_ascii_start()).filter(|value| value.starts_with(b"\""))?;
    Some(&value[1..string_bytes(value)? - 1])
}
