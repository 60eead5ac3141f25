//! The parts of a run. Each keeps its fields private, and knows nothing of the others except the
//! log that it writes to. A part that waits for something has a `deadline()`.

mod calls;
mod collecting;
mod inbox;
mod launcher;
mod lifecycle;
mod listening;
mod log;
mod meter;
mod presence;
mod repeats;
mod settling;
mod watcher;
mod work;
mod work_event;

pub(crate) use calls::{Calls, NewCall};
pub(crate) use collecting::Collecting;
pub(crate) use inbox::Inbox;
pub(crate) use launcher::{LAUNCH_LIMIT, LaunchNews, Launcher};
pub(crate) use lifecycle::Lifecycle;
pub(crate) use log::{Arrival, RunLog};
pub(crate) use meter::Meter;
pub(crate) use presence::Presence;
pub(crate) use settling::{Lingering, Settling};
pub(crate) use watcher::{Failure, Track, Watcher};
