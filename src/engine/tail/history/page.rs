//! The messages of one page, which is bounded in both count and bytes.

use crate::{
    engine::{json, message::opening::text_of, text::cut},
    protocol::{CalledFunction, Json, RunId, ThreadMessage, ThreadToolCall, ag_ui::NAME_BYTES},
};

/// A page takes no new message once it has this many, or this many bytes.
const MESSAGES: usize = 200;
const BYTES: usize = 1 << 20;
/// The messages that are on a page may grow until it has this many bytes.
const MOST_BYTES: usize = 4 << 20;
/// The most that is kept of one text, one call's arguments or one result.
const TEXT_BYTES: usize = 256 << 10;
/// About what a message or a call takes as JSON, apart from its names and its text.
const FRAME_BYTES: usize = 128;
const CUT_NOTE: &str = "\n[Cut here: the rest is too long for the thread's history.]";

/// Text that can be added to: a message's own, or the arguments of one of its calls.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub message: usize,
    pub call: Option<usize>,
}

#[derive(Default)]
pub(super) struct Page {
    /// Each message with its text so far, which becomes its content unless it has parts.
    drafts: Vec<(ThreadMessage, String)>,
    bytes: usize,
}

impl Page {
    pub fn is_full(&self) -> bool {
        self.drafts.len() >= MESSAGES || self.bytes >= BYTES
    }

    /// The assistant's message that has this id, unless the page is too large to add to it.
    pub fn find(&self, run: &RunId, id: &str) -> Option<usize> {
        let found = self.drafts.iter().rposition(|(message, _)| {
            message.id == id && message.role == "assistant" && message.run_id == *run
        });
        found.filter(|_| self.bytes < 2 * BYTES)
    }

    /// Adds a message that has no content yet, and gives its index.
    pub fn start(&mut self, run: &RunId, role: &str, id: &str) -> usize {
        let message = ThreadMessage {
            id: self.name(id),
            role: role.to_owned(),
            content: Json::default(),
            tool_calls: Vec::new(),
            tool_call_id: None,
            is_error: false,
            run_id: run.clone(),
            undelivered: false,
        };
        self.drafts.push((message, String::new()));
        self.drafts.len() - 1
    }

    /// Adds a whole message. `content` is the JSON text of a string or of an array of parts.
    pub fn add(&mut self, run: &RunId, role: &str, id: &str, content: &str) -> usize {
        let message = self.start(run, role, id);
        let has_parts = content.starts_with('[') && role != "assistant";
        let slot = Slot {
            message,
            call: None,
        };
        if has_parts && content.len() <= TEXT_BYTES {
            self.bytes += content.len();
            if let Some((draft, _)) = self.drafts.last_mut() {
                draft.content = json::given(Some(content)).unwrap_or_default();
            }
        } else if self.append(slot, &text_of(content)) && has_parts {
            self.append(slot, CUT_NOTE);
        }
        message
    }

    /// `whole` is the JSON text of the result's event or message.
    pub fn add_result(&mut self, run: &RunId, id: &str, content: &str, whole: &str) {
        self.add(run, "tool", id, content);
        let [call_id, metadata, is_error] =
            json::members(whole, ["toolCallId", "metadata", "isError"]);
        let [was_error] = json::members(metadata.unwrap_or_default(), ["isError"]);
        let call_id = self.name(&json::plain(call_id.unwrap_or_default()));
        if let Some((draft, _)) = self.drafts.last_mut() {
            draft.tool_call_id = Some(call_id);
            draft.is_error = was_error.or(is_error) == Some("true");
        }
    }

    pub fn mark_last_as_undelivered(&mut self) {
        if let Some((draft, _)) = self.drafts.last_mut() {
            draft.undelivered = true;
        }
    }

    /// `None` if the page has no room left at all.
    pub fn add_call(&mut self, message: usize, id: &str, name: &str) -> Option<Slot> {
        if self.bytes >= MOST_BYTES {
            self.append(
                Slot {
                    message,
                    call: None,
                },
                CUT_NOTE,
            );
            return None;
        }
        let call = ThreadToolCall {
            id: self.name(id),
            kind: "function".to_owned(),
            function: CalledFunction {
                name: self.name(name),
                arguments: String::new(),
            },
        };
        let calls = &mut self.drafts.get_mut(message)?.0.tool_calls;
        calls.push(call);
        Some(Slot {
            message,
            call: Some(calls.len() - 1),
        })
    }

    /// False if the text had to be cut, after which it takes no more.
    pub fn append(&mut self, slot: Slot, more: &str) -> bool {
        let left_on_page = MOST_BYTES.saturating_sub(self.bytes);
        let Some(text) = self.text(slot).filter(|text| !text.ends_with(CUT_NOTE)) else {
            return false;
        };
        let kept = cut(
            more,
            TEXT_BYTES.saturating_sub(text.len()).min(left_on_page),
        );
        let is_whole = kept.len() == more.len();
        text.extend([kept, if is_whole { "" } else { CUT_NOTE }]);
        self.bytes += kept.len();
        is_whole
    }

    pub fn finish(self) -> Vec<ThreadMessage> {
        let messages = self.drafts.into_iter().map(|(mut message, text)| {
            if !message.content.as_str().starts_with('[') {
                message.content = Json::of(text.as_str());
            }
            message
        });
        messages.collect()
    }

    fn text(&mut self, slot: Slot) -> Option<&mut String> {
        let (message, text) = self.drafts.get_mut(slot.message)?;
        match slot.call {
            Some(call) => Some(&mut message.tool_calls.get_mut(call)?.function.arguments),
            None => Some(text),
        }
    }

    /// Counts an id or a name against the page.
    fn name(&mut self, name: &str) -> String {
        let name = cut(name, NAME_BYTES);
        self.bytes += name.len() + FRAME_BYTES;
        name.to_owned()
    }
}
