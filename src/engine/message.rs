//! A message to a live agent, and what an agent can take.

pub(crate) mod opening;

use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        fault::{Fault, Result},
        json,
        text::{LONGEST_MESSAGE, cut},
    },
    protocol::{
        CAN_COLLECT, CAN_INTERRUPT, CAN_MESSAGE, CAN_SECRETS, Json, MessageState, SendMessage,
        Sender, Seq, limits,
    },
};

/// A message's place among its run's later messages, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct MessageNumber(pub u32);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredMessage {
    pub number: MessageNumber,
    /// Its `Idempotency-Key`.
    pub key: Option<String>,
    pub state: MessageState,
    /// The `runwarden.message` event that holds its content.
    pub seq: Seq,
}

/// A message whose content has been checked.
#[derive(Clone, Debug)]
pub(crate) struct NewMessage {
    pub content: Json,
    pub interrupt: bool,
    pub from: Sender,
    /// Its `Idempotency-Key`.
    pub key: Option<String>,
}

impl NewMessage {
    pub fn read(body: &[u8], key: Option<String>) -> Result<Self> {
        let SendMessage { content, interrupt } = json::request(body)?;
        // An agent's own parser may refuse half of a surrogate pair, and the message with it.
        let mended = json::without_lone_surrogates(content.as_str());
        let content = json::given(mended.as_deref()).unwrap_or(content);
        if content.as_str().len() > limits::MESSAGE_BYTES {
            return Err(Fault::too_large("content", limits::MESSAGE_BYTES));
        }
        if is_blank(content.as_str())? {
            return Err(Fault::invalid("content: must not be empty"));
        }
        Ok(Self {
            content,
            interrupt: interrupt == Some(true),
            from: Sender::App,
            key,
        })
    }

    pub fn from_watchdog(text: &str, interrupt: bool) -> Self {
        Self {
            content: Json::of(cut(text, LONGEST_MESSAGE)),
            interrupt,
            from: Sender::Watchdog,
            key: None,
        }
    }
}

/// Whether the content holds nothing but white space. It is an error if it has the wrong shape.
fn is_blank(content: &str) -> Result<bool> {
    if let Some(text) = json::string(content) {
        return Ok(text.trim().is_empty());
    }
    let parts = json::items(content)
        .map_err(|_| Fault::invalid("content: must be text or an array of content parts"))?;
    let mut is_blank = true;
    for (index, part) in parts.enumerate() {
        let invalid = |rule| Fault::invalid(format!("content[{index}]: {rule}"));
        let [kind, text] =
            json::members(part, ["type", "text"]).map(|member| member.and_then(json::string));
        let kind = kind.ok_or_else(|| invalid("must be an object with a string `type`"))?;
        is_blank &= kind == "text"
            && (text.ok_or_else(|| invalid("a text part must have a string `text`"))?)
                .trim()
                .is_empty();
    }
    Ok(is_blank)
}

/// What an agent has declared that it can do. Stored with the run, so these names are a format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Abilities {
    pub message: bool,
    pub interrupt: bool,
    pub collect: bool,
    pub secrets: bool,
}

impl Abilities {
    /// Reads a `Runwarden-Can` header. Other words are ignored, since a newer agent may know more.
    pub fn read(header: &str) -> Self {
        let has = |ability: &str| {
            let mut words = header.split([',', ' ', '\t']);
            words.any(|word| word.eq_ignore_ascii_case(ability))
        };
        Self {
            message: has(CAN_MESSAGE),
            interrupt: has(CAN_INTERRUPT),
            collect: has(CAN_COLLECT),
            secrets: has(CAN_SECRETS),
        }
    }

    pub fn and(self, more: Self) -> Self {
        Self {
            message: self.message || more.message,
            interrupt: self.interrupt || more.interrupt,
            collect: self.collect || more.collect,
            secrets: self.secrets || more.secrets,
        }
    }

    pub fn words(self) -> Vec<String> {
        let words = [
            (self.message, CAN_MESSAGE),
            (self.interrupt, CAN_INTERRUPT),
            (self.collect, CAN_COLLECT),
            (self.secrets, CAN_SECRETS),
        ];
        let declared = words.into_iter().filter(|(has, _)| *has);
        declared.map(|(_, word)| word.to_owned()).collect()
    }

    /// Why the agent cannot take a message, if it cannot.
    pub fn refusal(self, interrupt: bool) -> Option<&'static str> {
        if !self.message {
            Some("this run's agent cannot take messages")
        } else if interrupt && !self.interrupt {
            Some("this run's agent cannot be interrupted; send the message without `interrupt`")
        } else {
            None
        }
    }
}
