//! The ways in which a value may appear in text.

use std::collections::BTreeSet;

use runwarden::protocol::Json;

use super::SHORTEST_VALUE;

/// The value, each of its lines, and all of those as they are written inside JSON.
pub fn of(value: &str) -> BTreeSet<String> {
    let mut spellings = BTreeSet::new();
    for text in unescaped(value) {
        let once = escape(&text);
        for variant in [
            in_hex(&once, |c| !c.is_ascii()),
            in_hex(&once, |c| matches!(c, '<' | '>' | '&')),
            in_hex(&once, |c| !c.is_ascii()).replace('/', r"\/"),
            once,
        ] {
            // A tool's arguments are JSON in a string of an event, and may hold JSON in turn.
            let twice = escape(&variant);
            spellings.extend([escape(&twice), twice, variant]);
        }
        spellings.insert(text);
    }
    spellings
}

fn unescaped(value: &str) -> BTreeSet<String> {
    let is_long = |text: &&str| text.len() >= SHORTEST_VALUE;
    // A shell drops the line feed at the end of a value, and the log drops carriage returns.
    let whole = Some(value.trim()).filter(is_long).unwrap_or(value);
    let without_returns = whole.replace("\r\n", "\n");
    let lines = whole.split(['\r', '\n']).map(str::trim);
    let texts = [whole, &without_returns].into_iter().chain(lines);
    texts.filter(is_long).map(str::to_owned).collect()
}

/// The text as it is between the quotes of a JSON string, with no more escapes than it needs.
pub fn escape(text: &str) -> String {
    let literal = Json::of(text);
    let literal = literal.as_str();
    literal[1..literal.len() - 1].to_owned()
}

/// Python and PHP write all that is not ASCII as `\uXXXX`, and Go does so with HTML's characters.
fn in_hex(text: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if is_escaped(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                out += &format!(r"\u{unit:04x}");
            }
        } else {
            out.push(c);
        }
    }
    out
}
