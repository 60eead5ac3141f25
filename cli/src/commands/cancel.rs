//! `runwarden cancel`.

use reqwest::Method;
use runwarden::protocol::{Cancel, Record};

use crate::{
    client::{self, Client},
    people::{Target, output::Reply},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// What the agent is told, and the record keeps
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// End the run and close its bridge and log now, without waiting for the agent
    #[arg(long)]
    force: bool,
}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        self.target
            .with_client(async |client| self.cancel(client).await)
            .await
    }

    async fn cancel(&self, client: &Client) -> anyhow::Result<u8> {
        let mut body = Cancel::default();
        body.reason.clone_from(&self.reason);
        body.force = Some(self.force);
        let request = self.target.request(client, Method::POST, &["cancel"]);
        let reply: Reply<Record> = client::fetch(request.json(&body)).await?;
        self.target.report(client, &reply, "").await?;
        Ok(0)
    }
}
