//! The parts of a run. Each keeps its fields private, and knows nothing of the others except the
//! log that it writes to. A part that waits for something has a `deadline()`.

mod calls;
mod inbox;
mod launcher;
mod lifecycle;
mod listening;
mod log;
mod presence;
mod settling;
mod watcher;
mod work;

pub(crate) use calls::{Calls, NewCall};
pub(crate) use inbox::Inbox;
pub(crate) use launcher::{LAUNCH_LIMIT, LaunchNews, Launcher};
pub(crate) use lifecycle::Lifecycle;
pub(crate) use log::RunLog;
pub(crate) use presence::Presence;
pub(crate) use settling::{Lingering, Settling};
pub(crate) use watcher::{Failure, Watcher};
