//! Reads the text and the images of AG-UI's content parts.

use std::collections::BTreeSet;

use runwarden::protocol::scan::Node;

use crate::events::clip;

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    Image { media_type: String, base64: String },
    ImageUrl(String),
}

/// What one message says.
#[derive(Default)]
pub struct Content {
    pub parts: Vec<Part>,
    /// The kinds of the parts that have been left out, such as `audio`.
    pub dropped: BTreeSet<String>,
}

impl Content {
    /// `json` is a string, or an array of parts.
    pub fn read(json: &str) -> Self {
        let node = Node::parse(json).unwrap_or_default();
        if node.is_array() {
            Self::of("", node.items())
        } else {
            Self::of(&node.text(), Vec::new())
        }
    }

    /// A text, followed by some parts.
    pub fn of(text: &str, parts: Vec<Node<'_>>) -> Self {
        let mut content = Self::default();
        content.add_text(text);
        for part in parts {
            // TanStack AI has a part's text in `content`.
            let [kind, text, other_text] = part.pick(["type", "text", "content"]);
            let kind = kind.string().unwrap_or("a part without a type".into());
            match (&*kind, text.string().or(other_text.string())) {
                ("text", Some(text)) => content.add_text(&text),
                _ => match image(&kind, part) {
                    Some(image) => content.parts.push(image),
                    None => content.note_dropped(&kind),
                },
            }
        }
        content
    }

    /// Models refuse a part that is blank.
    fn add_text(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.parts.push(Part::Text(text.to_owned()));
        }
    }

    fn note_dropped(&mut self, kind: &str) {
        self.dropped.insert(clip(kind, 100).into_owned());
    }

    /// An agent takes a text that starts with one of its marks for a command, and the model never
    /// sees it. A text that has been escaped stays as it is.
    pub fn escape_commands(&mut self, marks: &[char]) {
        for part in &mut self.parts {
            if let Part::Text(text) = part
                && text.trim_start().starts_with(marks)
            {
                text.insert_str(0, "user: ");
            }
        }
    }

    /// Leaves out the images that an agent cannot take.
    pub fn restrict(&mut self, takes_images: bool, takes_urls: bool) {
        for part in std::mem::take(&mut self.parts) {
            match part {
                Part::Image { .. } | Part::ImageUrl(_) if !takes_images => {
                    self.note_dropped("image");
                }
                Part::ImageUrl(_) if !takes_urls => self.note_dropped("an image given by its URL"),
                part => self.parts.push(part),
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty() && self.dropped.is_empty()
    }
}

/// An `image` part has a `source`. The older `binary` part has the same facts in keys of its own.
fn image(kind: &str, part: Node<'_>) -> Option<Part> {
    let [source, media_type, data, url] = part.pick(["source", "mimeType", "data", "url"]);
    let (value, media_type, is_url) = match kind {
        "image" => {
            let [how, value, media_type] = source.pick(["type", "value", "mimeType"]);
            let how = how.string().filter(|how| how == "data" || how == "url")?;
            (value, media_type, how == "url")
        }
        "binary" if !media_type.text().starts_with("image/") => return None,
        "binary" if data.is_string() => (data, media_type, false),
        "binary" => (url, media_type, true),
        _ => return None,
    };
    let value = value.string().filter(|value| !value.is_empty())?;
    match value.strip_prefix("data:") {
        Some(rest) => {
            let (header, base64) = rest.split_once(";base64,")?;
            inline_image(header, base64)
        }
        // Any other scheme could name a file on the agent's machine.
        None if is_url => (value.starts_with("https://") || value.starts_with("http://"))
            .then(|| Part::ImageUrl(value.into_owned())),
        None => inline_image(&media_type.text(), &value),
    }
}

fn inline_image(media_type: &str, base64: &str) -> Option<Part> {
    let media_type = media_type.split(';').next()?.trim().to_ascii_lowercase();
    media_type.starts_with("image/").then(|| Part::Image {
        media_type,
        // The `base64` program breaks its output into lines.
        base64: base64.split_ascii_whitespace().collect(),
    })
}
