//! The spool, as its writers and its sender share it.

use std::{
    sync::{
        Mutex, MutexGuard, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use runwarden::protocol::Exit;
use tokio::sync::Notify;

use crate::{
    output,
    spool::Spool,
    sync::lock,
    terminal::{self, Screen},
};

pub struct Journal {
    spool: Mutex<Spool>,
    screen: Option<Screen>,
    /// Wakes the sender.
    pub(super) changed: Notify,
    /// Set once the coordinator takes no more events.
    closed: AtomicBool,
    failure: OnceLock<String>,
    failed: Notify,
}

impl Journal {
    pub fn new(spool: Spool, screen: Option<Screen>) -> Self {
        Self {
            spool: Mutex::new(spool),
            screen,
            changed: Notify::new(),
            closed: AtomicBool::new(false),
            failure: OnceLock::new(),
            failed: Notify::new(),
        }
    }

    pub fn spool(&self) -> MutexGuard<'_, Spool> {
        lock(&self.spool)
    }

    /// Adds events, one on each line.
    pub fn write(&self, lines: Vec<u8>) {
        if lines.is_empty() {
            return;
        }
        if !self.is_closed() && self.failure.get().is_none() {
            let mut spool = self.spool();
            if let Err(error) = spool.append(&lines) {
                let _ = self.failure.set(format!(
                    "cannot write to {}: {error}",
                    spool.folder().display()
                ));
                self.failed.notify_one();
            }
            self.changed.notify_one();
        }
        if let Some(screen) = &self.screen {
            screen.show(lines);
        }
    }

    pub fn has_events(&self) -> bool {
        self.spool().end().byte > 0
    }

    /// Tells the person, and the log too unless that has yet to begin or has ended.
    pub fn warn(&self, code: &str, message: &str) {
        let is_open = self.has_events() && !self.is_sealed();
        if is_open {
            self.write(output::warning(code, message));
        }
        if !is_open || self.screen.is_none() {
            terminal::say(format_args!("warning: {code}: {message}"));
        }
    }

    /// Ends the events. The exit is sent after the last of them.
    pub fn seal(&self, exit: Exit) {
        self.spool().manifest.exit = Some(exit);
        self.changed.notify_one();
    }

    pub(super) fn is_sealed(&self) -> bool {
        self.spool().manifest.exit.is_some()
    }

    pub(super) fn close(&self) {
        self.closed.store(true, Relaxed);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// Why events could not be stored, if that has happened.
    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    pub async fn failed(&self) -> &str {
        loop {
            match self.failure() {
                Some(why) => return why,
                None => self.failed.notified().await,
            }
        }
    }

    pub fn flush_screen(&self, patience: Duration) {
        if let Some(screen) = &self.screen {
            screen.flush(patience);
        }
    }
}
