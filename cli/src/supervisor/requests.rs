//! The requests that the supervisor makes beside the link, once it has claimed its run.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use runwarden::protocol::{AgentCall, AgentCallReply, Assignment, Inbox, Record, Secrets};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::machine::PromptNumber;
use crate::{client, link::Endpoint};

pub struct Requests {
    pub endpoint: Endpoint,
}

impl Requests {
    pub async fn record(&self) -> Option<Record> {
        let request = self.endpoint.client.request(Method::GET, &[]);
        let assignment: Assignment = client::fetch(request).await.ok()?;
        Some(assignment.run)
    }

    /// The code of the error in the run's record.
    pub async fn recorded_code(&self) -> Option<String> {
        Some(self.record().await?.error?.code)
    }

    pub async fn secrets(&self) -> Result<Secrets, String> {
        persist(|| self.endpoint.request(Method::GET, &["secrets"])).await
    }

    pub async fn messages(&self, after: u32) -> Result<Inbox, String> {
        let request = || self.endpoint.request(Method::GET, &["messages"]);
        persist(|| request().query(&[("after", after)])).await
    }

    pub async fn post_prompt(
        &self,
        number: PromptNumber,
        call: AgentCall,
    ) -> Result<AgentCallReply, String> {
        let key = format!("{}-prompt-{}", self.endpoint.instance, number.0);
        let request = || self.endpoint.request(Method::POST, &["calls"]);
        persist(|| request().header("idempotency-key", &key).json(&call)).await
    }

    /// A refusal does no harm, since the end of the run fails the call anyway.
    pub async fn withdraw_call(&self, call_id: String) {
        let request = || self.endpoint.request(Method::DELETE, &["calls", &call_id]);
        let _ = persist::<IgnoredAny>(request).await;
    }
}

/// Repeats a request through any outage. The machine decides how long its reply is worth waiting for.
async fn persist<T: DeserializeOwned>(request: impl Fn() -> RequestBuilder) -> Result<T, String> {
    let reply = client::persist(request, Duration::MAX).await;
    reply.map_err(|error| error.to_string())
}
