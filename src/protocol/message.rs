//! Messages to a live agent: how an app sends them, and how an agent takes them.

use serde::{Deserialize, Serialize};

use super::{Json, Timestamp};

/// The header in which an agent says what it can do, as words with commas between them.
pub const CAN_HEADER: &str = "runwarden-can";
/// The agent takes messages while it runs.
pub const CAN_MESSAGE: &str = "message";
/// The agent can stop what it is doing for a message.
pub const CAN_INTERRUPT: &str = "interrupt";
/// The agent hands in its files after the run has ended, and then reports its exit.
pub const CAN_COLLECT: &str = "collect";
/// The agent reads the run's secrets, and keeps them out of its events.
pub const CAN_SECRETS: &str = "secrets";
/// The name of the `CUSTOM` event in which an agent says that it has taken a message into its
/// conversation. Its value is `{messageId}`.
pub const RECEIPT_EVENT: &str = "agent.receipt";

/// The body of `POST /runs/:id/messages`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SendMessage {
    /// Text, or an array of AG-UI content parts.
    #[cfg_attr(feature = "schema", schemars(extend("type" = ["string", "array"])))]
    pub content: Json,
    /// Stops the agent's current command or model request first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interrupt: Option<bool>,
}

impl SendMessage {
    /// A message of plain text, which does not interrupt.
    pub fn text(text: &str) -> Self {
        Self {
            content: Json::of(text),
            interrupt: None,
        }
    }
}

/// The reply to `POST /runs/:id/messages`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MessageSent {
    /// Names the message.
    pub message_id: String,
    /// `queued`, unless this repeats an earlier request.
    #[serde(deserialize_with = "super::or_other")]
    pub state: MessageState,
}

/// A message that a run was created with, or was sent later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Message {
    /// Names it. An opening message keeps its own `id`, if it has one.
    pub message_id: String,
    /// `user` for every later message.
    pub role: String,
    /// Text, or an array of content parts. It is `null` for an opening message that has none.
    pub content: Json,
    /// Who sent it.
    #[serde(deserialize_with = "super::or_other")]
    pub from: Sender,
    /// Whether the agent has it.
    #[serde(deserialize_with = "super::or_other")]
    pub state: MessageState,
    /// When it was sent.
    pub at: Timestamp,
    /// Whether it was sent with `interrupt`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupt: bool,
}

/// The reply to `GET /runs/:id/messages`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct MessagePage {
    /// The opening messages, then the later ones, oldest first.
    pub messages: Vec<Message>,
    /// Gives the next page; `null` on the last.
    pub cursor: Option<String>,
}

/// A change of a later message: the value of a `runwarden.message` event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MessageChange {
    /// The message.
    pub message_id: String,
    /// Its new state.
    #[serde(deserialize_with = "super::or_other")]
    pub state: MessageState,
    /// Who sent it.
    #[serde(deserialize_with = "super::or_other")]
    pub from: Sender,
    /// Whether it was sent with `interrupt`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupt: bool,
    /// Text, or an array of content parts. Only the change to `queued` has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Json>,
}

/// Whether the agent has a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MessageState {
    /// The run was created with it.
    Opening,
    /// It waits for the agent.
    Queued,
    /// The agent has taken it into its conversation.
    Delivered,
    /// The run ended first, or its agent cannot take it. A late receipt makes it `delivered`.
    Undelivered,
    /// In a reply: a value that a later release has added.
    #[serde(skip_deserializing)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

/// Who sent a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Sender {
    /// The holder of the API key.
    App,
    /// The coordinator, to an agent that is stuck.
    Watchdog,
    /// In a reply: a value that a later release has added.
    #[serde(skip_deserializing)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

/// The reply to `GET /_agent/:id/messages`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Inbox {
    /// The queued messages, oldest first.
    pub messages: Vec<InboxMessage>,
    /// The number of the last message that this page covers: the next request's `after`.
    pub through: u32,
}

/// A message as the agent gets it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InboxMessage {
    /// Its place among the run's later messages, from 1.
    pub number: u32,
    /// What its receipt names.
    pub message_id: String,
    /// Text, or an array of AG-UI content parts.
    pub content: Json,
    /// Whether to stop the current command or model request first.
    pub interrupt: bool,
}
