//! How things are addressed in `migrations/thread`. Keys are put together in SQL, where integers
//! have 64 bits.

use super::Value;
use crate::engine::{
    bridge::CallNumber,
    message::MessageNumber,
    store::{Document, RunKey, Shelf},
};

/// Larger arguments and outcomes go to `documents`, so that a call's row holds both.
pub const INLINE_BYTES: usize = 256 << 10;

/// A place in `documents`.
#[derive(Clone, Copy)]
pub enum Slot {
    Run(Document),
    Args(CallNumber),
    Outcome(CallNumber),
}

impl From<Slot> for Value<'_> {
    fn from(slot: Slot) -> Self {
        Self::from(match slot {
            Slot::Run(Document::AgentInput) => 0,
            Slot::Run(Document::Tools) => 1,
            // Calls count up from slot 2, and the limit on their bytes keeps them far below this.
            Slot::Run(Document::Secrets) => u32::MAX.into(),
            Slot::Args(call) => 2 * u64::from(call.0),
            Slot::Outcome(call) => 2 * u64::from(call.0) + 1,
        })
    }
}

impl From<RunKey> for Value<'_> {
    fn from(key: RunKey) -> Self {
        u64::from(key.0).into()
    }
}

impl From<Shelf> for Value<'_> {
    fn from(shelf: Shelf) -> Self {
        Self::from(match shelf {
            Shelf::Trash => 0,
            Shelf::Run(key) => u64::from(key.0),
            Shelf::Checkpoints => 1 << 32,
        })
    }
}

impl From<CallNumber> for Value<'_> {
    fn from(number: CallNumber) -> Self {
        u64::from(number.0).into()
    }
}

impl From<MessageNumber> for Value<'_> {
    fn from(number: MessageNumber) -> Self {
        u64::from(number.0).into()
    }
}

/// An `Idempotency-Key` is unique only within its run.
pub fn run_scoped(run: RunKey, key: &str) -> Value<'static> {
    Value::Text(format!("{} {key}", run.0).into())
}
