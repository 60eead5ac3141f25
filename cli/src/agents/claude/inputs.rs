//! Follows each input from Claude Code's queue into its conversation.
//!
//! Claude first *starts* an input, then runs the user's hooks on it, and then *replays* it. Until the
//! replay, an interrupt or a hook can still drop it. When several inputs start one turn, it replays
//! all but the last before the hooks, so only a replay within a turn is a receipt.

use std::collections::BTreeSet;

use crate::agents::driver::Outputs;

#[derive(Default)]
pub struct Inputs {
    /// Written, and neither started nor cancelled.
    queued: BTreeSet<String>,
    /// Started but not consumed, in order.
    started: Vec<String>,
    /// Whether the turn is past the hooks of the inputs that started it.
    has_turn_begun: bool,
}

impl Inputs {
    pub fn write(&mut self, id: &str) {
        self.queued.insert(id.to_owned());
    }

    pub fn is_queued(&self, id: &str) -> bool {
        self.queued.contains(id)
    }

    /// False if it was not in the queue.
    pub fn start(&mut self, id: &str) -> bool {
        let queued = self.queued.take(id);
        let was_queued = queued.is_some();
        self.started.extend(queued);
        was_queued
    }

    /// False if it was not in the queue.
    pub fn cancel(&mut self, id: &str) -> bool {
        self.queued.remove(id)
    }

    pub fn begin_turn(&mut self) {
        self.has_turn_begun = true;
    }

    pub fn replay(&mut self, id: &str, outputs: &mut Outputs) {
        self.start(id);
        if !self.has_turn_begun {
            return;
        }
        if let Some(last) = self.started.iter().position(|started| started == id) {
            self.started
                .drain(..=last)
                .for_each(|id| outputs.consumed(&id));
        }
    }

    /// Claude is done with an input. If it has not replayed it, a hook has blocked it.
    pub fn complete(&mut self, id: &str, outputs: &mut Outputs) {
        for id in self.started.extract_if(.., |started| started == id) {
            outputs.rejected(&id);
        }
    }

    /// A hook has blocked what was started.
    pub fn block(&mut self, outputs: &mut Outputs) {
        self.started.drain(..).for_each(|id| outputs.rejected(&id));
    }

    /// A command such as `/compact` may succeed without a replay.
    pub fn end_turn(&mut self, is_success: bool, outputs: &mut Outputs) {
        self.has_turn_begun = false;
        for id in self.started.drain(..).filter(|_| is_success) {
            outputs.consumed(&id);
        }
    }
}
