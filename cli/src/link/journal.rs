//! The journal takes the run's events. It masks them, shows them on the screen, and stores them in
//! the spool, from which the link sends them.

use std::{
    sync::{
        Mutex, MutexGuard, Once, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use runwarden::protocol::{Exit, Json};
use tokio::{sync::Notify, time::timeout};

use crate::{
    events,
    mask::{EventMasker, Masker},
    spool::Spool,
    sync::lock,
    terminal::{self, Screen},
};

const DISK_POLL: Duration = Duration::from_millis(250);

pub struct Journal {
    spool: Mutex<Spool>,
    screen: Option<Screen>,
    /// A kept spool has none, since its events are masked already.
    masker: Mutex<Option<EventMasker>>,
    /// Wakes the link when there is more to send.
    changed: Notify,
    /// Wakes those who wait in [`Self::room`].
    released: Notify,
    /// Set once the coordinator takes no more events.
    closed: AtomicBool,
    failure: OnceLock<String>,
    failed: Notify,
    disk_warning: Once,
}

impl Journal {
    pub fn new(spool: Spool, screen: Option<Screen>) -> Self {
        Self {
            spool: Mutex::new(spool),
            screen,
            masker: Mutex::default(),
            changed: Notify::new(),
            released: Notify::new(),
            closed: AtomicBool::new(false),
            failure: OnceLock::new(),
            failed: Notify::new(),
            disk_warning: Once::new(),
        }
    }

    pub fn spool(&self) -> MutexGuard<'_, Spool> {
        lock(&self.spool)
    }

    /// From now on, this masks the events, the exit, and all that this program says on stderr.
    pub fn set_masker(&self, masker: Masker) {
        terminal::mask_with(masker.clone());
        *lock(&self.masker) = Some(EventMasker::new(masker));
    }

    /// For what goes to the coordinator beside the events.
    pub fn mask_json(&self, value: &Json) -> Json {
        match &*lock(&self.masker) {
            Some(events) => events.masker().json(value),
            None => value.clone(),
        }
    }

    pub fn mask_text(&self, text: &str) -> String {
        match &*lock(&self.masker) {
            Some(events) => events.masker().text(text).into_owned(),
            None => text.to_owned(),
        }
    }

    /// Adds events, one on each line.
    pub fn write(&self, mut lines: Vec<u8>) {
        if let Some(masker) = &mut *lock(&self.masker) {
            lines = masker.mask(lines);
        }
        self.write_masked(lines);
    }

    fn write_masked(&self, lines: Vec<u8>) {
        if lines.is_empty() {
            return;
        }
        if !self.is_closed() && self.failure.get().is_none() {
            self.store(&lines);
            self.changed.notify_one();
        }
        if let Some(screen) = &self.screen {
            screen.show(lines);
        }
    }

    fn store(&self, lines: &[u8]) {
        let mut spool = self.spool();
        if let Err(error) = spool.append(lines) {
            let _ = self.failure.set(format!("{error:#}"));
            self.failed.notify_one();
        } else if let Some(error) = spool.disk_error() {
            self.disk_warning.call_once(|| {
                let folder = spool.folder().display();
                terminal::say(format_args!(
                    "warning: cannot write to {folder}: {error}; keeping events in memory meanwhile"
                ));
            });
        }
    }

    /// Waits while the disk is full and much is held in memory. Whoever reads the agent's output
    /// waits here first, so that an agent that writes faster than the link carries is slowed down.
    /// Safe to cancel.
    pub async fn room(&self) {
        loop {
            let released = self.released.notified();
            if self.is_closed() || self.spool().has_room() {
                return;
            }
            // Nothing announces that the disk has space again, so this also looks now and then.
            let _ = timeout(DISK_POLL, released).await;
        }
    }

    /// The link may have released events from the spool.
    pub(super) fn note_released(&self) {
        self.released.notify_waiters();
    }

    /// Waits until events have been added or the journal is sealed. Safe to cancel.
    pub(super) async fn changed(&self) {
        self.changed.notified().await;
    }

    pub fn has_events(&self) -> bool {
        self.spool().end().byte > 0
    }

    /// Adds a warning to the log. Before the log's first event and after its last, and whenever
    /// there is no screen to show it, the warning goes to stderr.
    pub fn warn(&self, code: &str, message: &str) {
        // A warning may quote the end of some output, which may start in the middle of a secret.
        let message = &match &*lock(&self.masker) {
            Some(events) => events.masker().error(message),
            None => message.to_owned(),
        };
        let is_open = self.has_events() && !self.is_sealed();
        if is_open {
            self.write(events::warning(code, message));
        }
        if !is_open || self.screen.is_none() {
            terminal::say(format_args!("warning: {code}: {message}"));
        }
    }

    /// Ends the events. The exit is sent after the last of them.
    pub fn seal(&self, mut exit: Exit) {
        let mut rest = Vec::new();
        if let Some(events) = &mut *lock(&self.masker) {
            rest = events.finish();
            if let Some(error) = &mut exit.error {
                error.code = events.masker().text(&error.code).into_owned();
                error.message = events.masker().error(&error.message);
            }
        }
        self.write_masked(rest);
        self.spool().manifest.exit = Some(exit);
        self.changed.notify_one();
    }

    fn is_sealed(&self) -> bool {
        self.spool().manifest.exit.is_some()
    }

    pub(super) fn close(&self) {
        self.closed.store(true, Relaxed);
    }

    fn is_closed(&self) -> bool {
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
