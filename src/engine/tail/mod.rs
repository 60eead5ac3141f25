//! What viewers are sent as they follow a log or read a thread's history, and how much at once.

mod ag_ui;
mod event_id;
mod history;
mod socket;
mod sse;

pub(crate) use ag_ui::Presenter;
pub(crate) use event_id::EventId;
pub(crate) use history::History;
pub(crate) use socket::{Broadcast, Replay, Replayed, frames};
pub(crate) use sse::{Next, SseTail, sse_messages};

use crate::{
    engine::fault::Result,
    protocol::{ErrorCode, limits::TAILS},
};

/// Refuses one more tail if the run has this many open and may have no more.
pub(crate) fn check_room(open: usize) -> Result<()> {
    if open < TAILS {
        return Ok(());
    }
    Err(ErrorCode::TooManyTails.because(format!("the run is at its limit of {TAILS} tails")))
}
