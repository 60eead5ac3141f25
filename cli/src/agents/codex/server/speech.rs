//! What Codex says and thinks. An item's text may come in deltas, and then comes again whole.

use runwarden::protocol::ag_ui::Span;

use crate::events::Events;

#[derive(Default)]
pub struct Speech {
    open: Option<Stream>,
}

struct Stream {
    item: String,
    span: Span,
    /// Its id in the log.
    id: String,
}

impl Speech {
    pub fn add(&mut self, span: Span, item: &str, delta: &str, events: &mut Events) {
        if !self.is_streaming(span, item) {
            self.close(events);
        }
        let stream = self.open.get_or_insert_with(|| Stream {
            item: item.to_owned(),
            span,
            id: events.new_id(),
        });
        events.add(span, &stream.id, delta);
    }

    pub fn complete(&mut self, span: Span, item: &str, whole: &str, events: &mut Events) {
        if !self.is_streaming(span, item) {
            self.add(span, item, whole, events);
        }
        self.close(events);
    }

    /// Ends the open message. Codex never completes one that a steer or a retry has cut short.
    pub fn close(&mut self, events: &mut Events) {
        if let Some(stream) = self.open.take() {
            events.end(stream.span, &stream.id);
        }
    }

    pub fn is_streaming(&self, span: Span, item: &str) -> bool {
        let open = self.open.as_ref();
        open.is_some_and(|stream| stream.span == span && stream.item == item)
    }
}
