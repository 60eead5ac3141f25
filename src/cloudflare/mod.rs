//! The coordinator's only I/O and its only clock. It turns requests, frames and alarms into the
//! engine's inputs and carries out the engine's effects, and decides nothing about a run.

mod body;
mod bucket;
mod budget;
mod environment;
mod export;
mod forwarding;
mod http;
mod index;
mod js;
mod object;
mod outgoing;
mod query;
mod route;
mod router;
pub(crate) mod sql;
mod sse;
mod time;
mod transfer;

pub use index::Index;
pub use object::Coordinator;
pub use router::serve;

use crate::{engine::fault::Result, protocol::ErrorCode};

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| ErrorCode::Unavailable.because(format!("no randomness: {error}")))?;
    Ok(bytes)
}
