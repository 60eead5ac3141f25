//! What a run is given with an input, and what it leaves for its thread to carry out.

use super::{CallNumber, Run};
use crate::{
    engine::{
        bridge::{Executor, Outcome, StoredCall},
        config::Config,
        json::{Object, one_line},
        log::{ROW_BYTES, Row},
        watchdog::Judge,
    },
    protocol::{CallState, Json, RunError, Timestamp, Warning},
};

pub(crate) struct Step<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub judge: &'a dyn Judge,
    pub effects: &'a mut Effects,
}

#[derive(Default)]
pub(crate) struct Effects {
    /// To store, with the run.
    pub rows: Vec<Row>,
    pub changes: Vec<Change>,
    /// To start, once it is stored.
    pub tasks: Vec<Task>,
}

/// Something that happened which comparing the run before and after would not show.
pub(crate) enum Change {
    CallMade(StoredCall),
    CallMoved(CallNumber, CallState, Option<Outcome>),
    Warned(Warning),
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
    /// `due` tells this consultation from any other.
    Consult {
        error: RunError,
        due: Timestamp,
    },
    CleanUp {
        attempt: u32,
        thread_idle: bool,
    },
}

impl Run {
    /// Adds an event to the log. `upcoming` is the size of it and those that will follow at once.
    pub(super) fn write(&mut self, event: &str, upcoming: usize, step: &mut Step<'_>) {
        let event = one_line(event);
        let seq = self.progress.last_seq.plus(1);
        let rows = &mut step.effects.rows;
        if rows
            .last()
            .is_none_or(|row| row.lines.len() + event.len() >= ROW_BYTES)
        {
            let lines = String::with_capacity(upcoming.min(ROW_BYTES).max(event.len() + 1));
            rows.push(Row {
                first: seq,
                count: 0,
                at: step.now,
                lines,
            });
        }
        if let Some(row) = rows.last_mut() {
            row.lines.push_str(&event);
            row.lines.push('\n');
            row.count += 1;
        }
        self.progress.last_seq = seq;
        self.progress.bytes += event.len() as u64;
    }

    /// Adds one of the coordinator's own `CUSTOM` events. `value` is JSON text.
    pub(super) fn write_custom(&mut self, name: &str, value: &str, step: &mut Step<'_>) {
        let event = Object::new()
            .with("type", "CUSTOM")
            .with("name", name)
            .with_json("value", value);
        self.write(&event.finish(), 0, step);
    }
}
