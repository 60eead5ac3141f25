//! Works out what webhooks, the index and the operator's log are told of a transaction.

use std::{
    rc::Rc,
    time::{Duration, UNIX_EPOCH},
};

use super::{IndexEntry, Mail, Recipient};
use crate::{
    engine::{
        bridge::StoredCall,
        config::Config,
        fault::Result,
        json::{self, Object},
        run::{Change, Effects, Run, Task},
        store::Store,
        text::cut,
    },
    protocol::{CallState, Json, RunId, Timestamp},
};

/// Larger arguments are left out of `call.waiting`, so that the webhook fits in a row.
const WEBHOOK_ARGS_BYTES: usize = 1 << 20;

/// The start of a line for the operator's log.
pub(super) fn line(event: &str, id: &RunId) -> Object {
    Object::new().with("event", event).with("runId", id)
}

pub(super) struct News {
    config: Rc<Config>,
    now: Timestamp,
    pub mail: Vec<Mail>,
    pub lines: Vec<String>,
}

impl News {
    pub fn new(config: &Rc<Config>, now: Timestamp) -> Self {
        Self {
            config: Rc::clone(config),
            now,
            mail: Vec::new(),
            lines: Vec::new(),
        }
    }

    pub fn gather(
        &mut self,
        before: Option<&Run>,
        run: &mut Run,
        effects: &Effects,
        store: &impl Store,
    ) -> Result<()> {
        self.log(before, run, &effects.changes);
        let listed = |run: &Run| (run.phase(), run.is_warned(), run.waiting_calls());
        if before.map(listed) != Some(listed(run)) {
            let entry = IndexEntry {
                summary: Some(run.summary()),
                ..self.index_entry(run)
            };
            run.state.revision = entry.revision;
            self.post(Recipient::Index, run, json::to_string(&entry));
        }
        if self.config.webhook.is_none() {
            return Ok(());
        }
        let is_waiting = |state| matches!(state, CallState::Approval | CallState::Pending);
        for change in &effects.changes {
            let call = match change {
                Change::Warned(warning) => {
                    self.webhook(
                        "run.warning",
                        run,
                        Some(("warning", json::to_string(warning))),
                    );
                    None
                }
                Change::CallMade(call) if is_waiting(call.state) => Some(call.clone()),
                Change::CallMoved(number, state, _) if is_waiting(*state) => {
                    store.call(run.key, *number)?.map(|call| StoredCall {
                        state: *state,
                        ..call
                    })
                }
                _ => None,
            };
            if let Some(mut call) = call {
                if call.args.as_str().len() > WEBHOOK_ARGS_BYTES {
                    call.args = Json::default();
                }
                let call = json::to_string(&run.call(call));
                self.webhook("call.waiting", run, Some(("call", call)));
            }
        }
        if became(before, run, |run| run.ending().is_some()) {
            self.webhook("run.ended", run, None);
        }
        if became(before, run, |run| run.progress.late_events > 0) {
            self.webhook("run.late_output", run, None);
        }
        for task in &effects.tasks {
            if let Task::CleanUp {
                attempt: 1,
                thread_idle,
            } = task
            {
                self.webhook(
                    "run.settled",
                    run,
                    Some(("threadIdle", thread_idle.to_string())),
                );
            }
        }
        Ok(())
    }

    pub fn deleted(&mut self, run: &Run) {
        self.post(
            Recipient::Index,
            run,
            json::to_string(&self.index_entry(run)),
        );
        self.lines.push(line("run.deleted", run.id()).finish());
    }

    /// Nothing here is text of the agent's, which could hold a secret.
    fn log(&mut self, before: Option<&Run>, run: &Run, changes: &[Change]) {
        let mut lines = Vec::new();
        for change in changes {
            lines.push(match change {
                Change::Warned(warning) => line("run.warning", run.id())
                    .with("clock", &warning.clock)
                    .with("code", &warning.code)
                    .with("deadline", &warning.deadline),
                Change::Trouble(target, why) => line("delivery.failed", run.id())
                    .with("target", *target)
                    .with("error", cut(why, 1024)),
                Change::CallMade(_) | Change::CallMoved(..) => continue,
            });
        }
        if before.map(Run::phase) != Some(run.phase()) {
            let code = run
                .ending()
                .and_then(|ending| ending.error.as_ref())
                .map(|error| &error.code);
            lines.push(
                line("run.phase", run.id())
                    .with("phase", &run.phase())
                    .with("status", &run.status())
                    .with_some("code", code),
            );
        }
        if became(before, run, |run| run.state.closure.is_some()) {
            let reason = run.state.closure.as_ref().map(|closure| &closure.reason);
            lines.push(line("bridge.closed", run.id()).with_some("reason", reason));
        }
        self.lines.extend(lines.into_iter().map(Object::finish));
    }

    fn index_entry(&self, run: &Run) -> IndexEntry {
        IndexEntry {
            id: run.id().clone(),
            started_at: run.spec.started_at,
            revision: self.next_revision(run),
            summary: None,
        }
    }

    fn next_revision(&self, run: &Run) -> u64 {
        self.now.0.max(run.state.revision + 1)
    }

    fn webhook(&mut self, kind: &str, run: &mut Run, extra: Option<(&str, String)>) {
        run.state.revision = self.next_revision(run);
        let data = Object::new().with("run", &run.record(&self.config, self.now));
        let data = extra
            .into_iter()
            .fold(data, |data, (key, value)| data.with_json(key, &value));
        let timestamp =
            humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(self.now.0));
        let body = Object::new()
            .with("type", kind)
            .with("timestamp", &timestamp.to_string());
        self.post(
            Recipient::Webhook,
            run,
            body.with_json("data", &data.finish()).finish(),
        );
    }

    fn post(&mut self, recipient: Recipient, run: &Run, body: String) {
        self.mail.push(Mail {
            recipient,
            run_id: run.id().clone(),
            name: format!("msg_{}_{}", run.spec.nonce, run.state.revision),
            body,
            posted_at: self.now,
            attempts: 0,
            due: self.now,
        });
    }
}

fn became(before: Option<&Run>, run: &Run, holds: fn(&Run) -> bool) -> bool {
    holds(run) && !before.is_some_and(holds)
}
