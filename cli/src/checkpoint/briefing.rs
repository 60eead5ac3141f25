//! What the agent of a retry is given. There is no I/O here.

use std::{collections::BTreeMap, time::Duration};

use runwarden::protocol::scan::Node;
use serde_json::{json, value::RawValue};

use crate::agents::PromptSource;

/// The id of the message that tells the agent of the loss.
const NOTICE_ID: &str = "runwarden-retry";

#[derive(Clone, Debug)]
pub struct Briefing {
    pub(super) workspace: Workspace,
    /// How many of the run's messages, at their end, were sent to the earlier runs.
    pub(super) carried: usize,
    /// Which of those the resumed conversation holds. `None` if it lacks even the opening messages.
    pub(super) held: Option<Vec<String>>,
}

/// What has become of the earlier run's files.
#[derive(Clone, Debug, PartialEq)]
pub enum Workspace {
    Restored {
        age: Duration,
        /// The folder's earlier path and its present one, if they differ.
        moved: Option<[String; 2]>,
    },
    /// The folder has outlived the earlier run.
    Kept,
    Lost,
}

impl Briefing {
    /// The prompt's source and the messages, as a JSON array, to start the agent with. These are the
    /// messages that its conversation lacks, and then one about the loss.
    pub fn apply(
        &self,
        source: &PromptSource,
        messages: &str,
        is_resumed: bool,
    ) -> (PromptSource, String) {
        let held = self.held.as_ref().filter(|_| is_resumed);
        let mut opening = Node::parse(messages).unwrap_or_default().items();
        let carried = opening.split_off(opening.len().saturating_sub(self.carried));

        let mut given: Vec<String> = match (held, source) {
            (Some(_), _) => Vec::new(),
            // A prompt takes the place of the opening messages, as it did in the first run.
            (None, PromptSource::Prompt(text)) => vec![user_message("prompt", text)],
            (None, _) => opening.iter().map(|node| node.raw().to_owned()).collect(),
        };
        let lacking = carried
            .into_iter()
            .filter(|message| held.is_none_or(|held| !held.contains(&id_of(*message))));
        given.extend(lacking.map(|message| message.raw().to_owned()));
        given.push(user_message(NOTICE_ID, &self.notice()));
        let given = format!("[{}]", given.join(","));

        let source = match source {
            PromptSource::Inherited => PromptSource::Inherited,
            PromptSource::Prompt(_) | PromptSource::Messages => PromptSource::Messages,
            PromptSource::Launch(body) => {
                with_messages(body, &given).map_or(PromptSource::Messages, PromptSource::Launch)
            }
        };
        (source, given)
    }

    fn notice(&self) -> String {
        let files = match &self.workspace {
            Workspace::Restored { age, moved } => {
                let mut text = format!(
                    "The working folder was restored from a checkpoint that is {} old. Changes made \
                     after that are gone, and so are the files that git ignores.",
                    in_words(*age)
                );
                if let Some([from, to]) = moved {
                    text += &format!(" The folder was at {from} and is now at {to}.");
                }
                text
            }
            Workspace::Kept => "The working folder survived, and is as it was left.".to_owned(),
            Workspace::Lost => "There is no checkpoint to go on from, so the working folder may \
                                lack all of the earlier work."
                .to_owned(),
        };
        format!(
            "[Runwarden] The sandbox in which this task was running was lost, and the task has been \
             started again. {files} Commands that were running have stopped, and may have done only \
             part of their work. Check the present state, and then finish the task."
        )
    }
}

/// The ids of the last `count` of `messages`.
pub fn carried_ids(messages: &str, count: usize) -> Vec<String> {
    if count == 0 {
        return Vec::new();
    }
    let messages = Node::parse(messages).unwrap_or_default().items();
    let first = messages.len().saturating_sub(count);
    messages.into_iter().skip(first).map(id_of).collect()
}

fn id_of(message: Node<'_>) -> String {
    message.get("id").text().into_owned()
}

fn user_message(id: &str, text: &str) -> String {
    json!({"id": id, "role": "user", "content": text}).to_string()
}

/// A launch's body with other messages. The rest stays as the app wrote it.
fn with_messages(launch: &str, messages: &str) -> serde_json::Result<String> {
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(launch)?;
    fields.insert("messages".to_owned(), serde_json::from_str(messages)?);
    serde_json::to_string(&fields)
}

fn in_words(age: Duration) -> String {
    let seconds = age.as_secs().max(1);
    let (count, unit) = [(86_400, "day"), (3600, "hour"), (60, "minute")]
        .into_iter()
        .find(|(size, _)| seconds >= 2 * size)
        .map_or((seconds, "second"), |(size, unit)| (seconds / size, unit));
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}
