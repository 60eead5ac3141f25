//! How a run gets its outcome, and how its agent is told to stop.

use std::time::Duration;

use super::{Ending, Launch, Run, Stage, Step, StopOrder, WatchFacts, work::Work};
use crate::{
    engine::{
        json::{self, Object},
        log::{Event, Kind},
        text::cut,
    },
    protocol::{Cancel, Json, RunError, Status, Stop, Timeout, Timestamp, agent_error, limits},
};

/// What the stop window adds to `grace`: time to hear of the stop, and to report the exit.
const STOP_SLACK: Duration = Duration::from_secs(20);
const LONGEST_MESSAGE: usize = 16 * 1024;

impl RunError {
    /// A copy that is small enough for the run's row.
    pub(super) fn bounded(&self) -> Self {
        Self::new(
            cut(&self.code, limits::NAME_BYTES),
            cut(&self.message, LONGEST_MESSAGE),
        )
    }

    /// Reads a `RUN_ERROR`, in AG-UI's shape or with the error nested as some runners send it.
    fn of_event(event: &str) -> Self {
        let [message, code, nested] = json::members(event, ["message", "code", "error"]);
        let [nested_message, nested_code] =
            json::members(nested.unwrap_or_default(), ["message", "code"]);
        let text = |candidates: &[Option<&str>]| {
            let mut given = candidates
                .iter()
                .flatten()
                .filter(|text| !matches!(**text, "null" | r#""""#));
            given.next().map(|text| json::plain(text).into_owned())
        };
        Self::new(
            text(&[code, nested_code]).unwrap_or_else(agent_error),
            text(&[message, nested_message, nested])
                .unwrap_or_else(|| "the agent reported an error".into()),
        )
        .bounded()
    }
}

impl Run {
    pub fn handle_cancel(&mut self, cancel: &Cancel, step: &mut Step<'_>) {
        let force = cancel.force == Some(true);
        if self.state.closure.is_some() && self.state.agent.exit.is_some() {
            return;
        }
        if !self.is_cancelled() {
            let reason = cancel.reason.as_deref().filter(|reason| !reason.is_empty());
            self.order_stop(
                cut(reason.unwrap_or("cancelled"), LONGEST_MESSAGE),
                true,
                step,
            );
        }
        let was_queued = self.state.stage == Stage::Queued;
        if self.ending().is_none() {
            self.state.stage = Stage::Stopping;
            self.state.watch = WatchFacts::default();
        }
        self.state.agent.out_of_the_way |= was_queued;
        self.state.log_shut |= force;
        if force || was_queued {
            self.finish_cancel(step);
        }
    }

    /// Whether the thread's next run must wait for this one.
    pub fn holds_thread(&self) -> bool {
        let agent = &self.state.agent;
        match self.state.stage {
            Stage::Queued => false,
            Stage::Ended(_) if agent.out_of_the_way || agent.lost || !self.may_have_agent() => {
                false
            }
            Stage::Ended(_) => self.state.stop.is_some() || self.state.closure.is_none(),
            _ => true,
        }
    }

    /// Whether its agent was given up for lost, and would be allowed to finish if it came back.
    pub fn may_resume(&self) -> bool {
        self.state.agent.given_up && self.state.stop.is_none() && self.state.agent.exit.is_none()
    }

    /// Another run has started in the place of a lost agent.
    pub fn handle_superseded(&mut self, step: &mut Step<'_>) {
        let code = self
            .ending()
            .and_then(|ending| ending.error.as_ref())
            .map(|error| error.code.clone());
        self.order_stop(&code.unwrap_or_default(), false, step);
        self.state.agent.out_of_the_way = true;
    }

    pub(super) fn expire_stop_window(&mut self, step: &mut Step<'_>) {
        if self
            .stop_window_deadline()
            .is_some_and(|deadline| deadline <= step.now)
        {
            self.state.agent.out_of_the_way = true;
            if self.is_cancelled() {
                self.finish_cancel(step);
            }
        }
    }

    pub(super) fn stop_window_deadline(&self) -> Option<Timestamp> {
        let order = self.state.stop.as_ref()?;
        let closes_bridge = order.cancelled && self.state.closure.is_none();
        (closes_bridge || self.holds_thread()).then_some(order.window_ends)
    }

    /// Ends the run at the agent's own terminal event, which is the last in the log.
    pub(super) fn end_with_event(&mut self, event: &Event<'_>, step: &mut Step<'_>) {
        let (status, error) = if event.kind == Kind::RunFinished {
            (Status::Completed, None)
        } else {
            self.outcome_of(Some(RunError::of_event(event.text)))
        };
        let [result, usage] = json::members(event.text, ["result", "usage"]).map(|value| {
            let kept = value.filter(|value| value.len() <= limits::RESULT_BYTES)?;
            serde_json::from_str::<Option<Json>>(kept).ok()?
        });
        self.state.agent.out_of_the_way = true;
        let last_seq = self.progress.last_seq;
        self.end(Ending {
            status,
            error,
            at: step.now,
            last_seq,
            result,
            usage,
        });
    }

    /// Ends a live run whose agent sent no terminal event, by writing one. It does not touch the
    /// bridge: the agent may still be there.
    pub(super) fn end_for_agent(&mut self, failure: Option<RunError>, step: &mut Step<'_>) {
        if self.ending().is_some() {
            return;
        }
        let (status, error) = self.outcome_of(failure);
        let event = match &error {
            None => Object::new()
                .with("type", "RUN_FINISHED")
                .with("threadId", &self.spec.thread_id)
                .with("runId", self.id()),
            Some(error) => Object::new()
                .with("type", "RUN_ERROR")
                .with("message", &error.message)
                .with("code", &error.code),
        };
        self.write(&event.finish(), 0, step);
        let last_seq = self.progress.last_seq;
        self.end(Ending {
            status,
            error,
            at: step.now,
            last_seq,
            result: None,
            usage: None,
        });
    }

    pub(super) fn fail_and_stop(&mut self, error: RunError, step: &mut Step<'_>) {
        if self.ending().is_none() && self.state.stop.is_none() {
            self.order_stop(&error.code, false, step);
        }
        self.end_for_agent(Some(error), step);
    }

    fn end(&mut self, ending: Ending) {
        self.progress.updated_at = ending.at;
        self.progress.work = Work::default();
        self.state.watch = WatchFacts::default();
        self.state.stage = Stage::Ended(ending);
    }

    /// While a run is stopping, only the agent's own `RUN_FINISHED` is anything but `aborted`.
    fn outcome_of(&self, failure: Option<RunError>) -> (Status, Option<RunError>) {
        match (&self.state.stage, &self.state.stop, failure) {
            (Stage::Stopping, Some(order), _) => (
                Status::Aborted,
                Some(RunError::new("aborted", &order.stop.reason)),
            ),
            (_, _, Some(error)) => (Status::Failed, Some(error)),
            (_, _, None) => (Status::Completed, None),
        }
    }

    fn order_stop(&mut self, reason: &str, cancelled: bool, step: &mut Step<'_>) {
        let grace = self.duration(step.config, Timeout::Grace);
        self.state.stop = Some(StopOrder {
            stop: Stop {
                reason: reason.to_owned(),
                grace_ms: grace.as_millis() as u64,
            },
            window_ends: step.now + grace + STOP_SLACK,
            cancelled,
        });
    }

    fn finish_cancel(&mut self, step: &mut Step<'_>) {
        self.end_for_agent(None, step);
        self.close_bridge("the run was cancelled", step);
    }

    fn is_cancelled(&self) -> bool {
        self.state
            .stop
            .as_ref()
            .is_some_and(|order| order.cancelled)
    }

    fn may_have_agent(&self) -> bool {
        self.last_seen_at().is_some() || self.state.launch != Launch::Unsent
    }
}
