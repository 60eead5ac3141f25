//! What viewers are sent as they follow a log, and how much at once.

mod ag_ui;
mod sse;

pub(crate) use ag_ui::Presenter;
pub(crate) use sse::{Next, SseTail};
