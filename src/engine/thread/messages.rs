//! The parts of a run's messages that need storage: idempotency keys, their content, and pages.

use super::Thread;
use crate::{
    engine::{
        fault::{Fault, Result},
        index::Filter,
        json,
        message::{MessageNumber, NewMessage},
        run::Run,
        store::Store,
    },
    protocol::{
        ErrorCode, Inbox, InboxMessage, Json, Message, MessageChange, MessagePage, MessageSent,
        MessageState, RunId, Sender, Seq, limits,
    },
};

const MESSAGES_PER_PAGE: usize = 100;

/// Where a page of messages starts.
#[derive(Clone, Copy)]
enum Cursor {
    /// At the opening message with this index.
    Opening(usize),
    /// After the later message with this number.
    After(MessageNumber),
}

impl Cursor {
    fn read(text: &str) -> Option<Self> {
        match text.split_at_checked(1)? {
            ("o", index) => index.parse().ok().map(Self::Opening),
            ("m", number) => number.parse().ok().map(MessageNumber).map(Self::After),
            _ => None,
        }
    }

    fn text(self) -> String {
        match self {
            Self::Opening(index) => format!("o{index}"),
            Self::After(number) => format!("m{}", number.0),
        }
    }
}

/// The messages of one reply, which is bounded in both count and bytes.
#[derive(Default)]
struct Page {
    messages: Vec<Message>,
    bytes: usize,
}

impl Page {
    fn is_full(&self) -> bool {
        self.messages.len() >= MESSAGES_PER_PAGE || self.bytes >= limits::MESSAGE_BYTES
    }

    fn push(&mut self, message: Message) {
        self.bytes += message.content.as_str().len();
        self.messages.push(message);
    }

    fn finish(self, next: Option<Cursor>) -> MessagePage {
        MessagePage {
            messages: self.messages,
            cursor: next.map(Cursor::text),
        }
    }
}

impl<S: Store> Thread<S> {
    pub(super) fn send_message(&mut self, id: &RunId, new: NewMessage) -> Result<MessageSent> {
        if let Some(earlier) = self.earlier_message(id, &new)? {
            return Ok(MessageSent {
                message_id: earlier.message_id,
                state: earlier.state,
            });
        }
        self.apply(id, |run, step| {
            let number = run.handle_message(new, step)?;
            Ok(MessageSent {
                message_id: run.inbox().id(number),
                state: MessageState::Queued,
            })
        })
    }

    /// A page of the opening and the later messages. A viewer sees the opening ones only if the run
    /// shares them, and then only what the user and the assistant said.
    pub fn messages(
        &self,
        id: &RunId,
        cursor: Option<&str>,
        is_viewer: bool,
    ) -> Result<MessagePage> {
        let run = self.run(id)?;
        let start = cursor.map_or(Some(Cursor::Opening(0)), Cursor::read);
        let mut page = Page::default();
        let after = match start.ok_or_else(Filter::bad_cursor)? {
            Cursor::After(number) => number.0,
            Cursor::Opening(_) if is_viewer && !run.spec().share_messages => 0,
            Cursor::Opening(first) => {
                let all = self.agent_input(&run)?.messages;
                let all = json::items(all.as_ref().map_or("[]", |all| all.as_str()));
                for (index, text) in all.map_err(Fault::unreadable)?.enumerate().skip(first) {
                    let message = opening_message(&run, index, text);
                    if is_viewer && !matches!(&*message.role, "user" | "assistant") {
                        continue;
                    }
                    if page.is_full() {
                        return Ok(page.finish(Some(Cursor::Opening(index))));
                    }
                    page.push(message);
                }
                0
            }
        };
        for before in after..run.inbox().last().0 {
            if page.is_full() {
                return Ok(page.finish(Some(Cursor::After(MessageNumber(before)))));
            }
            page.push(self.later_message(&run, MessageNumber(before + 1))?);
        }
        Ok(page.finish(None))
    }

    /// The queued messages after `after`, for the agent that has claimed the run.
    pub fn inbox(&self, id: &RunId, instance: Option<&str>, after: MessageNumber) -> Result<Inbox> {
        let run = self.run(id)?;
        run.presence().check_claim(instance)?;
        if !run.inbox().takes_messages() {
            return Err(ErrorCode::NotSupported
                .because("first send a heartbeat with the header `Runwarden-Can: message`"));
        }
        let queued = run.inbox().awaiting_receipt();
        let mut inbox = Inbox {
            messages: Vec::new(),
            through: run.inbox().last().0,
        };
        let mut bytes = 0;
        for number in queued.filter(|number| *number > after && run.ending().is_none()) {
            if bytes >= limits::MESSAGE_BYTES {
                inbox.through = number.0 - 1;
                break;
            }
            let message = self.later_message(&run, number)?;
            bytes += message.content.as_str().len();
            inbox.messages.push(InboxMessage {
                number: number.0,
                message_id: message.message_id,
                content: message.content,
                interrupt: message.interrupt,
            });
        }
        Ok(inbox)
    }

    /// The message that an earlier request with the same `Idempotency-Key` sent.
    fn earlier_message(&self, id: &RunId, new: &NewMessage) -> Result<Option<Message>> {
        let run = self.run(id)?;
        let key = new.key.as_deref();
        let number = key.map(|key| self.store.message_with_key(run.key(), key));
        let Some(number) = number.transpose()?.flatten() else {
            return Ok(None);
        };
        let earlier = self.later_message(&run, number)?;
        if earlier.interrupt != new.interrupt
            || json::minify(earlier.content.as_str()) != json::minify(new.content.as_str())
        {
            return Err(ErrorCode::IdempotencyConflict
                .because("this Idempotency-Key was used with another message"));
        }
        Ok(Some(earlier))
    }

    /// The array of messages that the run was created with.
    pub fn opening_messages(&self, run: &Run) -> Result<Option<Json>> {
        Ok(self.agent_input(run)?.messages)
    }

    pub fn later_message(&self, run: &Run, number: MessageNumber) -> Result<Message> {
        let missing = || Fault::unreadable("a message is missing");
        let stored = self.store.message(run.key(), number)?.ok_or_else(missing)?;
        let stretch = self.stretch(run, Seq(stored.seq.0 - 1), stored.seq, 0)?;
        let event = stretch.entries().next().ok_or_else(missing)?;
        let [value] = json::members(event.chunk, ["value"]);
        let queued: MessageChange =
            serde_json::from_str(value.unwrap_or_default()).map_err(Fault::unreadable)?;
        Ok(Message {
            message_id: queued.message_id,
            role: "user".to_owned(),
            content: queued.content.unwrap_or_default(),
            from: queued.from,
            state: stored.state,
            at: event.at,
            interrupt: queued.interrupt,
        })
    }
}

/// Opening messages are stored as the app sent them, so this makes the best of any shape.
fn opening_message(run: &Run, index: usize, text: &str) -> Message {
    // TanStack AI's and Vercel's messages have `parts` in the place of `content`.
    let [id, role, content, parts] = json::members(text, ["id", "role", "content", "parts"]);
    let [id, role] = [id, role].map(|text| text.and_then(json::string).map(String::from));
    let bare = (!text.starts_with('{')).then_some(text);
    Message {
        message_id: id.unwrap_or_else(|| format!("opening_{index}")),
        role: role.unwrap_or_default(),
        content: ([content, parts, bare].into_iter().find_map(json::given)).unwrap_or_default(),
        from: Sender::App,
        state: MessageState::Opening,
        at: run.spec().started_at,
        interrupt: false,
    }
}
