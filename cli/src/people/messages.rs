//! What a run's agent has been told.

use reqwest::Method;
use runwarden::protocol::{ErrorCode, Message, MessagePage, MessageState};

use super::target::Target;
use crate::client::{self, ApiError, Client};

#[derive(Default)]
pub struct Messages {
    /// The last opening message of the user, if the token may see it.
    pub prompt: Option<Message>,
    /// The messages that were sent to the live run, oldest first.
    pub later: Vec<Message>,
}

impl Messages {
    pub async fn all(target: &Target, client: &Client) -> Result<Self, ApiError> {
        Self::read(target, client, |_| false).await
    }

    pub async fn prompt(target: &Target, client: &Client) -> Result<Option<Message>, ApiError> {
        let messages = Self::read(target, client, |so_far| !so_far.later.is_empty()).await?;
        Ok(messages.prompt)
    }

    /// Whether an error on the messages route, for a run whose record can be read, means that the
    /// coordinator is too old to have that route.
    pub fn are_unknown(error: &ApiError) -> bool {
        error.kind() == Some(ErrorCode::NotFound)
    }

    async fn read(
        target: &Target,
        client: &Client,
        is_enough: impl Fn(&Self) -> bool,
    ) -> Result<Self, ApiError> {
        let mut messages = Self::default();
        let mut cursor = None;
        loop {
            let request = target.request(client, Method::GET, &["messages"]);
            let page: MessagePage = match client::fetch(request.query(&[("cursor", cursor)])).await
            {
                Err(error) if Self::are_unknown(&error) => return Ok(messages),
                page => page?,
            };
            for message in page.messages {
                if message.state != MessageState::Opening {
                    messages.later.push(message);
                } else if message.role == "user" {
                    messages.prompt = Some(message);
                }
            }
            cursor = page.cursor;
            if cursor.is_none() || is_enough(&messages) {
                return Ok(messages);
            }
        }
    }
}
