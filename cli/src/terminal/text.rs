//! Makes any text safe to print on a terminal.

use std::borrow::Cow;

/// Text that cannot control a terminal. Tabs and line feeds stay, colour codes go, and any other
/// control character is shown as a symbol.
pub fn safe(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => match after_colour_code(chars.as_str()) {
                Some(rest) => chars = rest.chars(),
                None => out.push('␛'),
            },
            '\r' if chars.as_str().starts_with('\n') => {}
            // Unicode's control pictures follow the order of ASCII.
            '\0'..='\x1f' if is_unsafe(c) => out.extend(char::from_u32(0x2400 + u32::from(c))),
            _ if is_unsafe(c) => out.push(char::REPLACEMENT_CHARACTER),
            _ => out.push(c),
        }
    }
    Cow::Owned(out)
}

/// As [`safe`], with line breaks and tabs turned into spaces.
pub fn one_line(text: &str) -> String {
    safe(text.trim_end()).replace(['\n', '\t'], " ")
}

fn is_unsafe(c: char) -> bool {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders_text || (c.is_control() && !matches!(c, '\n' | '\t'))
}

fn after_colour_code(text: &str) -> Option<&str> {
    text.strip_prefix('[')?
        .trim_start_matches(|c: char| c.is_ascii_digit() || c == ';')
        .strip_prefix('m')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_control_the_terminal() {
        for (text, shown) in [
            ("plain é\ttext\n", "plain é\ttext\n"),
            ("\x1b[1;31mred\x1b[0m", "red"),
            ("\x1b]0;title\x07", "␛]0;title␇"),
            ("\x1b[2J", "␛[2J"),
            ("a\r\nb\rc\0", "a\nb␍c␀"),
            ("\u{9b}2J\x7f\u{202e}", "�2J��"),
        ] {
            assert_eq!(safe(text), shown);
        }
    }
}
