//! The event log's formats: what agents send, what is stored, and what viewers get.

mod batch;
mod lines;
mod row;

pub(crate) use batch::{Event, Kind, parse_batch};
pub(crate) use lines::{Line, LineReader};
pub(crate) use row::{Entry, FRAME_BYTES, ROW_BYTES, Row};
