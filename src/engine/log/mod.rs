//! The event log's formats: what agents send, what is stored, and what viewers get.

mod batch;
mod lines;
mod row;
mod stream;

pub(crate) use batch::{AgentEvent, EventKind, parse_batch};
pub(crate) use lines::Line;
pub(crate) use row::{FRAME_BYTES, LogEntry, ROW_BYTES, Row};
pub(crate) use stream::StreamBuffer;
