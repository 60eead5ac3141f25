//! `runwarden say`.

use std::{convert::Infallible, time::Duration};

use anyhow::Context;
use reqwest::Method;
use runwarden::protocol::{
    ErrorCode, Json, MessageSent, MessageState, Phase, SendMessage, Seq, scan::Node,
};
use tokio::time::sleep;

use crate::{
    arguments,
    client::{self, ApiError, Client},
    names,
    people::{
        Log, Messages, Outages, Target,
        output::{json_line, print, word},
    },
    process::Interrupts,
    terminal::{MESSAGE_EVENT, one_line, say},
};

const UNDELIVERED: u8 = 1;
/// A longer wait than this for the receipt is explained.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The message, in quotes
    #[arg(allow_hyphen_values = true, value_parser = arguments::text)]
    text: String,
    /// First stop the command or the model request that the agent is busy with
    #[arg(long)]
    interrupt: bool,
}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        self.target
            .with_client(async |client| self.say(client).await)
            .await
    }

    async fn say(&self, client: &Client) -> anyhow::Result<u8> {
        // A wrong URL, key or id is an error now. Later trouble is an outage, to be waited out.
        let before = self.target.record(client).await?.value.last_seq;
        let mut interrupts = Interrupts::listen()?;
        let mut sent = tokio::select! {
            biased;
            sent = self.send(client) => sent?,
            signal = interrupts.next() => {
                say("stopped before the coordinator replied; `runwarden show` tells whether it has the message");
                return Ok(killed_by(signal));
            }
        };
        sent.state = tokio::select! {
            biased;
            state = self.outcome(client, &sent, before) => state?,
            never = explain_the_wait() => match never {},
            signal = interrupts.next() => {
                say(format_args!("stopped waiting; the message {} stays queued", sent.message_id));
                return Ok(killed_by(signal));
            }
        };
        // The report may have to wait out an outage too.
        tokio::select! {
            biased;
            code = self.report(client, &sent) => code,
            signal = interrupts.next() => Ok(killed_by(signal)),
        }
    }

    async fn send(&self, client: &Client) -> anyhow::Result<MessageSent> {
        let mut body = SendMessage::text(&self.text);
        body.interrupt = Some(self.interrupt);
        // The key makes it safe to repeat the request.
        let key = names::id();
        let mut outages = Outages::default();
        let refusal = loop {
            let request = self.target.request(client, Method::POST, &["messages"]);
            let request = request.header("idempotency-key", &key).json(&body);
            let error = match client::fetch(request).await {
                Ok(sent) => {
                    outages.handle_reached();
                    return Ok(sent);
                }
                Err(error) => error,
            };
            // The coordinator has only just answered, so a first refusal is no gateway's.
            let is_doubtful = error.is_imitable() && outages.is_cut_off();
            let is_full = error.kind() == Some(ErrorCode::QueueFull);
            if is_full || !(error.is_outage() || is_doubtful) {
                break error;
            }
            if let Err(error) = outages.wait_out(error).await {
                break error;
            }
        };
        Err(refused(refusal))
    }

    /// Follows the log from `before` the message was sent, until it is no longer queued.
    async fn outcome(
        &self,
        client: &Client,
        sent: &MessageSent,
        before: Seq,
    ) -> anyhow::Result<MessageState> {
        let mut log = Log::new(&self.target, client, before, false);
        let mut state = sent.state;
        while state == MessageState::Queued {
            let frame = log.next().await?.value;
            if frame.record.is_some() {
                // A log that is full has no room for the message's event.
                let messages = Outages::persist(async || Messages::all(&self.target, client).await);
                let later = messages.await?.later;
                let message = later
                    .iter()
                    .find(|message| message.message_id == sent.message_id);
                return Ok(message
                    .context("the run has ended without the message")?
                    .state);
            }
            let change = frame
                .chunk
                .and_then(|event| new_state(&event, &sent.message_id));
            state = change.unwrap_or(state);
        }
        Ok(state)
    }

    async fn report(&self, client: &Client, sent: &MessageSent) -> anyhow::Result<u8> {
        let is_delivered = sent.state == MessageState::Delivered;
        if self.target.json {
            print(&json_line(Json::of(sent).as_str()))?;
        } else if is_delivered {
            print(&format!("Delivered ({})\n", one_line(&sent.message_id)))?;
        }
        if is_delivered {
            return Ok(0);
        }
        let record = Outages::persist(async || self.target.record(client).await);
        let record = record.await?.value;
        let why = match (record.phase, &record.retried_as) {
            (_, Some(successor)) => {
                format!("the run was lost before its agent took it; its retry {successor} gets it")
            }
            (Phase::Ended, _) => format!(
                "the run ended ({}) before its agent took it",
                word(&record.status)
            ),
            _ => "the agent that claimed the run cannot take it".to_owned(),
        };
        say(format_args!(
            "the message {} is undelivered: {why}",
            sent.message_id
        ));
        Ok(UNDELIVERED)
    }
}

fn refused(error: ApiError) -> anyhow::Error {
    let why = if Messages::are_unknown(&error) {
        "the message was not sent, since this coordinator is too old to take messages".to_owned()
    } else if let ApiError::Refused { reply, .. } = &error
        && let Some(successor) = &reply.retried_as
    {
        format!("the run was lost and retried, so say it to {successor} instead")
    } else {
        "the message was refused".to_owned()
    };
    anyhow::Error::new(error).context(why)
}

async fn explain_the_wait() -> Infallible {
    sleep(PATIENCE).await;
    say("the message is queued; waiting for the agent to take it");
    std::future::pending().await
}

/// The state that this event gives to the message `id`, if it is about that message.
fn new_state(event: &Json, id: &str) -> Option<MessageState> {
    let [name, value] = Node::pick_from(event.as_str(), ["name", "value"])?;
    let is_meant = name.text() == MESSAGE_EVENT && value.get("messageId").text() == id;
    serde_json::from_str(is_meant.then(|| value.get("state").raw())?).ok()
}

/// The exit code that a shell reports for a process that this signal ended.
fn killed_by(signal: i32) -> u8 {
    128 + signal as u8
}
