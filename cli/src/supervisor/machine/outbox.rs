//! The outputs that the machine has yet to hand over, and the events among them.

use std::{collections::VecDeque, time::Duration};

use super::io::Output;
use crate::events::{Events, Written};

/// A wait for the agent's processes is marked as a step only if it lasts longer than this, so that
/// the usual quick end adds nothing to the log.
pub const SHORT_WAIT: Duration = Duration::from_millis(500);
const WAIT_STEP: [(&str, &str); 1] = [("stepName", "waiting for the agent's processes to end")];

pub struct Outbox {
    events: Events,
    queue: VecDeque<Output>,
    has_begun: bool,
    is_waiting: bool,
}

impl Outbox {
    pub fn new(id_prefix: &str) -> Self {
        Self {
            events: Events::new(id_prefix),
            queue: VecDeque::new(),
            has_begun: false,
            is_waiting: false,
        }
    }

    pub fn events(&mut self) -> &mut Events {
        &mut self.events
    }

    /// Whether the agent has work open. The supervisor's own wait does not count.
    pub fn is_busy(&self) -> bool {
        self.events.is_busy()
    }

    /// Queues the events written so far. False if there were none, or only warnings.
    pub fn record(&mut self) -> bool {
        let mut has_events = false;
        while let Some(written) = self.events.poll() {
            has_events |= matches!(written, Written::Lines(_));
            self.queue.push_back(match written {
                Written::Lines(lines) => Output::Record(lines),
                Written::Warning { code, message } => Output::Warn { code, message },
            });
        }
        has_events
    }

    /// Queues an output, after the events that were written before it.
    pub fn push(&mut self, output: Output) {
        self.record();
        self.queue.push_back(output);
    }

    pub fn pop(&mut self) -> Option<Output> {
        self.record();
        self.queue.pop_front()
    }

    pub fn warn(&mut self, code: impl Into<String>, message: String) {
        let code = code.into();
        self.push(Output::Warn { code, message });
    }

    pub fn begin_log(&mut self, thread_id: &str, run_id: &str) {
        self.events
            .object("RUN_STARTED", [("threadId", thread_id), ("runId", run_id)]);
        self.has_begun = true;
    }

    /// Whether `RUN_STARTED` has been written. The coordinator takes no events from a queued run.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub fn can_begin_wait(&self) -> bool {
        self.has_begun && !self.is_waiting
    }

    /// Marks the supervisor's own wait as open work, so that the watchdog does not call it a stall.
    pub fn begin_wait(&mut self) {
        if self.can_begin_wait() {
            self.is_waiting = true;
            self.events.object("STEP_STARTED", WAIT_STEP);
        }
    }

    pub fn end_wait(&mut self) {
        if std::mem::take(&mut self.is_waiting) {
            self.events.object("STEP_FINISHED", WAIT_STEP);
        }
    }
}
