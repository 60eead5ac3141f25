//! Text for a person's terminal.

mod content;
mod render;
mod screen;
mod text;

use std::{fmt::Display, io::Write, sync::OnceLock};

pub use content::content_text;
pub use render::{CALL_EVENT, MESSAGE_EVENT, Renderer};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
pub use screen::Screen;
pub use text::one_line;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::mask::Masker;

static MASKER: OnceLock<Masker> = OnceLock::new();

/// From now on, [`say`] masks what it prints. A process supervises only one run, so it has only
/// one masker.
pub fn mask_with(masker: Masker) {
    MASKER.get_or_init(|| masker);
}

/// Prints one line of this program's own on stderr. If stderr is closed or stuck, the line is
/// dropped: a supervisor that blocked here could no longer stop its agent.
pub fn say(message: impl Display) {
    let mut message = message.to_string();
    if let Some(masker) = MASKER.get() {
        message = masker.error(&message);
    }
    let line = format!("runwarden: {}\n", one_line(&message));
    let mut stderr = std::io::stderr();
    let patience = Timespec {
        tv_sec: 1,
        tv_nsec: 0,
    };
    if poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&patience)) != Ok(0) {
        let _ = stderr.write_all(line.as_bytes());
    }
}

/// Prints this program's `tracing` events on stderr. Those of libraries stay off, because they may
/// show headers, and headers hold tokens.
pub fn enable_verbose() {
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::DEBUG);
    let lines = fmt::layer().with_level(false).with_writer(|| SayWriter);
    tracing_subscriber::registry().with(own).with(lines).init();
}

/// Passes each formatted event to [`say`]. The formatter writes one whole event at a time.
struct SayWriter;

impl Write for SayWriter {
    fn write(&mut self, event: &[u8]) -> std::io::Result<usize> {
        say(String::from_utf8_lossy(event));
        Ok(event.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
