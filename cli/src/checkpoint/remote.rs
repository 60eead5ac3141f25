//! The thread's checkpoints at the coordinator.

use std::{fs::File, io::Seek, path::Path, time::Duration};

use anyhow::{Context, anyhow};
use reqwest::Method;
use runwarden::protocol::{Checkpoint, Checkpoints, ErrorCode};

use super::archive::unpack::Failure;
use crate::{
    link::Endpoint,
    transfer::{self, Expected, Remote},
};

const ROUTE: &str = "checkpoints";

/// `patience` is how long an outage may last. Without it, requests go on until they are dropped.
pub fn connect(endpoint: &Endpoint, patience: Option<Duration>) -> Remote {
    let instance = Some(endpoint.instance.clone());
    Remote::new(endpoint.client.clone(), instance, patience)
}

/// The newest comes first.
pub async fn list(remote: &Remote) -> anyhow::Result<Vec<Checkpoint>> {
    let listed = remote.fetch::<Checkpoints>(Method::GET, &[ROUTE]).await;
    Ok(listed.map_err(|failure| anyhow!("{failure}"))?.checkpoints)
}

/// The checkpoint's bytes, with their hash checked, in a file in `scratch` that has no name.
pub async fn download(
    remote: &Remote,
    checkpoint: &Checkpoint,
    scratch: &Path,
) -> Result<File, Failure> {
    // The bytes may have been spoilt on the way, so it takes two bad downloads to show damage.
    match download_once(remote, checkpoint, scratch).await {
        Err(Failure::Damaged(_)) => download_once(remote, checkpoint, scratch).await,
        first => first,
    }
}

async fn download_once(
    remote: &Remote,
    checkpoint: &Checkpoint,
    scratch: &Path,
) -> Result<File, Failure> {
    let unwritten = || format!("cannot write to {}", scratch.display());
    let mut file = tempfile::tempfile_in(scratch).with_context(unwritten)?;
    let expected = Expected {
        size: checkpoint.size,
        sha256: &checkpoint.sha256,
    };
    let route = [ROUTE, &checkpoint.checkpoint_id];
    let into = file.try_clone().with_context(unwritten)?;
    match remote.download(&route, expected, into, |_| {}).await {
        Ok(()) => {}
        Err(transfer::Failure::Damaged(why)) => return Err(Failure::Damaged(why)),
        Err(failure) if failure.code() == Some(ErrorCode::NotFound) => {
            return Err(Failure::Damaged("its bytes are gone".to_owned()));
        }
        Err(failure) => return Err(anyhow!("{failure}").into()),
    }
    file.rewind().with_context(unwritten)?;
    Ok(file)
}
