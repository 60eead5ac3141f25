//! `runwarden deny`.

use crate::people::WaitingCall;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    call: WaitingCall,
    /// What the agent is told
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        self.call.decide(false, self.reason).await
    }
}
