//! `runwarden approve`.

use crate::people::WaitingCall;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    call: WaitingCall,
}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        self.call.decide(true, None).await
    }
}
