//! AG-UI's rules on what is open: which events start and end a message, a tool call, a step or a
//! subagent, and in which order a client accepts them.
//!
//! The watchdog, the `/ag-ui` route and the supervisor all take those rules from here.

mod mend;
mod pace;
mod span;
mod writer;

pub use mend::{Event, Mended};
pub use pace::{UNWATCHED_INTERVAL, may_wait};
pub use span::{Edge, SUBAGENT_KEY, Span, edge};
pub use writer::{NAME_BYTES, Writer};
