//! Reads the messages that a run was created with. They are stored as the app sent them, so this
//! makes the best of any shape.

use std::borrow::Cow;

use crate::{engine::json, protocol::Json};

/// A title that is made from a message has this many characters at most.
const TITLE_CHARS: usize = 80;

#[derive(Clone, Copy)]
pub(crate) struct Opening<'a> {
    /// Its JSON text.
    pub whole: &'a str,
    id: Option<&'a str>,
    role: Option<&'a str>,
    /// The JSON text of its `content`, or of the message itself if that is only a string.
    pub content: Option<&'a str>,
    /// TanStack AI's and Vercel's messages have these in the place of `content`.
    parts: Option<&'a str>,
}

impl<'a> Opening<'a> {
    pub fn all(messages: Option<&'a Json>) -> impl Iterator<Item = Self> {
        let items = messages.and_then(|messages| json::items(messages.as_str()).ok());
        items.into_iter().flatten().map(Self::read)
    }

    fn read(whole: &'a str) -> Self {
        let [id, role, content, parts] = json::members(whole, ["id", "role", "content", "parts"]);
        Self {
            whole,
            id,
            role,
            content: content.or(whole.starts_with('"').then_some(whole)),
            parts,
        }
    }

    pub fn id(&self) -> Option<Cow<'a, str>> {
        self.id.and_then(json::string).filter(|id| !id.is_empty())
    }

    /// A message that names no speaker is the user's.
    pub fn role(&self) -> Cow<'a, str> {
        self.role.and_then(json::string).unwrap_or("user".into())
    }

    pub fn text(&self) -> String {
        let text = text_of(self.content.unwrap_or_default());
        if text.is_empty() {
            text_of(self.parts.unwrap_or_default())
        } else {
            text
        }
    }
}

/// The words in a JSON string, or in an array of parts, with a line for each text part.
pub(crate) fn text_of(content: &str) -> String {
    let mut all = json::string(content).unwrap_or_default().into_owned();
    for part in json::items(content).into_iter().flatten() {
        let [kind, text, content] = json::members(part, ["type", "text", "content"]);
        let is_text = matches!(kind, None | Some(r#""text""# | r#""input_text""#));
        if is_text && let Some(text) = json::string(text.or(content).unwrap_or(part)) {
            all.extend([if all.is_empty() { "" } else { "\n" }, &text]);
        }
    }
    all
}

/// Whether the message that a title is made from names its speaker. Viewers see no message that does not.
pub(crate) fn is_title_attributed(messages: Option<&Json>) -> bool {
    last_from_user(messages).is_some_and(|message| message.role.and_then(json::string).is_some())
}

fn last_from_user(messages: Option<&Json>) -> Option<Opening<'_>> {
    Opening::all(messages)
        .filter(|message| message.role() == "user")
        .last()
}

/// The start of the last user message, on one line. `None` if that has no words.
pub(crate) fn title(messages: &Json) -> Option<String> {
    let text = last_from_user(Some(messages))?.text();
    let words = text
        .split(|letter: char| letter.is_whitespace() || letter.is_control())
        .filter(|word| !word.is_empty());
    let mut letters = words.flat_map(|word| [' '].into_iter().chain(word.chars()));
    // The first word has no space before it.
    letters.next()?;
    let mut title: String = letters.by_ref().take(TITLE_CHARS).collect();
    if letters.next().is_some() {
        title.pop();
        title.push('…');
    }
    Some(title)
}
