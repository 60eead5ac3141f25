//! Keeps the reports of tasks that storage refused, and applies them once it works again.
//!
//! A request's sender repeats it, but a task reports only once. Without its report, a run would go
//! on waiting for a stream that has ended, or time out a tool that has answered.

use std::{mem, time::Duration};

use super::Thread;
use crate::{
    engine::{fault::Result, run::RunInput, store::Store},
    protocol::{Ack, ErrorCode, RunId, Timestamp},
};

/// How soon the alarm tries again, if no other input comes first.
const RETRY: Duration = Duration::from_secs(1);

impl<S: Store> Thread<S> {
    /// Gives a run one input. A task's report is kept if it cannot be stored.
    pub(super) fn tell_run(&mut self, id: &RunId, input: RunInput<'_>) -> Result<Ack> {
        let report = input.report_to_repeat();
        let result = self.apply(id, |run, step| run.handle(input, step));
        if let (Some(report), Err(fault)) = (report, &result)
            && fault.code == ErrorCode::Unavailable
        {
            self.unstored_reports.push((id.clone(), report));
        }
        result?;
        // The ack comes last, so that it has all that followed from the input, such as a stop.
        Ok(self.run(id)?.ack(&self.app.config))
    }

    pub(super) fn repeat_reports(&mut self) {
        for (id, report) in mem::take(&mut self.unstored_reports) {
            // One that fails again is kept again.
            let _ = self.tell_run(&id, report);
        }
    }

    pub(super) fn reports_deadline(&self) -> Option<Timestamp> {
        (!self.unstored_reports.is_empty()).then(|| self.now + RETRY)
    }
}
