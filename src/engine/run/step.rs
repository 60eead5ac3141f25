//! What a run is given with an input, and what it leaves for its thread to carry out.

use crate::{
    engine::{
        bridge::{CallNumber, Executor, Outcome, StoredCall},
        config::Config,
        log::Row,
        message::{MessageNumber, StoredMessage},
        watchdog::Judge,
    },
    protocol::{CallState, Json, MessageChange, RunError, Timestamp, Warning},
};

pub(crate) struct Step<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub judge: &'a dyn Judge,
    pub output: &'a mut Output,
}

#[derive(Default)]
pub(crate) struct Output {
    /// New rows of the log, to store with the run.
    pub rows: Vec<Row>,
    pub changes: Vec<Change>,
    /// Work to start, once the run is stored.
    pub tasks: Vec<Task>,
}

/// Something that happened which comparing the run before and after would not show.
pub(crate) enum Change {
    CallMade(StoredCall),
    CallMoved(CallNumber, CallState, Option<Outcome>),
    MessageQueued(StoredMessage),
    MessageMoved(MessageNumber, MessageChange),
    Warned(Warning),
    /// The watchdog has sent this interrupt.
    Nudged(MessageChange),
    /// Trouble that changes no outcome: what was being done, and what went wrong.
    Trouble(&'static str, String),
}

/// Work that takes time. Each reports back with an input.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Task {
    Launch {
        attempt: u32,
    },
    /// `args` is there when it need not be read back from storage.
    Execute {
        call: CallNumber,
        executor: Executor,
        args: Option<Json>,
    },
    /// Calls `fail_stalled_run`. `due` is when it is given up, and tells it from any other call.
    Consult {
        error: RunError,
        due: Timestamp,
    },
    /// Calls `on_run_settled`.
    CleanUp {
        attempt: u32,
        thread_idle: bool,
    },
}

impl Step<'_> {
    pub fn note(&mut self, change: Change) {
        self.output.changes.push(change);
    }

    pub fn start(&mut self, task: Task) {
        self.output.tasks.push(task);
    }

    /// When an override that is called now is given up. The extra second lets its own time limit
    /// report first.
    pub fn hook_deadline(&self) -> Timestamp {
        self.now + self.judge.hook_limit() + std::time::Duration::from_secs(1)
    }
}
