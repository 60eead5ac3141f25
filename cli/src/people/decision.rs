//! Approving or denying a call.

use reqwest::Method;
use runwarden::protocol::{Answer, Call, CallState};

use super::{output::Reply, reference, target::Target, waiting};
use crate::client::{self, Client};

#[derive(clap::Args)]
pub struct WaitingCall {
    #[command(flatten)]
    target: Target,
    /// The call's id, as `show` prints it [default: the only call that awaits approval]
    #[arg(value_parser = reference::id)]
    call: Option<String>,
}

impl WaitingCall {
    pub async fn decide(&self, approve: bool, reason: Option<String>) -> anyhow::Result<u8> {
        let mut answer = Answer::default();
        answer.approve = Some(approve);
        answer.reason = reason;
        let target = &self.target;
        let send = async |client: &Client| {
            let call = match &self.call {
                Some(call) => call.clone(),
                None => {
                    waiting::only(&target.unanswered_calls(client).await?, CallState::Approval)?
                }
            };
            let request = target.request(client, Method::POST, &["calls", &call]);
            let reply: Reply<Call> = client::fetch(request.json(&answer)).await?;
            let verb = if approve { "Approved" } else { "Denied" };
            reply.print(target.json, |call| {
                format!("{verb} {} ({})", call.name, call.call_id)
            })?;
            Ok(0)
        };
        target.with_client(send).await
    }
}
