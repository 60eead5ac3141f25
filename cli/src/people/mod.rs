//! The commands with which people look at runs and steer them.

mod explain;
mod extend;
mod list;
mod output;
mod show;
mod steer;
mod tail;

use std::time::{SystemTime, UNIX_EPOCH};

use clap::{Args, Subcommand};
use reqwest::{Method, RequestBuilder};
use runwarden::protocol::{Call, CallPage, CallState, Record, Timestamp};
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use crate::client::{self, ApiError, Client};
use output::{Reply, word};

/// What a shell reports for a process that SIGPIPE ended.
const READER_LEFT: u8 = 141;

#[derive(Subcommand)]
pub enum Command {
    /// List runs, newest first
    Ls(list::List),
    /// Show a run, and what its watchdog is waiting for
    Show(Target),
    /// Print a run's log as it grows; exit 0 if it completes, 1 if it fails, 3 if it is aborted
    Tail(tail::Tail),
    /// Cancel a run
    Cancel(steer::CancelRun),
    /// Give a live run more time
    Extend(extend::Extend),
    /// Let a host tool call go ahead
    Approve(steer::WaitingCall),
    /// Refuse a host tool call
    Deny(steer::Deny),
}

impl Command {
    pub async fn execute(self) -> anyhow::Result<u8> {
        let client = &Client::from_env()?;
        let outcome = match self {
            Self::Tail(tail) => tail.execute(client).await,
            Self::Ls(list) => list.execute(client).await.map(|()| 0),
            Self::Show(target) => show::execute(&target, client).await.map(|()| 0),
            Self::Cancel(cancel) => cancel.execute(client).await.map(|()| 0),
            Self::Extend(extend) => extend.execute(client).await.map(|()| 0),
            Self::Approve(call) => call.decide(client, true, None).await.map(|()| 0),
            Self::Deny(deny) => deny.execute(client).await.map(|()| 0),
        };
        match outcome {
            Err(error) if output::reader_left(&error) => Ok(READER_LEFT),
            outcome => outcome,
        }
    }
}

/// The run that a command is about, and the form of its output.
#[derive(Args)]
pub struct Target {
    /// The run's id
    #[arg(value_parser = id)]
    run: String,
    /// Print JSON, for programs
    #[arg(long)]
    json: bool,
}

impl Target {
    fn request(&self, client: &Client, method: Method, rest: &[&str]) -> RequestBuilder {
        client.request(method, &[&["runs", self.run.as_str()], rest].concat())
    }

    async fn record(&self, client: &Client) -> Result<Reply<Record>, ApiError> {
        client::fetch(self.request(client, Method::GET, &[])).await
    }

    /// One page is enough for the states of unanswered calls, of which a run has 64 at most.
    async fn calls(&self, client: &Client, state: CallState) -> Result<Vec<Call>, ApiError> {
        let request = self.request(client, Method::GET, &["calls"]);
        let page: CallPage = client::fetch(request.query(&[("state", word(&state))])).await?;
        Ok(page.calls)
    }

    async fn unanswered_calls(&self, client: &Client) -> Result<Vec<Call>, ApiError> {
        let (approval, pending, running) = tokio::try_join!(
            self.calls(client, CallState::Approval),
            self.calls(client, CallState::Pending),
            self.calls(client, CallState::Running),
        )?;
        Ok([approval, pending, running].concat())
    }
}

/// A URL drops these segments, which would send the request to another route.
fn id(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" | "." | ".." => Err("this is not an id"),
        id => Ok(id.to_owned()),
    }
}

/// Parses an argument as the API spells a value of `T`.
fn wire<T: DeserializeOwned>(text: &str) -> Result<T, value::Error> {
    T::deserialize(text.into_deserializer())
}

fn now() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    Timestamp::default() + since_epoch.unwrap_or_default()
}
