//! `runwarden pull`.

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        anyhow::bail!("not written yet")
    }
}
