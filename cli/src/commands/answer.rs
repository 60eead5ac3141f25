//! `runwarden answer`.

use anyhow::{anyhow, ensure};
use reqwest::Method;
use runwarden::protocol::{Answer, Call, CallState, Json};

use crate::{
    arguments,
    client::{self, Client},
    people::{Target, output::Reply, reference, waiting},
};

#[derive(clap::Args)]
#[command(override_usage = "runwarden answer [OPTIONS] <RUN> [CALL] <TEXT>")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The answer, in quotes. If several calls await one, put the call's id before it
    #[arg(value_name = "TEXT", allow_hyphen_values = true, value_parser = arguments::text)]
    first: String,
    // clap's `allow_missing_positional` would take a text that starts with a dash for an option.
    #[arg(hide = true, allow_hyphen_values = true, value_parser = arguments::text)]
    second: Option<String>,
}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        self.target
            .with_client(async |client| self.answer(client).await)
            .await
    }

    async fn answer(&self, client: &Client) -> anyhow::Result<u8> {
        let call = self.call(client).await?;
        let mut answer = Answer::default();
        answer.result = Some(Json::of(self.second.as_ref().unwrap_or(&self.first)));
        let request = self.target.request(client, Method::POST, &["calls", &call]);
        let reply: Reply<Call> = client::fetch(request.json(&answer)).await?;
        reply.print(self.target.json, |call| {
            format!("Answered {} ({})", call.name, call.call_id)
        })?;
        Ok(0)
    }

    async fn call(&self, client: &Client) -> anyhow::Result<String> {
        let id = reference::id(&self.first);
        if self.second.is_some() {
            return id.map_err(|why| anyhow!("{}: {why}", self.first));
        }
        let calls = self.target.unanswered_calls(client).await?;
        ensure!(
            !calls.iter().any(|call| id.as_ref() == Ok(&call.call_id)),
            "{} is a call's id; the answer goes after it",
            self.first
        );
        waiting::only(&calls, CallState::Pending)
    }
}
