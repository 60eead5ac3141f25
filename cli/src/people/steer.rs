//! `runwarden cancel`, `approve` and `deny`.

use anyhow::bail;
use clap::Args;
use reqwest::Method;
use runwarden::protocol::{Answer, Call, CallState, Cancel, Record};

use super::{Target, explain::Moment, id, now, output::Reply};
use crate::client::{self, Client};

#[derive(Args)]
pub struct CancelRun {
    #[command(flatten)]
    target: Target,
    /// What the agent is told, and the record keeps
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// End the run and close its bridge and log now, without waiting for the agent
    #[arg(long)]
    force: bool,
}

impl CancelRun {
    pub async fn execute(self, client: &Client) -> anyhow::Result<()> {
        let mut body = Cancel::default();
        body.reason = self.reason;
        body.force = Some(self.force);
        let request = self.target.request(client, Method::POST, &["cancel"]);
        let reply: Reply<Record> = client::fetch(request.json(&body)).await?;
        reply.print(self.target.json, |record| {
            let moment = Moment {
                record,
                unanswered: &[],
                now: now(),
            };
            moment.sentence()
        })
    }
}

#[derive(Args)]
pub struct WaitingCall {
    #[command(flatten)]
    target: Target,
    /// The call's id, as `show` prints it [default: the only call that awaits approval]
    #[arg(value_parser = id)]
    call: Option<String>,
}

impl WaitingCall {
    pub async fn decide(
        self,
        client: &Client,
        approve: bool,
        reason: Option<String>,
    ) -> anyhow::Result<()> {
        let Self { target, call } = self;
        let call = match call {
            Some(call) => call,
            None => only(&target.calls(client, CallState::Approval).await?)?,
        };
        let mut answer = Answer::default();
        answer.approve = Some(approve);
        answer.reason = reason;
        let request = target.request(client, Method::POST, &["calls", &call]);
        let reply: Reply<Call> = client::fetch(request.json(&answer)).await?;
        let verb = if approve { "Approved" } else { "Denied" };
        reply.print(target.json, |call| {
            format!("{verb} {} ({})", call.name, call.call_id)
        })
    }
}

#[derive(Args)]
pub struct Deny {
    #[command(flatten)]
    call: WaitingCall,
    /// What the agent is told
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Deny {
    pub async fn execute(self, client: &Client) -> anyhow::Result<()> {
        self.call.decide(client, false, self.reason).await
    }
}

fn only(calls: &[Call]) -> anyhow::Result<String> {
    match calls {
        [] => bail!("no call of this run awaits approval"),
        [call] => Ok(call.call_id.clone()),
        several => {
            let name = |call: &Call| format!("{} ({})", call.call_id, call.name);
            let names: Vec<_> = several.iter().map(name).collect();
            bail!(
                "several calls await approval; name one: {}",
                names.join(", ")
            )
        }
    }
}
