//! `runwarden supervise`: the hidden subcommand that `serve` starts for each run.

use anyhow::Context;

use crate::{process, runner::Order, supervisor::supervise};

/// Supervises the run that the order on stdin describes.
pub async fn execute() -> anyhow::Result<u8> {
    process::hide_memory()?;
    let order: Order =
        serde_json::from_reader(std::io::stdin().lock()).context("no order from serve")?;
    let history = order.history()?;
    let exit_code = supervise(order.into_job()?).await;
    history.touch();
    exit_code
}
