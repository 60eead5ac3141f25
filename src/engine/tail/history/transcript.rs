//! Turns an ended run's log into messages, by way of the events that `/ag-ui` gives for it.
//!
//! An *item* is an event that puts something on a page: the start of a text or of a call, a result,
//! or a later message. Messages can overlap, so a page may have to end while one is open. The next
//! page then reads again from the last point at which none was, and skips the items that are listed.

use std::borrow::Cow;

use super::{
    super::ag_ui::Presenter,
    cursor::Cursor,
    page::{Page, Slot},
};
use crate::{
    engine::{
        fault::Result, json, log::LogEntry, message::MessageNumber, run::Run, store::Store,
        thread::Thread,
    },
    protocol::{
        Message, MessageState, Sender, Seq,
        ag_ui::{Edge, SUBAGENT_KEY, Span, edge},
    },
};

pub(super) struct Transcript {
    presenter: Presenter,
    /// The last event that has been read.
    pub after: Seq,
    /// The last point at which no message was open. Its `skip` counts the items since then.
    pub resume: Cursor,
    /// How many of the coming items are on earlier pages.
    to_skip: u64,
    /// Whether this page has all of the run's messages so far.
    is_from_start: bool,
    /// The texts and arguments on the page that are still growing.
    open: Vec<(Span, String, Slot)>,
    /// An item did not fit, so `resume` is where the next page starts.
    pub has_overflowed: bool,
}

impl Transcript {
    pub fn new(run: &Run, cursor: Cursor, after: Seq) -> Self {
        let mut presenter = Presenter::new(String::new(), run.id().to_string());
        presenter.go_on_from(cursor.bookmark);
        Self {
            presenter,
            after,
            resume: Cursor { skip: 0, ..cursor },
            to_skip: cursor.skip,
            is_from_start: after == Seq::NONE && cursor.skip == 0,
            open: Vec::new(),
            has_overflowed: false,
        }
    }

    /// Whether all that has been read is on a page, whole, so that the next can start at `resume`.
    pub fn can_stop(&self) -> bool {
        self.open.is_empty() && self.to_skip == 0
    }

    pub fn read<S: Store>(
        &mut self,
        thread: &Thread<S>,
        run: &Run,
        entry: &LogEntry<'_>,
        page: &mut Page,
    ) -> Result<()> {
        for event in self.presenter.present(entry.chunk).lines() {
            self.read_event(thread, run, event, page)?;
        }
        self.after = entry.seq;
        if let Some(bookmark) = self.presenter.bookmark().filter(|_| !self.has_overflowed) {
            self.resume.after = Some(entry.seq);
            self.resume.bookmark = bookmark;
            self.resume.skip = 0;
        }
        Ok(())
    }

    fn read_event<S: Store>(
        &mut self,
        thread: &Thread<S>,
        run: &Run,
        event: &str,
        page: &mut Page,
    ) -> Result<()> {
        let keys = [
            "content",
            "value",
            "type",
            "messageId",
            "toolCallId",
            "delta",
            "role",
            "name",
            "toolCallName",
            "parentMessageId",
            SUBAGENT_KEY,
        ];
        let [content, value, strings @ ..] = json::members(event, keys);
        let [
            kind,
            message_id,
            call_id,
            delta,
            role,
            name,
            tool,
            parent,
            subagent,
        ] = strings.map(|text| text.and_then(json::string).unwrap_or(Cow::Borrowed("")));
        let Some((span, edge)) = edge(&kind) else {
            if kind == "CUSTOM" && name == "runwarden.message" {
                self.read_later_message(thread, run, value.unwrap_or_default(), page)?;
            }
            return Ok(());
        };
        let id = if span == Span::Text {
            &message_id
        } else {
            &call_id
        };
        match (span, edge) {
            (Span::Text | Span::Args, Edge::Content | Edge::End) => {
                self.open.retain(|(open_span, open_id, slot)| {
                    let is_other = *open_span != span || open_id != id;
                    is_other || (edge == Edge::Content && page.append(*slot, &delta))
                });
            }
            // The conversation has a subagent's work as the result of the call that started it.
            _ if !subagent.is_empty() => {}
            (Span::Text, Edge::Start) if matches!(&*role, "" | "assistant") => {
                if let Some(message) = self.assistant_message(run, id, id, page) {
                    let slot = Slot {
                        message,
                        call: None,
                    };
                    self.open.push((span, id.to_string(), slot));
                }
            }
            (Span::Args, Edge::Start) => {
                // A parent that is not on this page may be on an earlier one, with that id.
                let is_unused = self.is_from_start && !parent.is_empty() && !page.is_full();
                let new_id = if is_unused { &parent } else { id };
                let message = self.assistant_message(run, &parent, new_id, page);
                let slot = message.and_then(|message| page.add_call(message, id, &tool));
                self.open
                    .extend(slot.map(|slot| (span, id.to_string(), slot)));
            }
            (Span::Tool, _) if self.take_item(!page.is_full()) => {
                page.add_result(run.id(), &message_id, content.unwrap_or_default(), event);
            }
            _ => {}
        }
        Ok(())
    }

    /// The message that an item goes into, if the item belongs on this page.
    fn assistant_message(
        &mut self,
        run: &Run,
        id: &str,
        new_id: &str,
        page: &mut Page,
    ) -> Option<usize> {
        let found = page.find(run.id(), id);
        self.take_item(found.is_some() || !page.is_full())
            .then(|| found.unwrap_or_else(|| page.start(run.id(), "assistant", new_id)))
    }

    /// A message has its place where the agent took it, or where it was given up.
    fn read_later_message<S: Store>(
        &mut self,
        thread: &Thread<S>,
        run: &Run,
        change: &str,
        page: &mut Page,
    ) -> Result<()> {
        let [id, state] = json::members(change, ["messageId", "state"])
            .map(|text| text.and_then(json::string).unwrap_or_default());
        let number = id.rsplit('_').next().and_then(|number| number.parse().ok());
        let number = number.map(MessageNumber).filter(|number| {
            (1..=run.inbox().last().0).contains(&number.0) && run.inbox().id(*number) == id
        });
        let Some(number) = number.filter(|_| state != "queued") else {
            return Ok(());
        };
        let Message {
            from,
            content,
            state,
            ..
        } = thread.later_message(run, number)?;
        if from == Sender::App && self.take_item(!page.is_full()) {
            page.add(run.id(), "user", &id, content.as_str());
            if state == MessageState::Undelivered {
                page.mark_last_as_undelivered();
            }
        }
        Ok(())
    }

    /// Counts an item, and says whether it belongs on this page.
    fn take_item(&mut self, fits: bool) -> bool {
        let is_listed = self.to_skip > 0;
        self.to_skip = self.to_skip.saturating_sub(1);
        self.has_overflowed |= !is_listed && !fits;
        self.resume.skip += u64::from(!self.has_overflowed);
        !is_listed && !self.has_overflowed
    }
}
