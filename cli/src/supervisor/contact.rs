//! The first contact with the coordinator, which finds a wrong URL or token before the run is claimed.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use reqwest::Method;
use runwarden::protocol::Assignment;

use super::job::{Job, Origin};
use crate::{
    client::{self, ApiError, Client},
    terminal::say,
    variables::{AGENT_TOKEN, BRIDGE_TOKEN, RUN_ID, URL},
};

/// After this long, the person is told what the supervisor is waiting for.
const QUIET_WAIT: Duration = Duration::from_secs(10);

pub async fn assignment(job: &Job, agent: &Client, bridge: &Client) -> anyhow::Result<Assignment> {
    let origin = job.access.origin;
    let limit = job.connect_timeout;
    let request = || agent.request(Method::GET, &[]);
    let mut result = client::persist(request, limit.min(QUIET_WAIT)).await;
    if let Err(error) = &result
        && error.is_passing()
        && limit > QUIET_WAIT
    {
        say(format_args!(
            "still trying to join {}",
            explain(origin, error)
        ));
        result = client::persist(request, limit - QUIET_WAIT).await;
    }
    let assignment = result.map_err(|error| anyhow!("cannot join {}", explain(origin, &error)))?;
    if origin == Origin::Variables {
        // The bridge checks the token before it reads the body, so an empty POST tests the token
        // without calling any tool.
        let probe = || {
            bridge
                .request(Method::POST, &[])
                .header("content-length", 0)
        };
        ensure!(
            !client::refuses_token(probe, limit.min(QUIET_WAIT)).await,
            "cannot join the run (check {BRIDGE_TOKEN}): the bridge refuses the token (401)"
        );
    }
    Ok(assignment)
}

fn explain(origin: Origin, error: &ApiError) -> String {
    match (origin, error.kind()) {
        (Origin::Launch, None) => {
            format!("a launched run (check the coordinator's PUBLIC_URL): {error}")
        }
        (_, None) => format!("the run (check {URL}): {error}"),
        (Origin::Variables, Some(_)) => {
            format!("the run (check {RUN_ID} and {AGENT_TOKEN}): {error}")
        }
        (_, Some(_)) => format!("the run: {error}"),
    }
}
