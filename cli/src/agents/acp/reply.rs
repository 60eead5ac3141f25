//! The text and the reasoning of a turn. They come in chunks, and nothing marks a message's end.

use std::borrow::Cow;

use runwarden::protocol::{ag_ui::Span, scan::Node};

use crate::events::{Events, OBJECT_BYTES};

#[derive(Default)]
pub struct Reply {
    open: Option<Message>,
    /// The text of the latest message.
    answer: Option<String>,
    /// The latest chunk, if that starts as the report of an error does.
    error: Option<String>,
}

struct Message {
    span: Span,
    id: String,
    /// The agent's own id for it, which is empty if the agent gives none.
    given_id: String,
}

impl Reply {
    pub fn add(&mut self, span: Span, chunk: Node<'_>, events: &mut Events) -> Option<()> {
        let [content, given_id, meta] = chunk.pick(["content", "messageId", "_meta"]);
        let text = block_text(content)?;
        if text.is_empty() {
            return Some(());
        }
        self.error = text.strip_prefix("Error: ").map(str::to_owned);
        let given_id = given_id.text();
        // Gemini says `reset` when it starts a broken reply again.
        let goes_on = |open: &Message| {
            open.span == span && open.given_id == given_id && meta.get("reset").raw() != "true"
        };
        if !self.open.as_ref().is_some_and(goes_on) {
            self.end_message(events);
            self.answer.take_if(|_| span == Span::Text);
        }
        let open = self.open.get_or_insert_with(|| Message {
            span,
            id: events.new_id(),
            given_id: given_id.into_owned(),
        });
        events.add(span, &open.id, &text);
        if span == Span::Text {
            let answer = self.answer.get_or_insert_default();
            // The result is cut to this size anyway.
            if answer.len() <= OBJECT_BYTES {
                answer.push_str(&text);
            }
        }
        Some(())
    }

    pub fn end_message(&mut self, events: &mut Events) {
        if let Some(open) = self.open.take() {
            events.end(open.span, &open.id);
        }
    }

    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    pub fn answer(&self) -> Option<&str> {
        self.answer.as_deref()
    }
}

/// A content block as text. Of an image or a sound, only the kind is shown.
pub fn block_text(block: Node<'_>) -> Option<Cow<'_, str>> {
    let [kind, text, uri, resource] = block.pick(["type", "text", "uri", "resource"]);
    match &*kind.string()? {
        "text" => text.string(),
        "resource_link" => uri.string(),
        "resource" => resource
            .pick(["text", "uri"])
            .into_iter()
            .find_map(Node::string),
        other => Some(format!("[{other}]").into()),
    }
}
