//! The run that a command is about.

use reqwest::{Method, RequestBuilder};
use runwarden::protocol::{Call, CallPage, CallState, Record};

use super::{
    access,
    output::{Reply, word},
    reference::{self, RunReference},
};
use crate::client::{self, ApiError, Client};

#[derive(clap::Args)]
pub struct Target {
    /// The run's id, or a link to it from the dashboard
    #[arg(value_parser = reference::run)]
    run: RunReference,
    /// Print JSON, for programs
    #[arg(long)]
    pub json: bool,
}

impl Target {
    /// Runs a command with a client for this run's coordinator, and returns its exit code.
    pub async fn with_client(
        &self,
        command: impl AsyncFnOnce(&Client) -> anyhow::Result<u8>,
    ) -> anyhow::Result<u8> {
        access::with_client(self.run.link.as_ref(), command).await
    }

    /// A request to `/runs/:id` plus `rest`.
    pub fn request(&self, client: &Client, method: Method, rest: &[&str]) -> RequestBuilder {
        client.request(method, &[&["runs", self.run.id.as_str()], rest].concat())
    }

    pub async fn record(&self, client: &Client) -> Result<Reply<Record>, ApiError> {
        client::fetch(self.request(client, Method::GET, &[])).await
    }

    /// Reads one page, which is enough for unanswered calls: a run has at most 64 of them.
    pub async fn calls(&self, client: &Client, state: CallState) -> Result<Vec<Call>, ApiError> {
        let request = self.request(client, Method::GET, &["calls"]);
        let page: CallPage = client::fetch(request.query(&[("state", word(&state))])).await?;
        Ok(page.calls)
    }

    pub async fn unanswered_calls(&self, client: &Client) -> Result<Vec<Call>, ApiError> {
        let (approval, pending, running) = tokio::try_join!(
            self.calls(client, CallState::Approval),
            self.calls(client, CallState::Pending),
            self.calls(client, CallState::Running),
        )?;
        Ok([approval, pending, running].concat())
    }
}
