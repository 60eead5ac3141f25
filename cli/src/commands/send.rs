//! `runwarden send`: delivers a spool that a supervisor left behind.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, bail};

use crate::{
    arguments,
    link::{Delivery, kept_spool::Kept},
    terminal::say,
    variables,
};

#[derive(clap::Args)]
pub struct Args {
    /// The spool's folder, as `runwarden run` printed it
    #[arg(value_name = "SPOOL")]
    folder: PathBuf,
    /// Give up after this long without progress
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = arguments::duration)]
    timeout: Duration,
}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        let kept = Kept::open(self.folder)?;
        let token = kept
            .token()
            .or_else(|| variables::text(variables::AGENT_TOKEN));
        let token = token.with_context(|| {
            format!(
                "the spool's supervisor stored no token: set {}",
                variables::AGENT_TOKEN
            )
        })?;
        match kept.deliver(&token, self.timeout).await? {
            Delivery::Done => say("the spool was sent, and is deleted"),
            Delivery::Refused(why) | Delivery::Stuck(why) => bail!("{why}; the spool is kept"),
        }
        Ok(0)
    }
}
