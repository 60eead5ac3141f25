//! One warning's life: listen, ask `fail_stalled_run`, and perhaps wait for a nudge to arrive.

use crate::{
    engine::{
        config::Limits,
        run::step::{Step, Task},
        store::format::{Listening, StandingWarning},
    },
    protocol::{Clock, RunError, Timeout, Timestamp, Warning},
};

/// A panic in `fail_stalled_run` looks like a restart, so it is not asked for ever.
const MOST_CONSULTATIONS: u8 = 3;

/// Why a warning must now end in a failure, with no ruling.
pub(super) enum Lapse {
    NudgeUndelivered,
    /// What went wrong with `fail_stalled_run`.
    NoRuling(String),
}

impl StandingWarning {
    pub(super) fn new(clock: Clock, error: RunError, since: Timestamp) -> Self {
        Self {
            clock,
            error,
            listening: Listening::new(since),
            ruling_due: None,
            lost_rulings: 0,
            nudge: None,
        }
    }

    pub(super) fn fails_at(&self, limits: Limits<'_>) -> Timestamp {
        self.listening.since + limits.duration(Timeout::Warning)
    }

    pub(super) fn deadline(&self, limits: Limits<'_>) -> Timestamp {
        self.ruling_due.unwrap_or(self.fails_at(limits))
    }

    pub(super) fn describe(&self, limits: Limits<'_>) -> Warning {
        Warning {
            clock: self.clock,
            code: self.error.code.clone(),
            message: self.error.message.clone(),
            deadline: Some(self.fails_at(limits)),
        }
    }

    pub(super) fn listen_again(&mut self, listening: Listening) {
        self.listening = listening;
        self.ruling_due = None;
    }

    /// Takes the next step, now that the deadline has come. `due` is for a call of `fail_stalled_run`.
    pub(super) fn expire(
        &mut self,
        due: Timestamp,
        limits: Limits<'_>,
        step: &mut Step<'_>,
    ) -> Option<Lapse> {
        if let Some(listening) = self
            .listening
            .again_if_late(self.deadline(limits), step.now)
        {
            self.listen_again(listening);
            None
        } else if self.nudge.is_some() {
            Some(Lapse::NudgeUndelivered)
        } else if self.ruling_due.is_some() {
            Some(Lapse::NoRuling("it never returned".to_owned()))
        } else if self.lost_rulings >= MOST_CONSULTATIONS {
            let why = format!("a restart or a panic cut it off {MOST_CONSULTATIONS} times");
            Some(Lapse::NoRuling(why))
        } else {
            self.ruling_due = Some(due);
            let error = self.error.clone();
            step.start(Task::Consult { error, due });
            None
        }
    }
}
